package hedge

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestTheDelayIsJustAboveThePercentileOfTheWindow(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		var timing Timing
		var all []time.Duration
		scale, percentile := float64(time.Second)*math.Exp(r.NormFloat64()), 50+49*r.Float64()
		for range leastCalls + 16*r.IntN(100) {
			all = append(all, time.Duration(scale*math.Exp(r.NormFloat64())))
			timing.Observe(0, all[len(all)-1], percentile)
		}
		recent := slices.Sorted(slices.Values(all[max(0, len(all)-window):]))
		want := recent[int(math.Ceil(percentile/100*float64(len(recent))))-1]
		if got := timing.Delay(); got < want || got > want+want/16 {
			t.Fatalf("p%.1f of %d calls is %v, but the delay is %v", percentile, len(all), want, got)
		}
	}
}

func TestManyVerySlowCallsDoNotBecomeTheDelay(t *testing.T) {
	var timing Timing
	for i := range 1000 {
		took := 5 * time.Millisecond
		if i%10 == 9 {
			took = time.Second
		}
		timing.Observe(0, took, 0)
	}
	if timing.Delay() > 22*time.Millisecond || timing.Congested() {
		t.Errorf("the delay is %v; congested = %v", timing.Delay(), timing.Congested())
	}
}
