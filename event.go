package curfew

import (
	"context"
	"time"

	"github.com/curfew-go/curfew/internal/breaker"
	"github.com/curfew-go/curfew/internal/clock"
)

// An Event is something that happened to a call, a breaker or a request. Its
// Kind says which fields are set.
type Event struct {
	Kind EventKind

	// Name is the dependency, or for EventRequest the route.
	Name string

	// Dependency, or for EventRequest Gate, is where it happened.
	Dependency *Dependency
	Gate       *Gate

	// Hedge says that the attempt is a hedged or tied copy, for EventAttempt.
	Hedge bool

	// Attempt is the number of the last attempt made, from 1.
	Attempt int

	// Outcome is that of the attempt, for EventAttempt and EventRetry.
	Outcome Outcome

	// Duration is how long the attempt, the call or the request took, or for
	// EventRetry the pause. For EventHedge it is the age of the call.
	Duration time.Duration

	// TimeLeft is the time that a request had on arrival.
	TimeLeft time.Duration

	// Err is what went wrong, or nil for an answer.
	Err *Error

	// From and To are the states of the breaker, for EventBreaker.
	From, To BreakerState
}

// EventKind tells events apart.
type EventKind uint8

// The kinds of event.
const (
	EventAttempt EventKind = iota + 1 // an attempt has ended
	EventRetry                        // the pause before a retry begins
	EventCall                         // a call has ended
	EventBreaker                      // the breaker has changed state
	EventRequest                      // an incoming request has ended or was refused
	EventHedge                        // a further copy is sent
)

func (k EventKind) String() string {
	return nameOf(k, "", "attempt", "retry", "call", "breaker", "request", "hedge")
}

// announce reports the end of an attempt, and what that did to the breaker.
func (a *Attempt) announce(r *result, change breaker.Change) {
	d, hook := a.d, a.s.OnEvent
	var probeChange breaker.Change
	if a.probe {
		probeChange = d.breaker.EndProbe()
	}
	// The attempt's context has ended, but the hook may want to make a call.
	ctx := context.WithoutCancel(&a.ctx)
	e := Event{Kind: EventAttempt, Name: d.name, Dependency: d, Hedge: a.copy != copyNone, Attempt: a.Number(), Outcome: r.Outcome, Duration: r.at.Sub(a.start)}
	if hook != nil {
		if r.Outcome != OutcomeAnswered {
			e.Err = a.errorOf(r)
			e.Err.MayHaveRun = a.ranBefore || !r.Unsent
		}
		hook(ctx, e)
	}
	d.breakerChanged(ctx, a.s, change)
	d.breakerChanged(ctx, a.s, probeChange)
	if hook != nil && r.Outcome == OutcomeAnswered && !a.lost.Load() {
		e.Kind, e.Duration = EventCall, r.at.Sub(a.callStart)
		hook(ctx, e)
	}
}

func (c *call) retrying(pause time.Duration, last *result) {
	if hook := c.s.OnEvent; hook != nil {
		err := c.complete(last.error())
		hook(c.ctx, Event{Kind: EventRetry, Name: c.d.name, Dependency: c.d, Attempt: c.attempts, Outcome: last.Outcome, Duration: pause, Err: err})
	}
}

func (d *Dependency) callFailed(ctx context.Context, s *settings, now clock.Instant, err *Error) {
	d.counts.failure(err.Reason)
	if err.Reason != ReasonCanceled {
		d.log.failure(ctx, s.Logger, now, err)
	}
	if s.OnEvent != nil {
		s.OnEvent(ctx, Event{Kind: EventCall, Name: d.name, Dependency: d, Attempt: err.Attempts, Duration: err.Elapsed, Err: err})
	}
}

func (d *Dependency) breakerChanged(ctx context.Context, s *settings, c breaker.Change) {
	if c.From == c.To {
		return
	}
	from, to := BreakerState(c.From), BreakerState(c.To)
	d.log.breaker(ctx, s.Logger, d.name, from, to)
	if s.OnEvent != nil {
		s.OnEvent(ctx, Event{Kind: EventBreaker, Name: d.name, Dependency: d, From: from, To: to})
	}
}
