package curfew

import (
	"cmp"
	"strconv"
	"time"

	"github.com/curfew-go/curfew/internal/breaker"
	"github.com/curfew-go/curfew/internal/clock"
)

// admit takes a call's next attempt through the breaker, the rate limit and the
// bulkhead, in that order: nothing waits only to be refused by the breaker, and
// no slot is held while waiting for a turn.
func (c *call) admit() (*Attempt, *Error) {
	if c.ctx.Err() != nil || c.left() <= 0 {
		return nil, c.interruption(0)
	}
	var (
		probe   bool
		refusal *Error
	)
	if c.replicas != nil {
		if refusal = c.awaitReplicas(); refusal != nil {
			return nil, refusal
		}
	}
	if c.d.breaker.State() != breaker.Closed {
		if probe, refusal = c.passBreaker(); refusal != nil {
			return nil, refusal
		}
	}
	if c.s.RateLimit != nil {
		refusal = c.awaitTurn()
	}
	if refusal == nil && !c.d.bulkhead.TryAcquire() {
		refusal = c.awaitSlot()
	}
	if refusal != nil {
		if probe {
			c.d.breakerChanged(c.ctx, c.s, c.d.breaker.EndProbe())
		}
		return nil, refusal
	}
	if c.attempts > 0 {
		c.d.counts.retries.Add(1)
	}
	return c.newAttempt(probe), nil
}

// patience returns how long an attempt may take if the call has left.
func (c *call) patience(left time.Duration) time.Duration {
	if c.s.AttemptTimeout > 0 {
		return min(left, c.s.AttemptTimeout)
	}
	return left
}

// observing reports whether a refusal is only to be counted, and counts it.
func (c *call) observing() bool {
	if c.s.ObserveOnly {
		c.d.counts.wouldRefuse.Add(1)
	}
	return c.s.ObserveOnly
}

func (c *call) passBreaker() (probe bool, refusal *Error) {
	b, patience := &c.d.breaker, c.patience(c.left())
	if b.State() == breaker.ForcedOpen {
		return false, &Error{Reason: ReasonBreakerOpen, Option: "Dependency.ForceOpen"}
	}
	if !b.Refuses(patience) {
		return false, nil
	}
	change, probe := b.Probe(c.s.rule, c.now, patience, c.repeats())
	c.d.breakerChanged(c.ctx, c.s, change)
	if probe || c.observing() {
		return probe, nil
	}
	return false, &Error{Reason: ReasonBreakerOpen, Option: "Policy.Breaker"}
}

func (c *call) awaitTurn() *Error {
	l := c.s.RateLimit
	turn, ok := c.d.pacer.Reserve(c.s.rate, c.now, min(cmp.Or(l.MaxWait, c.left()/2), c.left()-1))
	switch {
	case !ok && !c.observing():
		limit := strconv.FormatFloat(l.PerSecond, 'f', -1, 64) + "/s"
		return &Error{Reason: ReasonRateLimited, Option: "Policy.RateLimit", Limit: limit, RetryAfter: turn.Wait}
	case turn.Wait > 0 && !c.s.ObserveOnly && (!c.sleep(turn.Wait) || c.left() <= 0):
		c.d.pacer.Cancel(turn)
		return c.interruption(PhaseQueue)
	}
	return nil
}

func (c *call) awaitSlot() *Error {
	d := c.d
	if c.observing() {
		d.bulkhead.Force()
		return nil
	}
	// Once a wait has run out, others would too until something is answered.
	progress := d.breaker.Successes() + 1
	if c.s.MaxWait > 0 || d.stuckAt.Load() != progress {
		wait := min(cmp.Or(c.s.MaxWait, min(defaultMaxWait, c.left()/10)), c.left())
		acquired := d.bulkhead.Acquire(c.ctx, wait)
		c.now = clock.Now()
		if c.ctx.Err() != nil || c.left() <= 0 {
			if acquired {
				d.bulkhead.Release()
			}
			return c.interruption(PhaseQueue)
		}
		if acquired {
			return nil
		}
		// One impatient caller's short wait says nothing about the others'.
		if wait >= min(defaultMaxWait, d.breaker.Latency()) {
			d.stuckAt.Store(progress)
		}
	}
	return &Error{Reason: ReasonBulkheadFull, Option: "Policy.MaxConcurrent", Limit: strconv.Itoa(c.s.maxConcurrent)}
}
