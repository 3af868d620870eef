package bench

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/budget"
	"github.com/failsafe-go/failsafe-go/bulkhead"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/hedgepolicy"
	"github.com/failsafe-go/failsafe-go/retrypolicy"
	"github.com/failsafe-go/failsafe-go/timeout"
	"github.com/sony/gobreaker/v2"
	"golang.org/x/sync/semaphore"

	"github.com/curfew-go/curfew"
)

// The peers get the limits that the zero Policy has.
const (
	callTimeout   = 15 * time.Second
	maxAttempts   = 3
	maxConcurrent = 10_000
)

type work = func(context.Context) (int, error)

// A stack protects fn, and returns the protected call.
type stack struct {
	name    string
	protect func(fn work) work
}

var callStacks = []stack{{"curfew", withCurfew}, {"failsafe", withFailsafe}, {"handmade", byHand}}

func withCurfew(fn work) work {
	d := curfew.NewDependency("bench", curfew.Policy{})
	return func(ctx context.Context) (int, error) { return curfew.DoIdempotent(ctx, d, fn) }
}

func failsafePolicies[T any]() []failsafe.Policy[T] {
	return []failsafe.Policy[T]{
		timeout.New[T](callTimeout),
		retrypolicy.NewBuilder[T]().WithMaxAttempts(maxAttempts).WithBudget(budget.New()).Build(),
		circuitbreaker.NewWithDefaults[T](),
		bulkhead.New[T](maxConcurrent),
	}
}

func withFailsafe(fn work) work { return execute(failsafe.With(failsafePolicies[int]()...), fn) }

func execute(executor failsafe.Executor[int], fn work) work {
	attempt := func(e failsafe.Execution[int]) (int, error) { return fn(e.Context()) }
	return func(ctx context.Context) (int, error) { return executor.WithContext(ctx).GetWithExecution(attempt) }
}

func byHand(fn work) work {
	breaker := gobreaker.NewCircuitBreaker[int](gobreaker.Settings{})
	slots := semaphore.NewWeighted(maxConcurrent)
	return func(ctx context.Context) (int, error) {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		return backoff.Retry(ctx, func() (int, error) {
			return breaker.Execute(func() (int, error) {
				if err := slots.Acquire(ctx, 1); err != nil {
					return 0, err
				}
				defer slots.Release(1)
				return fn(ctx)
			})
		}, backoff.WithMaxTries(maxAttempts))
	}
}

func answer(context.Context) (int, error) { return 1, nil }

func answerUnlessDone(ctx context.Context) (int, error) {
	select {
	case <-ctx.Done():
		return 0, ctx.Err()
	default:
		return 1, nil
	}
}

func compare(b *testing.B, stacks []stack, fn work) {
	for _, s := range stacks {
		b.Run(s.name, func(b *testing.B) {
			call := s.protect(fn)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := call(context.Background()); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkCall(b *testing.B) { compare(b, callStacks, answer) }

func BenchmarkCallWaitingOnContext(b *testing.B) { compare(b, callStacks, answerUnlessDone) }

func BenchmarkCallInParallel(b *testing.B) {
	for _, s := range callStacks {
		b.Run(s.name, func(b *testing.B) {
			call := s.protect(answer)
			b.ReportAllocs()
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					if _, err := call(context.Background()); err != nil {
						b.Error(err)
					}
				}
			})
		})
	}
}

// BenchmarkCallHedged has hedging on, and no call slow enough to fire it.
func BenchmarkCallHedged(b *testing.B) {
	compare(b, []stack{
		{"curfew", func(fn work) work {
			d := curfew.NewDependency("bench", curfew.Policy{Hedge: &curfew.Hedge{}})
			return func(ctx context.Context) (int, error) { return curfew.DoIdempotent(ctx, d, fn) }
		}},
		{"failsafe", func(fn work) work {
			hedge := failsafe.Policy[int](hedgepolicy.NewWithDelay[int](time.Second))
			return execute(failsafe.With(slices.Insert(failsafePolicies[int](), 2, hedge)...), fn)
		}},
	}, answer)
}

func BenchmarkCallWithReplicas(b *testing.B) {
	compare(b, []stack{{"curfew", func(fn work) work {
		d := curfew.NewDependency("bench", curfew.Policy{})
		if err := d.SetReplicas(curfew.Replicas{Addresses: []string{"a", "b", "c", "d", "e"}}); err != nil {
			b.Fatal(err)
		}
		return func(ctx context.Context) (int, error) { return curfew.DoIdempotent(ctx, d, fn) }
	}}}, answer)
}

// BenchmarkCallRefused calls a dependency that only fails, so its breaker is open.
func BenchmarkCallRefused(b *testing.B) {
	errDown := errors.New("down")
	down := func(context.Context) (int, error) { return 0, errDown }
	d := curfew.NewDependency("bench", curfew.Policy{Logger: quiet})
	for name, call := range map[string]work{
		"curfew":   func(ctx context.Context) (int, error) { return curfew.Do(ctx, d, down) },
		"failsafe": withFailsafe(down),
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := call(context.Background()); err == nil {
					b.Fatal("no error")
				}
			}
		})
	}
}
