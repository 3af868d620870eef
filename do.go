package curfew

import (
	"context"
	"database/sql"
	"errors"
	"reflect"
)

// Do calls fn under d's policy, for an operation that is not safe to repeat:
// fn runs again only if its error proves that it did not run (see [NotRun]).
//
// fn runs on the caller's goroutine and must return soon after its context
// ends. That context also ends when fn returns, so a result that is read later,
// such as a body or rows, needs [Open].
//
// An error that is a proper answer is returned as it is: one marked [Permanent],
// [sql.ErrNoRows] and [io/fs.ErrNotExist]. Any other comes as an [*Error]. A
// panic in fn frees what the call held, and reaches the caller.
func Do[T any](ctx context.Context, d *Dependency, fn func(context.Context) (T, error)) (T, error) {
	var c call
	c.begin(ctx, d, d.settings.Load(), Traits{})
	value, _, err := run(&c, &work[T]{fn: fn}, nil)
	return value, err
}

// DoIdempotent is like [Do] for an operation that is safe to repeat: fn also
// runs again after a failure or a timeout.
//
// Under [Policy].Hedge, fn runs on other goroutines, several times at once, and
// a run that has lost may still be ending when DoIdempotent returns.
func DoIdempotent[T any](ctx context.Context, d *Dependency, fn func(context.Context) (T, error)) (T, error) {
	var c call
	c.begin(ctx, d, d.settings.Load(), Traits{Idempotent: true})
	w := &work[T]{fn: fn}
	value, _, err := run(&c, w, w.hedgedIf(c.s.Hedge != nil))
	return value, err
}

var errNeedsOpen = errors.New("curfew: the function ran, but returned rows or a transaction, " +
	"which end with its context; finish with them inside it, or use curfew.Open")

// isCursor reports whether value would fall silent once its context ends, and
// so look like a complete result.
func isCursor[T any](value T) bool {
	if kind := reflect.TypeFor[T]().Kind(); kind != reflect.Pointer && kind != reflect.Interface {
		return false
	}
	type rows interface {
		Next() bool
		Scan(...any) error
	}
	switch any(value).(type) {
	case rows, *sql.Row, *sql.Tx:
		return true
	}
	return false
}

// Open is like [Do] for a result that is read after fn returns. fn's context,
// the deadline and the bulkhead slot last until release is called. release is
// never nil, and may be called more than once.
func Open[T any](ctx context.Context, d *Dependency, fn func(context.Context) (T, error)) (value T, release func(), err error) {
	return open(ctx, d, false, fn)
}

// OpenIdempotent is like [Open] for an operation that is safe to repeat. It is
// not hedged.
func OpenIdempotent[T any](ctx context.Context, d *Dependency, fn func(context.Context) (T, error)) (value T, release func(), err error) {
	return open(ctx, d, true, fn)
}

func open[T any](ctx context.Context, d *Dependency, idempotent bool, fn func(context.Context) (T, error)) (T, func(), error) {
	value, a, err := Begin(ctx, d, Operation[T]{
		Idempotent: idempotent,
		Try: func(a *Attempt) (T, Verdict) {
			value, err := fn(&a.ctx)
			return value, Verdict{Err: err, Open: err == nil}
		},
	})
	if a == nil {
		return value, func() {}, err
	}
	return value, func() { _ = a.End(Verdict{}) }, err
}

// An Operation describes a call in full. It is what an adapter for a protocol
// hands to [Begin]; programs use [Do] or [Open].
type Operation[T any] struct {
	Traits

	// Try makes one attempt, with the attempt's context.
	Try func(*Attempt) (T, Verdict)

	// Rewind, if set, is called once a retry has been decided, with the attempt
	// that failed and its value. It readies the input and frees the value, or
	// reports false and leaves both, which cancels the retry.
	Rewind func(*Attempt, T) bool

	// Discard, if set, allows hedging, unless the operation has a key or is a
	// stream. Try may then run on several goroutines at once, and must return as
	// soon as its context ends. Discard frees the values of attempts that another
	// has beaten. All of it is over when Begin returns.
	Discard func(*Attempt, T)
}

// Traits are what the engine needs to know about an [Operation].
type Traits struct {
	// Idempotent says that the operation is safe to repeat.
	Idempotent bool

	// Keyed says that it carries an idempotency key, which makes it safe to
	// repeat under [Policy].HonorsKeys.
	Keyed bool

	// Transfer says that Try reports phases and progress to its Attempt, so
	// that the default timeout can bound waiting alone.
	Transfer bool

	// Stream says that the caller asks for an answer with no end. If it gets
	// one (see [Attempt.Stream]), the policy's timeouts have done their job.
	Stream bool

	// Policy, if set, overrides the dependency's policy in the fields that it
	// sets. It cannot set those that calls share, such as MaxConcurrent.
	Policy *Policy

	// After, if set, is an attempt whose answer led to this operation, as a
	// redirect does. The two share one deadline.
	After *Attempt
}

// Begin runs op under d's policy, and returns the value of its last attempt.
// The error is as for [Do]. If that attempt's verdict was Open, even with an
// error, Begin returns the attempt too, and the caller must end it.
func Begin[T any](ctx context.Context, d *Dependency, op Operation[T]) (T, *Attempt, error) {
	s := d.settings.Load()
	if op.Policy != nil {
		var err error
		if s, err = s.overriddenBy(op.Policy); err != nil {
			var zero T
			return zero, nil, err
		}
	}
	c := call{phased: true}
	c.begin(ctx, d, s, op.Traits)
	w := &work[T]{try: op.Try, rewind: op.Rewind, discard: op.Discard}
	// The copy of a keyed request would be told that the first is in progress.
	return run(&c, w, w.hedgedIf(s.Hedge != nil && op.Discard != nil && op.Idempotent && !op.Keyed && !op.Stream))
}
