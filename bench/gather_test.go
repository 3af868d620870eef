package bench

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/fallback"
	"github.com/failsafe-go/failsafe-go/timeout"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"

	"github.com/curfew-go/curfew"
)

// A fanOut calls fn once for each of results, under one deadline.
type fanOut func(ctx context.Context, results []int, fn work) error

func withGather(ctx context.Context, results []int, fn work) error {
	parts := make([]curfew.Part, len(results))
	for i := range parts {
		parts[i] = curfew.Required("part", &results[i], fn)
	}
	_, err := curfew.Gather(ctx, curfew.GatherOptions{MaxConcurrent: len(parts)}, parts...)
	return err
}

func withErrgroup(ctx context.Context, results []int, fn work) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	for i := range results {
		group.Go(func() (err error) {
			results[i], err = fn(ctx)
			return err
		})
	}
	return group.Wait()
}

// compareFanOuts asks newWork for the function of each round's parts.
func compareFanOuts(b *testing.B, newWork func(parts int) work) {
	for _, parts := range []int{10, 100, 1000, 10_000} {
		for _, peer := range []struct {
			name string
			run  fanOut
		}{{"curfew", withGather}, {"errgroup", withErrgroup}} {
			b.Run(fmt.Sprintf("parts=%d/with=%s", parts, peer.name), func(b *testing.B) {
				results := make([]int, parts)
				b.ReportAllocs()
				for b.Loop() {
					if err := peer.run(context.Background(), results, newWork(parts)); err != nil {
						b.Fatal(err)
					}
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*parts), "ns/part")
			})
		}
	}
}

func BenchmarkGather(b *testing.B) { compareFanOuts(b, func(int) work { return answer }) }

func BenchmarkGatherOfCalls(b *testing.B) {
	call := withCurfew(answer)
	compareFanOuts(b, func(int) work { return call })
}

// Each call blocks until all have begun, as calls over a network do.
func BenchmarkGatherOfBlockingCalls(b *testing.B) {
	d := curfew.NewDependency("bench", curfew.Policy{})
	compareFanOuts(b, func(parts int) work {
		var begun atomic.Int64
		all := make(chan struct{})
		wait := func(ctx context.Context) (int, error) {
			if begun.Add(1) == int64(parts) {
				close(all)
			}
			select {
			case <-all:
				return 1, nil
			case <-ctx.Done():
				return 0, ctx.Err()
			}
		}
		return func(ctx context.Context) (int, error) { return curfew.DoIdempotent(ctx, d, wait) }
	})
}

// BenchmarkFallback has a deadline to keep time back from, and a call that succeeds.
func BenchmarkFallback(b *testing.B) {
	ctx, cancel := context.WithTimeout(b.Context(), time.Hour)
	defer cancel()
	d := curfew.NewDegradation("bench", curfew.DegradationOptions{})
	lesser := func(context.Context, error) (int, error) { return 0, nil }
	alone := failsafe.With(fallback.NewWithResult(0))
	timed := failsafe.With(fallback.NewWithResult(0), timeout.New[int](callTimeout))
	compareCalls(ctx, b, []namedCall{
		{"curfew", func(ctx context.Context) (int, error) {
			got, err := curfew.Fallback(ctx, d, answer, lesser)
			return got.Value, err
		}},
		{"failsafe", execute(alone, answer)},
		{"failsafe+timeout", execute(timed, answer)},
	})
}

// BenchmarkLastGood loads on each call, as it does by default. The peer shares
// loads in the same way: apart from any one caller, and with a timeout.
func BenchmarkLastGood(b *testing.B) {
	ctx, cancel := context.WithTimeout(b.Context(), time.Hour)
	defer cancel()
	get := func(o curfew.LastGoodOptions) work {
		c := curfew.NewLastGood("bench", o, func(ctx context.Context, _ string) (int, error) { return answer(ctx) })
		return func(ctx context.Context) (int, error) {
			got, err := c.Get(ctx, "key")
			return got.Value, err
		}
	}
	var (
		loads singleflight.Group
		last  sync.Map
	)
	load := func() (any, error) {
		ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
		defer cancel()
		value, err := answer(ctx)
		if err == nil {
			last.Store("key", value)
		}
		return value, err
	}
	compareCalls(ctx, b, []namedCall{
		{"curfew", get(curfew.LastGoodOptions{})},
		{"singleflight", func(ctx context.Context) (int, error) {
			ctx, cancel := context.WithTimeout(ctx, callTimeout) // to leave time for the old value
			defer cancel()
			select {
			case r := <-loads.DoChan("key", load):
				return r.Val.(int), r.Err
			case <-ctx.Done():
				return 0, ctx.Err()
			}
		}},
		{"curfew-fresh", get(curfew.LastGoodOptions{FreshFor: time.Minute})},
	})
}

type namedCall struct {
	name string
	call work
}

func compareCalls(ctx context.Context, b *testing.B, calls []namedCall) {
	for _, c := range calls {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := c.call(ctx); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
