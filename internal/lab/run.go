package lab

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"
)

// Options says how to run a scenario.
type Options struct {
	// Protection is compared with plain net/http.
	Protection Protection

	// Clock is the preferred clock; see [Scenario.Clock].
	Clock Clock

	// Seed fixes arrivals and faults.
	Seed uint64

	// Progress, if set, is called at the start and after each trial, by one
	// goroutine at a time.
	Progress func(done, total int)
}

// Run runs each case of s without and with protection, every trial in a child
// process; see [RunIfChild]. A missed target is not an error.
func Run(ctx context.Context, s Scenario, opts Options) (Report, error) {
	reports, err := RunEach(ctx, s, opts)
	if err != nil {
		return Report{}, err
	}
	return reports[0], nil
}

// RunEach is like [Run], and also returns a report for each of the others, which
// are compared with the same unprotected trials.
func RunEach(ctx context.Context, s Scenario, opts Options, others ...Protection) ([]Report, error) {
	start, clock := time.Now(), s.Clock(opts.Clock)
	protections := append([]Protection{opts.Protection}, others...)
	var jobs []job
	plain, protected := make([]int, len(s.Cases)), make([]int, len(s.Cases)) // places in jobs
	for i, c := range s.Cases {
		trial := &trialJob{Scenario: s.Name, Input: s.Input, Case: i, Clock: clock, Seed: opts.Seed}
		if first := slices.IndexFunc(s.Cases[:i], c.SharesBaseline); first >= 0 {
			plain[i] = plain[first]
		} else {
			plain[i], jobs = len(jobs), append(jobs, job{Trial: trial})
		}
		protected[i] = len(jobs)
		for _, p := range protections {
			jobs = append(jobs, job{Trial: trial, Protection: p.Name})
		}
	}
	results, err := runTrials(ctx, jobs, s.parallelism(clock), opts.Progress)
	if err != nil {
		return nil, fmt.Errorf("scenario %s: %w", s.Name, err)
	}

	reports := make([]Report, len(protections))
	for p := range reports {
		reports[p] = Report{Scenario: s, Clock: clock, Took: time.Since(start)}
		for i, c := range s.Cases {
			reports[p].Cases = append(reports[p].Cases, Compare(c.Name, results[plain[i]], results[protected[i]+p]))
		}
	}
	return reports, nil
}

// parallelism is how many trials can run at once without disturbing each other.
func (s Scenario) parallelism(clock Clock) int {
	const most = 4 // the backlog of an unprotected overload takes up to 750 MB
	switch {
	case clock == Virtual:
		return min(runtime.GOMAXPROCS(0), most)
	case s.Needs == Little:
		return 2 * len(s.Cases)
	default:
		return 1
	}
}

// runTrials stops at the first job that fails.
func runTrials(ctx context.Context, jobs []job, parallel int, progress func(done, total int)) ([]Result, error) {
	if progress == nil {
		progress = func(int, int) {}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	var (
		results = make([]Result, len(jobs))
		slots   = make(chan struct{}, parallel)
		running sync.WaitGroup
		mu      sync.Mutex
		done    int
	)
	progress(0, len(jobs))
	for i, j := range jobs {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			result, err := spawn[Result](ctx, j)
			if err != nil {
				cancel(err)
				return
			}
			mu.Lock()
			defer mu.Unlock()
			results[i] = result
			done++
			progress(done, len(jobs))
		})
	}
	running.Wait()
	return results, context.Cause(ctx)
}
