package curfew

import (
	"cmp"
	"context"
	"time"

	"github.com/curfew-go/curfew/internal/backoff"
	"github.com/curfew-go/curfew/internal/balance"
	"github.com/curfew-go/curfew/internal/clock"
)

// A call is one run through the engine. It lives on its caller's stack.
type call struct {
	ctx context.Context
	d   *Dependency
	s   *settings
	scope

	start clock.Instant
	now   clock.Instant // when the clock was last read, since each reading costs
	firm  limit         // runs to the last byte
	soft  limit         // bounds waiting only
	given limit         // the deadline of ctx, if the caller has set it

	idempotent bool
	transfer   bool
	stream     bool
	phased     bool // attempts have phases, and may outlast their function
	overdue    bool // ctx.Deadline is earlier than the time at which ctx really ends

	attempts   int
	mayHaveRun bool
	charged    bool // the coming retry was paid for from the budget

	replicas   *replicaSet
	tried      [4]*balance.Replica // the first three, and the latest
	triedCount int
}

func (c *call) begin(ctx context.Context, d *Dependency, s *settings, t Traits) {
	c.ctx, c.d, c.s, c.scope = ctx, d, s, scopeOf(ctx)
	c.idempotent = t.Idempotent || t.Keyed && s.HonorsKeys
	c.transfer, c.stream = t.Transfer, t.Stream
	c.replicas = d.replicas.Load()
	c.now = clock.Now()
	c.start = c.now

	c.firm, c.soft = noLimit, noLimit
	callers := callersLimit(ctx, c.request, c.now)
	c.overdue = c.request != nil && c.request.outlivesDeadline()
	if c.given = noLimit; callers.option == optionCaller && !callers.soft {
		c.given = callers
	}
	c.tighten(callers)
	if s.Timeout > 0 {
		c.tighten(limitAfter(c.now, s.Timeout, optionTimeout))
	} else if callers.at == clock.Never {
		fallback := limitAfter(c.now, defaultTimeout, optionTimeout)
		fallback.soft = true
		c.tighten(fallback)
	}
	if t.After != nil && t.After.phases != nil {
		firm, soft := t.After.phases.callLimits()
		c.tighten(firm)
		c.tighten(soft)
		c.mayHaveRun = true
	}
}

func (c *call) tighten(l limit) {
	if l.soft && c.transfer {
		c.soft = c.soft.earlier(l)
	} else {
		c.firm = c.firm.earlier(l)
	}
}

func (c *call) deadline() limit { return c.firm.earlier(c.soft) }

func (c *call) left() time.Duration { return min(c.firm.at, c.soft.at).Sub(c.now) }

// work is what a call runs: the function given to Do, or those of an Operation.
type work[T any] struct {
	fn      func(context.Context) (T, error)
	try     func(*Attempt) (T, Verdict)
	rewind  func(*Attempt, T) bool
	discard func(*Attempt, T)
}

func (w *work[T]) hedgedIf(hedged bool) *work[T] {
	if hedged {
		return w
	}
	return nil
}

// run makes attempts until one is answered or no other may follow. If the call
// is hedged, hedged is w once more: as a parameter of its own it spares the
// functions of all other calls a move to the heap.
func run[T any](c *call, w, hedged *work[T]) (T, *Attempt, error) {
	var (
		value T
		last  result
	)
	for {
		a, refusal := c.admit()
		if refusal != nil {
			return value, nil, c.fail(c.refused(refusal, &last), &last)
		}
		if hedged != nil {
			value, a = attemptHedged(c, hedged, a, &last)
		} else {
			value = w.attempt(a, &last)
		}
		c.absorb(a, &last)
		if last.Outcome == OutcomeAnswered {
			return value, a.ifOpen(&last), last.Err
		}

		pause, stop := c.planRetry(a, &last)
		if stop == goOn && w.rewind != nil && !w.rewind(a, value) {
			c.refund()
			stop = stopInput
		}
		if stop != goOn {
			err := last.error()
			err.NotRepeated = stop.String()
			return value, a.ifOpen(&last), c.fail(err, &last)
		}
		_ = a.End(Verdict{})
		c.retrying(pause, &last)
		if !c.sleep(pause) {
			c.refund()
			err := c.interruption(PhasePause)
			err.Err = cmp.Or(last.Err, err.Err)
			return value, nil, c.fail(err, &last)
		}
	}
}

// attempt runs w once, and judges in r what it gives.
func (w *work[T]) attempt(a *Attempt, r *result) (value T) {
	judged := false
	defer func() {
		if !judged {
			a.panicked()
		}
	}()
	*r = result{}
	if w.try != nil {
		value, r.Verdict = w.try(a)
	} else if value, r.Err = w.fn(&a.ctx); r.Err == nil && isCursor(value) {
		r.Err = Permanent(errNeedsOpen)
	}
	a.judge(r)
	judged = true
	a.returned(r)
	return value
}

// absorb takes in what an attempt has changed about its call.
func (c *call) absorb(a *Attempt, r *result) {
	c.now = r.at
	c.mayHaveRun = c.mayHaveRun || !r.Unsent
	if a.phases != nil {
		_, c.soft = a.phases.callLimits()
	}
}

// A stop is a reason not to retry.
type stop uint8

const (
	goOn stop = iota
	stopPlain
	stopUnsafe
	stopFinal
	stopSpent
	stopRepeat
	stopTime
	stopBreaker
	stopBudget
	stopInput
)

