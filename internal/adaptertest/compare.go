package adaptertest

import (
	"context"
	"runtime"
	"slices"
	"testing"
	"time"
)

// turn is how many calls one client makes before the other does.
const turn = 20

// A Call is one call of a benchmark.
type Call func(context.Context) error

// Compare measures what an adapter adds to the bare client's call. The two take
// turns, so that both meet the same noise, and the figures are of the median call.
//
// It does so under a context that never ends, which costs the bare client
// nothing, and under one with a deadline, as in a handler.
func Compare(b *testing.B, bare, guarded Call) {
	b.Run("background", func(b *testing.B) { compare(context.Background(), b, bare, guarded) })
	b.Run("deadline", func(b *testing.B) {
		ctx, cancel := context.WithTimeout(b.Context(), time.Hour)
		defer cancel()
		compare(ctx, b, bare, guarded)
	})
}

func compare(ctx context.Context, b *testing.B, bare, guarded Call) {
	nanoseconds := func(call Call) float64 {
		var times [turn]float64
		for i := range times {
			start := time.Now()
			if err := call(ctx); err != nil {
				b.Fatal(err)
			}
			times[i] = float64(time.Since(start))
		}
		return median(times[:])
	}
	allocations := func(call Call) float64 {
		var before, after runtime.MemStats
		nanoseconds(call) // connects
		runtime.ReadMemStats(&before)
		nanoseconds(call)
		runtime.ReadMemStats(&after)
		return float64((after.Mallocs - before.Mallocs) / turn)
	}
	bareAllocs, allocs := allocations(bare), allocations(guarded)

	var bares, guardeds, ratios []float64
	for b.Loop() {
		without, with := nanoseconds(bare), nanoseconds(guarded)
		bares, guardeds, ratios = append(bares, without), append(guardeds, with), append(ratios, with/without)
	}
	b.ReportMetric(0, "ns/op") // an iteration is two turns
	b.ReportMetric(median(bares), "bare-ns")
	b.ReportMetric(median(guardeds), "curfew-ns")
	b.ReportMetric(100*(median(ratios)-1), "%added")
	b.ReportMetric(bareAllocs, "bare-allocs")
	b.ReportMetric(allocs, "curfew-allocs")
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}
