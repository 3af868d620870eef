// Package cutoff provides contexts that time out before their parent does, so
// that time remains for a degraded answer.
package cutoff

import (
	"context"
	"time"

	"github.com/curfew-go/curfew/internal/clock"
	"github.com/curfew-go/curfew/internal/timebox"
)

// At returns a context whose deadline is at, or the parent's for clock.Never.
// The caller closes it.
//
// Unlike [context.WithDeadline], it also works under a request that an upload
// has kept alive beyond the deadline which its context reports.
func At(parent context.Context, at clock.Instant) *timebox.Context {
	c := new(timebox.Context)
	if reported, ok := parent.Deadline(); ok && at != clock.Never && at >= clock.At(reported) {
		new(timebox.Movable).Start(parent, c, owner{}, at, at, true)
	} else {
		c.Start(parent, owner{}, at)
	}
	return c
}

// A Provisional context times out at its cutoff, unless that is lifted first.
// It reports its parent's deadline, since it may yet last that long.
type Provisional struct {
	timebox.Context
	movable timebox.Movable
	parent  context.Context
}

// NewProvisional returns a context with a cutoff at the given instant. The
// caller closes it.
func NewProvisional(parent context.Context, at clock.Instant) *Provisional {
	p := &Provisional{parent: parent}
	p.movable.Start(parent, &p.Context, owner{}, at, clock.Never, false)
	return p
}

// Deadline implements [context.Context].
func (p *Provisional) Deadline() (time.Time, bool) { return p.parent.Deadline() }

// Lift removes the cutoff and reports true, unless it has passed.
func (p *Provisional) Lift() bool { return p.movable.Move(clock.Now(), clock.Never) }

type owner struct{}

func (owner) Value(any) any { return nil }
func (owner) Cause() error  { return context.DeadlineExceeded }
func (owner) Interrupted()  {}
