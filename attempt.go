package curfew

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/curfew-go/curfew/internal/balance"
	"github.com/curfew-go/curfew/internal/breaker"
	"github.com/curfew-go/curfew/internal/clock"
	"github.com/curfew-go/curfew/internal/timebox"
)

// An Attempt is one try of an [Operation], through which an adapter talks to
// the engine. Its methods are safe for concurrent use.
type Attempt struct {
	ctx     timebox.Context
	d       *Dependency
	s       *settings
	request *Ticket
	phases  *phases // nil under Do
	replica *balance.Replica
	rivals  *rivals // nil unless it is in a race

	callStart clock.Instant
	start     clock.Instant
	limit     limit  // as at the start
	serial    uint64 // among all attempts on d
	number    int32  // within the call, from 1
	probe     bool
	repeat    bool // this or a hop above is retrying or probing
	ranBefore bool
	safe      bool // to repeat
	copy      copyKind
	lost      atomic.Bool // to a rival
	started   atomic.Bool // says the callee
	spent     atomic.Bool // a call made with ctx has used up the retries
}

func (c *call) newAttempt(probe bool) *Attempt {
	c.attempts++
	own := noLimit
	if c.s.AttemptTimeout > 0 {
		own = limitAfter(c.now, c.s.AttemptTimeout, optionAttempt)
	}

	var a *Attempt
	if c.phased || c.overdue {
		both := new(struct {
			Attempt
			phases
		})
		a, both.Attempt.phases = &both.Attempt, &both.phases
	} else {
		a = new(Attempt)
	}
	a.d, a.s, a.request = c.d, c.s, c.request
	a.callStart, a.start, a.limit = c.start, c.now, c.deadline().earlier(own)
	a.number, a.probe, a.ranBefore = int32(c.attempts), probe, c.mayHaveRun
	a.repeat, a.safe = c.attempts > 1 || probe || c.repeats(), c.idempotent
	a.serial = c.d.breaker.Start()
	if c.replicas != nil {
		a.replica = c.pickReplica()
	}

	switch {
	case a.phases != nil:
		a.phases.start(a, c, own)
	case a.limit.option == optionCaller && !a.limit.soft:
		a.ctx.Start(c.ctx, (*attemptOwner)(a), clock.Never)
	default:
		a.ctx.Start(c.ctx, (*attemptOwner)(a), a.limit.at)
	}
	return a
}

// Context returns the context under which the attempt runs.
func (a *Attempt) Context() context.Context { return &a.ctx }

// Number returns 1 for the first attempt of a call, 2 for the next, and so on.
func (a *Attempt) Number() int { return int(a.number) }

// IsRepeat reports whether this hop or one above is retrying, or probing an open
// breaker. The callee should be told, so that it does not retry in turn.
func (a *Attempt) IsRepeat() bool { return a.repeat }

// Idempotent reports whether the operation is safe to repeat, by its traits and
// the policy.
func (a *Attempt) Idempotent() bool { return a.safe }

// RanBefore reports whether an earlier attempt or redirect may have run.
func (a *Attempt) RanBefore() bool { return a.ranBefore }

// Timeout returns the time to announce to the callee: what the attempt had at
// its start, less a margin for the way back.
func (a *Attempt) Timeout() time.Duration {
	left := a.patience()
	return max(0, left-cmp.Or(a.s.Margin, min(left/50, defaultMaxMargin)))
}

// Voucher returns a value to pass on to the callee, or mostly "". If the callee
// is this same process, it keeps the call from queueing behind its own parent.
func (a *Attempt) Voucher() string {
	if a.request == nil {
		return ""
	}
	return a.request.vouch()
}

// MaxBodyBytes returns how much input is worth recording for a repeat.
func (a *Attempt) MaxBodyBytes() int {
	if !a.s.retries() {
		return 0
	}
	return cmp.Or(a.s.Retry.MaxBodyBytes, defaultMaxBodyBytes)
}

func (a *Attempt) patience() time.Duration { return a.limit.at.Sub(a.start) }

// A result is a verdict as the engine has understood it.
type result struct {
	Verdict
	at     clock.Instant
	reason Reason
	phase  Phase
	limit  limit // the one that was hit, for ReasonTimeout
}

func (r *result) error() *Error {
	err := &Error{Reason: r.reason, Phase: r.phase, RetryAfter: r.RetryAfter, Err: r.Err}
	if r.reason == ReasonTimeout {
		return r.limit.describe(err)
	}
	if r.phase == PhaseFirstByte && (r.Outcome == OutcomeFailed || r.Outcome == OutcomeRefused) {
		err.Phase = 0 // the answer came, and was bad
	}
	return err
}

