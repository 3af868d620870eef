package lab

import (
	"context"
	"fmt"
	"iter"
	"runtime"
	"sync"
	"time"
)

// An ending is the news that a trial is over.
type ending struct {
	batch *batch
	err   error
}

// runBatches yields each batch, in order, once its trials are over. It stops at
// the first trial that fails, and leaves no child running.
func runBatches(ctx context.Context, batches []*batch, progress func(done, total int)) iter.Seq2[*batch, error] {
	return func(yield func(*batch, error) bool) {
		if progress == nil {
			progress = func(int, int) {}
		}
		total := 0
		for _, b := range batches {
			total += len(b.jobs)
		}
		var scheduler sync.WaitGroup
		defer scheduler.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		endings := make(chan ending, total)
		scheduler.Go(func() { schedule(ctx, batches, endings) })

		progress(0, total)
		for done, waiting := 0, batches; len(waiting) > 0; {
			if next := waiting[0]; next.done == len(next.jobs) {
				if waiting = waiting[1:]; !yield(next, nil) {
					return
				}
				continue
			}
			e := <-endings
			if e.err != nil {
				yield(nil, fmt.Errorf("scenario %s: %w", e.batch.scenario.Name, e.err))
				return
			}
			e.batch.done, e.batch.ended = e.batch.done+1, time.Now()
			done++
			progress(done, total)
		}
	}
}

// schedule runs as many trials at once as cannot disturb each other: first all
// that mostly sleep, then virtual ones by the core, and any other alone.
func schedule(ctx context.Context, batches []*batch, endings chan<- ending) {
	const (
		mostVirtual = 4                     // the backlog of an unprotected overload takes up to 750 MB
		stagger     = 25 * time.Millisecond // so that starting processes do not delay running ones
	)
	var running sync.WaitGroup
	defer running.Wait()
	start := func(b *batch, i int, then func()) {
		if i == 0 {
			b.began = time.Now()
		}
		running.Go(func() {
			defer then()
			var err error
			b.results[i], err = spawn[Result](ctx, b.jobs[i])
			endings <- ending{b, err}
		})
	}

	var rest []*batch
	for _, b := range batches {
		if b.clock != Real || b.scenario.Needs != Little {
			rest = append(rest, b)
			continue
		}
		for i := range b.jobs {
			start(b, i, func() {})
			time.Sleep(stagger)
		}
	}
	running.Wait()

	cores := make(chan struct{}, min(runtime.GOMAXPROCS(0), mostVirtual))
	for _, b := range rest {
		for i := range b.jobs {
			if b.clock == Virtual {
				cores <- struct{}{}
				start(b, i, func() { <-cores })
				continue
			}
			running.Wait()
			start(b, i, func() {})
			running.Wait()
		}
	}
}