func (s stop) String() string {
	return nameOf(s, "", "", "it is not safe to repeat", "a repeat cannot help",
		"a hop below has retried or is overloaded", "a hop above is retrying", "too little time is left",
		"the breaker is open", "the retry budget is spent", "its input cannot be sent again")
}

// safeToRepeat reports whether another attempt after r cannot double an effect.
func (c *call) safeToRepeat(r *result) bool { return c.idempotent || r.Unsent }

// mayRetry reports whether the policy and the hops above allow another attempt.
func (c *call) mayRetry() bool { return c.s.retries() && c.attempts < c.s.attempts && !c.repeats() }

// planRetry returns the pause before another attempt, paid for from the budget,
// or the reason why there is none.
func (c *call) planRetry(a *Attempt, r *result) (time.Duration, stop) {
	left := c.left()
	c.charged = false
	moves := r.Unsent && !r.Late && c.canMove()
	switch {
	case !c.s.retries(), c.attempts >= c.s.attempts, r.Outcome == OutcomeAbandoned, left <= 0, c.ctx.Err() != nil:
		return 0, stopPlain
	case !c.safeToRepeat(r):
		return 0, stopUnsafe
	case moves && r.Outcome == OutcomeNotRun:
		// That replica did no work, so trying another adds no load.
		return 0, goOn
	case r.Spent && !moves:
		return 0, stopSpent
	case r.Final:
		return 0, stopFinal
	case c.repeats():
		return 0, stopRepeat
	}

	// A failure predicts how long the next attempt needs; a timeout does not.
	room := left
	if r.reason != ReasonTimeout {
		room -= r.at.Sub(a.start)
	}
	var pause time.Duration
	switch {
	case moves && room > 0: // the pause that one replica asks for does not bind the others
	case room <= r.RetryAfter || r.Late:
		return 0, stopTime
	default:
		pause = backoff.Pause(min(c.pauseWindow(), (room-r.RetryAfter)/2), r.RetryAfter)
	}
	switch {
	case !c.s.ObserveOnly && c.d.breaker.Refuses(c.patience(left-pause)):
		return 0, stopBreaker
	case !c.s.Retry.Budget.Off && !c.d.retryBudget.Take(c.s.retryTerms, c.d.answered(), c.start, c.now):
		return 0, stopBudget
	}
	c.charged = !c.s.Retry.Budget.Off
	return pause, goOn
}

// refund follows a planned retry that is not made.
func (c *call) refund() {
	if c.charged {
		c.d.retryBudget.Refund()
	}
}

func (c *call) pauseWindow() time.Duration {
	r := &c.s.Retry
	if r.NoPause {
		return 0
	}
	first := cmp.Or(r.Pause, min(defaultFirstPause, c.left()/8))
	return backoff.Window(first, cmp.Or(r.MaxPause, max(defaultMaxPause, first)), c.attempts)
}

// sleep waits for d and reports true, unless the caller leaves first.
func (c *call) sleep(d time.Duration) bool {
	if d > 0 {
		timer := time.NewTimer(d)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-c.ctx.Done():
		}
	}
	c.now = clock.Now()
	return c.ctx.Err() == nil
}

// interruption returns the error of a call whose context or time has ended.
func (c *call) interruption(p Phase) *Error {
	if c.ctx.Err() == context.Canceled {
		return &Error{Reason: ReasonCanceled, Phase: p, Err: context.Cause(c.ctx)}
	}
	return c.deadline().describe(&Error{Reason: ReasonTimeout, Phase: p})
}

// refused returns the error of a call whose next attempt was not admitted. If
// there was an earlier attempt, that is the better story.
func (c *call) refused(refusal *Error, last *result) *Error {
	if c.attempts == 0 {
		return refusal
	}
	c.refund()
	if refusal.Reason == ReasonCanceled || refusal.Reason == ReasonTimeout {
		refusal.Err = last.Err
		return refusal
	}
	err := last.error()
	err.NotRepeated = "the next attempt " + refusal.Reason.phrase()
	return err
}

// complete adds to err what concerns the whole call.
func (c *call) complete(err *Error) *Error {
	err.Dependency, err.Attempts = c.d.name, c.attempts
	err.Elapsed, err.MayHaveRun = c.now.Sub(c.start), c.mayHaveRun
	return err
}

// fail completes err, and tells everybody concerned that the call has failed.
func (c *call) fail(err *Error, last *result) error {
	err = c.complete(err)

	// Retrying is the job of this hop, so the ones above are told not to.
	overloaded := last.Spent || err.Reason == ReasonBulkheadFull || err.Reason == ReasonRateLimited
	if err.Reason != ReasonCanceled && (overloaded || c.s.retries()) {
		// But if one attempt took the time that a caller gave, only that caller can retry.
		ranOut := !overloaded && c.attempts == 1 && c.left() < err.Elapsed/4
		if c.request != nil && (!ranOut || !c.request.callerSet(c.deadline().at)) {
			c.request.spent.Store(true)
		}
		// An outer DoIdempotent may know to be safe what this call could not repeat.
		if c.outer != nil && (!ranOut || c.deadline().at < c.outer.limit.at) && (overloaded || c.attempts == 0 || c.safeToRepeat(last)) {
			c.outer.spent.Store(true)
		}
	}
	c.d.callFailed(c.ctx, c.s, c.now, err)
	return err
}
