package system

import (
	"context"
	"time"
)

// forever outlasts any trial, and leaves room for arithmetic.
const forever = 365 * 24 * time.Hour

// A connection is a caller's context as its callee sees it across a network: it
// has no values and no deadline, and is cancelled when the caller hangs up.
type connection struct{ caller context.Context }

func (connection) Deadline() (time.Time, bool) { return time.Time{}, false }
func (connection) Value(any) any               { return nil }
func (c connection) Done() <-chan struct{}     { return c.caller.Done() }

func (c connection) Err() error {
	if c.caller.Err() != nil {
		return context.Canceled
	}
	return nil
}

// AfterFunc spares each derived context a goroutine that watches Done.
func (c connection) AfterFunc(f func()) (stop func() bool) { return context.AfterFunc(c.caller, f) }

// within is like [context.WithTimeout], but zero means no limit.
func within(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, timeout)
}

// sleep waits for d and reports true, unless ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		timer := time.NewTimer(d)
		select {
		case <-timer.C:
		case <-ctx.Done():
			timer.Stop()
		}
	}
	return ctx.Err() == nil
}