// judge completes r from its Verdict. An attempt whose context has ended is
// judged by why it ended, whatever error that produced.
func (a *Attempt) judge(r *result) {
	if r.at = clock.Now(); r.Err == nil {
		r.Outcome = OutcomeAnswered
		return
	}
	if a.s.classify(&r.Verdict); r.Outcome == OutcomeAnswered {
		return
	}
	r.Spent = r.Spent || a.spent.Load()
	r.limit = a.limit
	if a.phases != nil {
		r.phase, r.limit = a.phases.current()
	}

	switch ended := a.ctx.Err(); {
	case errors.Is(ended, context.Canceled):
		r.reason, r.Outcome = ReasonCanceled, OutcomeAbandoned
		if cause := context.Cause(&a.ctx); errors.Is(r.Err, context.Canceled) && !errors.Is(r.Err, cause) {
			r.Err = errors.Join(r.Err, cause)
		}
	case ended != nil || r.at >= r.limit.at:
		if r.at < r.limit.at && a.request != nil {
			r.limit = a.request.currentLimit() // it can end while a body is read
		}
		r.timedOut()
	case r.Late:
		r.reason = ReasonNoTime
	case r.Outcome == OutcomeRefused:
		r.reason = ReasonRefused
	}
}

func (r *result) timedOut() {
	r.reason = ReasonTimeout
	if _, ours := r.Err.(expiry); ours || r.Err == context.DeadlineExceeded { //nolint:errorlint // A wrapped one has more to say.
		r.Err = nil
	}
	switch {
	case r.phase == PhasePool:
		r.Outcome = OutcomeAbandoned
	case r.Outcome == OutcomeAbandoned, r.Outcome == OutcomeRefused:
	case r.Unsent:
		r.Outcome = OutcomeNotRun
	default:
		r.Outcome = OutcomeUnknown
	}
}

// returned follows up the return of the attempt's function.
func (a *Attempt) returned(r *result) {
	if a.rivals != nil && r.Outcome == OutcomeAnswered {
		a.rivals.claim(a, r.at)
	}
	if r.Open {
		a.phases.hold(r)
		return
	}
	a.release(r.at)
	a.record(r, r.at.Sub(a.start))
}

func (a *Attempt) panicked() {
	r := result{Outcome: OutcomeAbandoned, Err: errPanicked, at: clock.Now()}
	if a.rivals != nil {
		a.rivals.claim(a, r.at)
	}
	a.returned(&r)
	if !a.lost.Load() {
		a.d.callFailed(&a.ctx, a.s, r.at, a.errorOf(&r))
	}
}

var errPanicked = errors.New("the function panicked")

func (a *Attempt) ifOpen(r *result) *Attempt {
	if r.Open {
		return a
	}
	return nil
}

// errorOf returns the error of a call that ends with r, after its function ran.
func (a *Attempt) errorOf(r *result) *Error {
	err := r.error()
	err.Dependency, err.Attempts, err.Elapsed, err.MayHaveRun = a.d.name, a.Number(), r.at.Sub(a.callStart), true
	return err
}

// release frees what the attempt holds. It runs once.
func (a *Attempt) release(now clock.Instant) {
	a.ctx.Close(now)
	a.d.bulkhead.Release()
	if a.replica != nil {
		a.replica.Release()
	}
}

// noLatency stands for the duration of a stream, which may be slow to begin on purpose.
const noLatency = -1

// record tells the breaker and the hook of the attempt's outcome. It runs once.
func (a *Attempt) record(r *result, took time.Duration) {
	d := a.d
	if a.replica != nil {
		a.rateReplica(r, took)
	}
	var change breaker.Change
	hungUp := r.reason == ReasonCanceled && r.phase != PhasePool && r.phase != PhaseSend && r.phase != PhaseBody && !a.lost.Load()
	switch {
	case r.Outcome == OutcomeAnswered:
		change = d.breaker.Succeed(a.serial, took)
		if a.lost.Load() {
			d.counts.spareSuccesses.Add(1)
		}
	case a.s.Breaker.Off, r.Outcome == OutcomeRefused, r.Outcome == OutcomeAbandoned && !hungUp:
		d.breaker.Ignore(a.serial)
	default:
		change = d.breaker.Fail(a.s.rule, r.at, breaker.Failure{
			Number:   a.serial,
			Took:     took,
			Patience: a.patience(),
			Borrowed: a.limit.option.inherited(),
			TimedOut: r.reason == ReasonTimeout,
			HungUp:   hungUp,
		}, d.bulkhead.Taken())
	}
	if change.From != change.To || a.probe || a.s.OnEvent != nil {
		a.announce(r, change)
	}
}

// attemptOwner keeps the methods that a timebox needs out of the public API.
type attemptOwner Attempt

func (o *attemptOwner) Value(key any) any {
	if key == (scopeKey{}) {
		return (*Attempt)(o)
	}
	return nil
}

func (o *attemptOwner) Cause() error {
	_, l := o.phases.current()
	return expiry{l}
}

func (o *attemptOwner) Interrupted() { o.phases.interrupted() }

// An expiry is the cause of a context that reached its limit.
type expiry struct{ limit limit }

func (e expiry) Error() string {
	return "context deadline exceeded (" + e.limit.option.String() + ": " + brief(e.limit.span) + ")"
}

func (expiry) Unwrap() error { return context.DeadlineExceeded }
func (expiry) Timeout() bool { return true }
