package pgstore

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestSweeperRunsOnceAMinuteWhileInUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			s      sweeper
			sweeps atomic.Int32
		)
		s.start(func(ctx context.Context) error {
			sweeps.Add(1)
			<-ctx.Done()
			return ctx.Err()
		}, nil)
		for range 200 {
			time.Sleep(time.Second)
			s.poke()
		}
		time.Sleep(time.Hour)
		if got := sweeps.Load(); got != 3 {
			t.Errorf("%d sweeps in 200 busy seconds and an idle hour, want 3", got)
		}

		s.poke()
		start := time.Now()
		s.stop()
		took := time.Since(start)
		time.Sleep(time.Hour)
		s.poke()
		if got := sweeps.Load(); got != 4 || took != 0 {
			t.Errorf("stop took %v and left %d sweeps in all, want 0s and 4", took, got)
		}
	})
}
