package curfew_test

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/curfew-go/curfew"
)

// footprint returns the heap and the goroutines that n calls hold while they wait.
func footprint(t *testing.T, n int, call func(context.Context)) (heap, stack int64, goroutines int) {
	measure := func() (m runtime.MemStats) {
		runtime.GC()
		runtime.ReadMemStats(&m)
		return m
	}
	ctx, cancel := context.WithCancel(t.Context())
	var calls, started sync.WaitGroup
	begin := make(chan struct{})
	started.Add(n)
	for range n {
		calls.Go(func() {
			started.Done()
			<-begin
			call(ctx)
		})
	}
	started.Wait()
	before, running := measure(), runtime.NumGoroutine()
	close(begin)
	synctest.Wait()
	after, goroutines := measure(), runtime.NumGoroutine()-running
	cancel()
	calls.Wait()
	return int64(after.HeapAlloc - before.HeapAlloc), int64(after.StackInuse - before.StackInuse), goroutines
}

func TestAWaitingCallHoldsUnderAKibibyteAndNoGoroutine(t *testing.T) {
	n := 100_000
	if testing.Short() {
		n = 2000 // the race detector allows few goroutines
	}
	synctest.Test(t, func(t *testing.T) {
		d := curfew.NewDependency("d", curfew.Policy{MaxConcurrent: n})
		heap, stack, goroutines := footprint(t, n, func(ctx context.Context) { _ = callIdempotent(ctx, d, hang) })
		t.Logf("each of %d calls holds %d bytes of heap, and adds %d to its caller's stack", n, heap/int64(n), stack/int64(n))
		if heap/int64(n) >= 1024 || goroutines > 0 {
			t.Errorf("%d calls hold %d bytes and %d goroutines", n, heap, goroutines)
		}
	})
}
