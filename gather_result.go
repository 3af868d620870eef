package curfew

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

var (
	errQuorumReached = errors.New("the quorum was reached without it")
	errGatherFailed  = errors.New("other parts failed")
)

// result describes a gathering that is over. ctx is its caller's.
func (g *gathering) result(ctx context.Context) (Gathered, error) {
	result := Gathered{Arrived: g.arrived}
	if g.arrived == len(g.fates) {
		return result, nil
	}
	unstarted := g.interruption(ctx)
	running := *unstarted
	running.MayHaveRun = true

	result.Missing = make([]MissingPart, 0, len(g.fates)-g.arrived)
	for i, fate := range g.fates {
		switch {
		case fate.arrived:
			continue
		case fate.err != nil:
		case g.queue.popped(i):
			fate.err = &running
		default:
			fate.err = unstarted
		}
		result.Missing = append(result.Missing, MissingPart{Index: i, Name: g.queue.parts[i].name, Err: fate.err})
	}
	// What has arrived may do at the deadline, but not for a caller who has left.
	if g.satisfied() && (g.decided || unstarted.Timeout()) {
		return result, nil
	}
	return result, g.failure(result.Missing, *unstarted)
}

// interruption returns the error of a part that had yet to start.
func (g *gathering) interruption(ctx context.Context) *Error {
	switch {
	case g.decided && g.satisfied():
		return &Error{Reason: ReasonCanceled, Err: errQuorumReached}
	case g.decided:
		return &Error{Reason: ReasonCanceled, Err: errGatherFailed}
	case ctx.Err() == context.Canceled:
		return &Error{Reason: ReasonCanceled, Err: context.Cause(ctx)}
	}
	err := g.limit.describe(&Error{Reason: ReasonTimeout})
	if g.limit.option == optionTimeout {
		err.Option = "GatherOptions.Timeout"
	}
	return err
}

// failure returns the error of the whole. It is an *Error of its own, because
// one part that did not run says nothing about the others.
func (g *gathering) failure(missing []MissingPart, err Error) error {
	first := func(match func(index int) bool) MissingPart {
		return missing[slices.IndexFunc(missing, func(m MissingPart) bool { return match(m.Index) })]
	}
	switch {
	case g.culprit >= 0:
		cause := g.fates[g.culprit].err
		wrapped := fmt.Errorf("required part %q: %w", g.queue.parts[g.culprit].name, cause)
		if g.d.isAnswer(cause) {
			return wrapped
		}
		err = Error{Reason: ReasonFailed, Err: wrapped}
		if inner, ok := errors.AsType[*Error](cause); ok {
			err.Reason, err.RetryAfter = inner.Reason, inner.RetryAfter
		}
	case g.decided:
		m := first(func(i int) bool { return g.fates[i].err != nil })
		err = Error{Reason: ReasonFailed, Err: fmt.Errorf("%d of %d parts failed, leaving no quorum of %d; part %q: %w",
			g.failed, len(g.fates), g.quorum, m.Name, m.Err)}
	case !err.Timeout():
	case g.required > 0:
		err.Err = fmt.Errorf("required part %q is late", first(func(i int) bool { return g.queue.parts[i].required }).Name)
	default:
		err.Err = fmt.Errorf("%d of %d parts arrived, short of a quorum of %d", g.arrived, len(g.fates), g.quorum)
	}
	err.MayHaveRun = g.queue.taken > 0
	return &err
}

// count records the outcome in the gathering's Degradation.
func (g *gathering) count(ctx context.Context, result Gathered, err error) {
	lost := slices.IndexFunc(result.Missing, func(m MissingPart) bool { return !g.d.isAnswer(m.Err) })
	switch {
	case !g.d.isAnswer(err):
		g.d.failed.Add(1)
	case err != nil, g.quorum > 0, lost < 0:
		g.d.full.Add(1)
	default:
		g.d.record(ctx, fmt.Errorf("part %q: %w", result.Missing[lost].Name, result.Missing[lost].Err))
	}
}
