package curfew

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/curfew-go/curfew/internal/clock"
	"github.com/curfew-go/curfew/internal/cutoff"
)

// An Answer is a value that says whether it is the real thing.
type Answer[T any] struct {
	Value T

	// Degraded says that Value stands in for a failure, which is Cause.
	Degraded bool
	Cause    error

	// Age is how long ago [LastGood] loaded Value. It is zero for a value that
	// has just been loaded, and for the answers of [Fallback].
	Age time.Duration
}

// Fallback calls fn and, if that fails, fallback. Put it around [Do] or a
// request, so that it also covers a timeout and an open breaker, and so that
// the breaker still sees each failure.
//
// fn's context ends before the caller's deadline, by d's reserve, and also when
// fn returns. Both functions run on the caller's goroutine.
//
// fallback does not run if the caller has left, or for an error that is a proper
// answer (see [Degradation]). It can decline by returning cause. If it fails in
// its own way, the error wraps both.
func Fallback[T any](ctx context.Context, d *Degradation, fn func(context.Context) (T, error),
	fallback func(ctx context.Context, cause error) (T, error),
) (Answer[T], error) {
	now := clock.Now()
	end := d.keepBack(callersLimit(ctx, scopeOf(ctx).request, now), now)
	value, err := callUntil(ctx, end.at, fn)
	return orDegraded(ctx, d, value, err, fallback)
}

func callUntil[T any](ctx context.Context, end clock.Instant, fn func(context.Context) (T, error)) (T, error) {
	short := cutoff.At(ctx, end)
	defer func() { short.Close(clock.Now()) }()
	return refuseCursor(fn(short))
}

var errCursorResult = Permanent(errors.New("curfew: the function ran, but returned rows or a transaction, " +
	"which end with its context; finish with them inside it"))

// refuseCursor passes on the results of a function whose context is about to
// end, unless they would then look complete when they are not.
func refuseCursor[T any](value T, err error) (T, error) {
	if err == nil && isCursor(value) {
		err = errCursorResult
	}
	return value, err
}

// orDegraded turns the results of a call into an answer, and counts it in d.
func orDegraded[T any](ctx context.Context, d *Degradation, value T, cause error,
	fallback func(context.Context, error) (T, error),
) (Answer[T], error) {
	if d.isAnswer(cause) {
		d.full.Add(1)
		return Answer[T]{Value: value}, cause
	}
	err := cause
	if ctx.Err() != context.Canceled {
		if value, err = fallback(ctx, cause); err == nil {
			d.record(ctx, cause)
			return Answer[T]{Value: value, Degraded: true, Cause: cause}, nil
		}
		if !errors.Is(err, cause) {
			err = fmt.Errorf("%w; the fallback failed too: %w", cause, err)
		}
	}
	d.failed.Add(1)
	return Answer[T]{}, err
}
