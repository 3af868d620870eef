package system

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/curfew-go/curfew/internal/clock"
	"github.com/curfew-go/curfew/internal/cutoff"
)

// forever outlasts any trial, and leaves room for arithmetic.
const forever = 365 * 24 * time.Hour

// A connection is a caller's context as its callee sees it across a network: it
// has no values and no deadline, and is cancelled when the caller hangs up.
type connection struct {
	caller  context.Context
	holds   clock.Instant // the caller will not hang up before; see holdsUntil
	watched atomic.Bool   // Err must now agree with Done, whatever ends the caller
}

type connectionKey struct{}

func (*connection) Deadline() (time.Time, bool) { return time.Time{}, false }

func (c *connection) Done() <-chan struct{} {
	c.watched.Store(true)
	return c.caller.Done()
}

func (c *connection) Err() error {
	// To ask the caller is to ask every hop above it.
	if !c.watched.Load() && clock.Now() < c.holds || c.caller.Err() == nil {
		return nil
	}
	return context.Canceled
}

func (c *connection) Value(key any) any {
	if key == (connectionKey{}) {
		return c
	}
	return nil
}

// AfterFunc spares each derived context a goroutine that watches Done.
func (c *connection) AfterFunc(f func()) (stop func() bool) { return context.AfterFunc(c.caller, f) }

// holdsUntil returns the first instant at which ctx could end, short of the
// trial's end. A simulation knows that, since it knows every caller's deadline.
func holdsUntil(ctx context.Context) clock.Instant {
	until := clock.Never
	if deadline, ok := ctx.Deadline(); ok {
		until = clock.At(deadline)
	}
	if c, ok := ctx.Value(connectionKey{}).(*connection); ok {
		until = min(until, c.holds)
	}
	return until
}

// sleep waits for d and reports true, unless ctx ends first.
//
// The engine's contexts build their timers and channels only once somebody waits
// on them, so a wait that cannot be interrupted does not. That halves the cost
// of a call.
func sleep(ctx context.Context, d time.Duration) bool {
	if clock.Now().Add(d) < holdsUntil(ctx) {
		time.Sleep(d)
	} else if d > 0 {
		timer := time.NewTimer(d)
		select {
		case <-timer.C:
		case <-ctx.Done():
			timer.Stop()
		}
	}
	return ctx.Err() == nil
}

// within calls f with a context that ends after timeout, unless that is zero.
func within(ctx context.Context, timeout time.Duration, f func(context.Context) reply) reply {
	end := clock.Now().Add(timeout)
	if deadline, ok := ctx.Deadline(); timeout == 0 || ok && clock.At(deadline) <= end {
		return f(ctx)
	}
	short := cutoff.At(ctx, end)
	defer func() { short.Close(clock.Now()) }()
	return f(short)
}
