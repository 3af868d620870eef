package backoff

import (
	"math"
	"testing"
	"time"
)

// Case C1.
func TestWindowDoublesUpToTheCeilingAndNeverWraps(t *testing.T) {
	for retry := 1; retry <= 1000; retry++ {
		want := time.Duration(min(30, math.Pow(2, float64(retry-1)))) * time.Second
		if got := Window(time.Second, 30*time.Second, retry); got != want {
			t.Fatalf("Window for retry %d = %v, want %v", retry, got, want)
		}
	}
}

// Case C2.
func TestPausesAtTheCeilingAreStillSpreadOut(t *testing.T) {
	var tenths [10]int
	for range 1000 {
		p := Pause(Window(time.Second, time.Second, 20), 0)
		if p < 0 || p >= time.Second {
			t.Fatalf("Pause = %v, want within [0, 1s)", p)
		}
		tenths[p/(100*time.Millisecond)]++
	}
	for i, n := range tenths {
		if n < 40 {
			t.Errorf("tenth %d of the window got %d of 1000 pauses", i, n)
		}
	}
}

func TestPauseKeepsTheFloor(t *testing.T) {
	for _, floor := range []time.Duration{1, time.Second, math.MaxInt64} {
		for range 100 {
			if p := Pause(time.Hour, floor); p < floor || p-floor > floor/2 {
				t.Fatalf("Pause over a floor of %v = %v", floor, p)
			}
		}
	}
}
