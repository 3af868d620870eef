// Package timebox provides a context with a deadline that costs nothing until
// somebody waits on it.
//
// A [Context] answers Err from the clock and from its parent. Only the first
// call to Done builds a context of the standard library, with its timer and
// channel, and from then on that context gives every answer.
//
// It differs from [context.WithDeadline] in one case. If the parent is
// cancelled and the deadline passes before anybody looks, nothing has recorded
// which came first, and the cancellation is reported.
package timebox

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/curfew-go/curfew/internal/clock"
)

// An Owner is the value in which a Context is embedded.
type Owner interface {
	// Value answers a key ahead of the parent, or returns nil.
	Value(key any) any
	// Cause explains why a movable Context has expired.
	Cause() error
	// Interrupted reports that a movable Context on which somebody waits has
	// expired or lost its parent. No lock is held.
	Interrupted()
}

// States of a Context. The last three are endings that nobody waited for.
const (
	lazy uint32 = iota
	built
	closed
	expired
	orphaned
)

// A Context ends at its expiry, with its parent, or when it is closed. It must
// not be copied once started.
type Context struct {
	parent context.Context
	owner  Owner
	expiry atomic.Int64 // a clock.Instant
	state  atomic.Uint32

	mu      sync.Mutex
	real    context.Context // set before state becomes built
	cancel  context.CancelFunc
	wall    *time.Time // what Deadline returned first
	movable *Movable   // the enclosing value, if there is one
}

// Start begins a Context that expires at deadline, which must precede the
// parent's deadline. With clock.Never it takes the parent's.
func (c *Context) Start(parent context.Context, owner Owner, deadline clock.Instant) {
	c.parent, c.owner = parent, owner
	c.expiry.Store(int64(deadline))
}

// Expiry returns the instant at which c expires, as things stand.
func (c *Context) Expiry() clock.Instant { return clock.Instant(c.expiry.Load()) }

// Close ends c, unless it has ended by now.
func (c *Context) Close(now clock.Instant) {
	if c.state.Load() == lazy {
		ending := c.ending(now)
		if ending == lazy {
			ending = closed
		}
		c.state.CompareAndSwap(lazy, ending)
	}
	if c.state.Load() == built {
		c.cancel()
	}
}

// ending returns the way in which an unbuilt c has ended by now, or lazy.
func (c *Context) ending(now clock.Instant) uint32 {
	due := now >= c.Expiry()
	switch err := c.parent.Err(); {
	case err == nil && !due:
		return lazy
	case err == nil, due && err != context.Canceled:
		return expired // the parent's deadline is later than ours
	default:
		return orphaned
	}
}

// settle records an ending that has come about, and returns the state.
func (c *Context) settle() uint32 {
	if c.state.Load() == lazy {
		if ending := c.ending(clock.Now()); ending != lazy {
			c.state.CompareAndSwap(lazy, ending)
		}
	}
	return c.state.Load()
}

// Err implements [context.Context].
func (c *Context) Err() error {
	switch c.settle() {
	case built:
		if c.movable != nil && c.parent.Err() != nil {
			<-c.real.Done() // the news is on its way, on another goroutine
		}
		return c.real.Err()
	case closed:
		return context.Canceled
	case expired:
		return context.DeadlineExceeded
	case orphaned:
		return c.parent.Err()
	default:
		return nil
	}
}

// Done implements [context.Context].
func (c *Context) Done() <-chan struct{} { return c.build().Done() }

// Value implements [context.Context].
func (c *Context) Value(key any) any {
	if v := c.owner.Value(key); v != nil {
		return v
	}
	if c.state.Load() == lazy {
		return c.parent.Value(key)
	}
	// The context package finds causes and cancellable ancestors through
	// Value, after a call to Err or Done.
	return c.build().Value(key)
}

// Deadline implements [context.Context].
func (c *Context) Deadline() (time.Time, bool) {
	deadline, ok := c.Expiry(), true
	if m := c.movable; m != nil {
		deadline, ok = m.deadline, m.visible
	} else if deadline == clock.Never {
		return c.parent.Deadline()
	}
	if deadline == clock.Never {
		return time.Time{}, false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.wall == nil {
		c.wall = new(deadline.Time())
	}
	return *c.wall, ok
}

// String keeps package fmt from reading fields that a timer may be writing.
func (c *Context) String() string { return "curfew.Context" }

// build returns the standard context that stands for c, making it if need be.
func (c *Context) build() context.Context {
	if c.state.Load() == built {
		return c.real
	}
	if c.movable != nil || c.parent.Err() != nil {
		c.settle() // otherwise WithDeadline will look at the clock itself
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		state := c.state.Load()
		if state == built {
			return c.real
		}
		c.real, c.cancel = c.standardFor(state)
		if c.state.CompareAndSwap(state, built) {
			return c.real
		}
		c.cancel() // c ended meanwhile
	}
}

func (c *Context) standardFor(state uint32) (context.Context, context.CancelFunc) {
	switch {
	case state == closed:
		ctx, cancel := context.WithCancel(context.WithoutCancel(c.parent))
		cancel()
		return ctx, cancel
	case state == expired && c.movable != nil:
		return expiredWith(c.parent, c.owner.Cause()), func() {}
	case state == expired:
		return expiredWith(c.parent, nil), func() {}
	case state == orphaned:
		return c.parent, func() {}
	case c.movable != nil:
		return c.movable.standard()
	case c.Expiry() == clock.Never:
		return context.WithCancel(c.parent)
	default:
		return context.WithDeadline(c.parent, c.Expiry().Monotonic())
	}
}

// expiredWith returns an expired context with the values of parent.
func expiredWith(parent context.Context, cause error) context.Context {
	ctx, cancel := context.WithDeadlineCause(context.WithoutCancel(parent), time.Time{}, cause)
	cancel()
	return ctx
}
