package curfew

import (
	"cmp"
	"context"
	"time"

	"github.com/curfew-go/curfew/internal/clock"
)

// Need returns an error unless ctx is live and has at least d left. Call it
// before a step that is worthless unless it can finish.
func Need(ctx context.Context, d time.Duration) error {
	if ctx.Err() == context.Canceled {
		return &Error{Reason: ReasonCanceled, Err: context.Cause(ctx)}
	}
	now := clock.Now()
	l := callersLimit(ctx, scopeOf(ctx).request, now)
	if left := l.at.Sub(now); left < d || left <= 0 {
		return &Error{Reason: ReasonNoTime, Option: l.option.String(), Limit: brief(max(left, 0)) + " left, " + brief(d) + " needed"}
	}
	return nil
}

// Detach returns a context for work that must finish even if the caller leaves.
// It keeps the values and the priority of ctx, and ends only after timeout, or
// 15 seconds if that is zero. Its calls retry on their own account.
func Detach(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx = context.WithValue(context.WithoutCancel(ctx), scopeKey{}, scope{})
	return context.WithTimeout(ctx, cmp.Or(timeout, defaultTimeout))
}

// A limit is an instant at which waiting ends, with its origin for the error.
type limit struct {
	at     clock.Instant
	span   time.Duration
	option option
	soft   bool // it bounds waiting, not a transfer that keeps moving
}

var noLimit = limit{at: clock.Never}

func limitAfter(now clock.Instant, span time.Duration, o option) limit {
	return limit{at: now.Add(span), span: span, option: o}
}

// earlier returns the limit that ends first, or l if they end together.
func (l limit) earlier(other limit) limit {
	if other.at < l.at {
		return other
	}
	return l
}

// describe names l in e.
func (l limit) describe(e *Error) *Error {
	e.Option, e.Limit = l.option.String(), brief(l.span)
	return e
}

// An option is what sets a limit.
type option uint8

const (
	optionCaller option = iota
	optionAdmission
	optionRoute
	optionTimeout
	optionAttempt
	optionPool
	optionConnect
	optionFirstByte
	optionStall
)

func (o option) String() string {
	return nameOf(o, "the caller's deadline", "Admission.Timeout", "Route.Timeout in Admission.Routes",
		"Policy.Timeout", "Policy.AttemptTimeout", "Policy.PoolTimeout", "Policy.ConnectTimeout",
		"Policy.FirstByteTimeout", "Policy.StallTimeout")
}

// inherited reports whether the limit comes with the context of a call.
func (o option) inherited() bool { return o <= optionRoute }

// callersLimit returns the limit that ctx sets. If that is the one of the
// request being served, transfers may have moved it past ctx.Deadline.
func callersLimit(ctx context.Context, request *Ticket, now clock.Instant) limit {
	deadline, ok := ctx.Deadline()
	if request != nil {
		if own, _ := request.ctx.Deadline(); own.Equal(deadline) {
			return request.currentLimit()
		}
	}
	if !ok {
		return noLimit
	}
	at := clock.At(deadline)
	return limit{at: at, span: max(at.Sub(now), 0), option: optionCaller}
}

// A scope is what a context says about the work around a call.
type scope struct {
	request *Ticket  // the request being served
	outer   *Attempt // the attempt whose function makes the call
}

type scopeKey struct{}

func scopeOf(ctx context.Context) scope {
	switch owner := ctx.Value(scopeKey{}).(type) {
	case *Ticket:
		return scope{request: owner}
	case *Attempt:
		return scope{request: owner.request, outer: owner}
	default:
		return scope{}
	}
}

// repeats reports whether the work is itself a repeat. Calls made for it do not
// retry, or the retries of two hops would multiply.
func (s scope) repeats() bool {
	return s.outer != nil && s.outer.repeat || s.request != nil && s.request.repeat
}
