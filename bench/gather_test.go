package bench

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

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
