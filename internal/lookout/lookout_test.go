package lookout_test

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curfew-go/curfew/internal/lookout"
)

type owner struct {
	lookout.Context
	watched, interrupted atomic.Int32
}

func (o *owner) Watching()    { o.watched.Add(1) }
func (o *owner) Interrupted() { o.interrupted.Add(1) }

func TestEndsWithItsParentOrWhenStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			l     lookout.Lookout
			calls sync.WaitGroup
		)
		random := rand.New(rand.NewPCG(1, 1))
		within := func(d time.Duration) time.Duration { return 1 + time.Duration(random.Int64N(int64(d))) }
		for range 500 {
			begin, timeout, work := within(10*lookout.Delay), within(3*lookout.Delay), within(3*lookout.Delay)
			calls.Go(func() {
				time.Sleep(begin)
				parent, cancel := context.WithTimeout(t.Context(), timeout)
				defer cancel()
				o, start := new(owner), time.Now()
				o.Start(parent, &l, timeout, o)
				select {
				case <-o.Done():
				case <-time.After(work):
				}
				o.Stop()
				took := time.Since(start)
				time.Sleep(4 * lookout.Delay)

				want, interruptions := context.Canceled, int32(0)
				if timeout < work {
					want, interruptions = context.DeadlineExceeded, 1
				}
				if err := o.Err(); took != min(timeout, work) || err != want || o.interrupted.Load() != interruptions { //nolint:errorlint // A context's error is bare.
					t.Errorf("timeout %v, work %v: %v after %v, with %d interruptions", timeout, work, err, took, o.interrupted.Load())
				}
			})
		}
		calls.Wait()
	})
}

func TestOnlyWhatStillRunsIsWatched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			l           lookout.Lookout
			quick, slow owner
		)
		parent, cancel := context.WithCancel(t.Context())
		start := time.Now()
		quick.Start(parent, &l, time.Hour, &quick)
		slow.Start(parent, &l, time.Hour, &slow)
		defer slow.Stop()
		quick.Stop()
		cancel()
		<-slow.Done()
		if took := time.Since(start); took != lookout.Delay || quick.watched.Load() != 0 || slow.watched.Load() != 1 {
			t.Errorf("it took %v, with %d and %d watches", took, quick.watched.Load(), slow.watched.Load())
		}
	})
}
