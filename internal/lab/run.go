package lab

import (
	"context"
	"iter"
	"slices"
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

	// Progress, if set, is called at the start and after each trial, on the
	// caller's goroutine.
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
func RunEach(ctx context.Context, s Scenario, opts Options, others ...Protection) (reports []Report, err error) {
	for b, err := range runBatches(ctx, []*batch{newBatch(s, opts, others...)}, opts.Progress) {
		if err != nil {
			return nil, err
		}
		for p := range 1 + len(others) {
			reports = append(reports, b.report(p))
		}
	}
	return reports, nil
}

// RunAll is like [Run] for several scenarios, which overlap where they can. It
// yields their reports in order, and stops after an error.
func RunAll(ctx context.Context, scenarios []Scenario, opts Options) iter.Seq2[Report, error] {
	return func(yield func(Report, error) bool) {
		var batches []*batch
		for _, s := range scenarios {
			batches = append(batches, newBatch(s, opts))
		}
		for b, err := range runBatches(ctx, batches, opts.Progress) {
			if err != nil {
				yield(Report{}, err)
			} else if !yield(b.report(0), nil) {
				return
			}
		}
	}
}

// A batch is the trials of one scenario.
type batch struct {
	scenario         Scenario
	clock            Clock
	jobs             []job
	plain, protected []int // for each case, the places in jobs

	results      []Result
	done         int
	began, ended time.Time
}

func newBatch(s Scenario, opts Options, others ...Protection) *batch {
	b := &batch{scenario: s, clock: s.Clock(opts.Clock)}
	for i, c := range s.Cases {
		trial := &trialJob{Scenario: s.Name, Input: s.Input, Case: i, Clock: b.clock, Seed: opts.Seed}
		if first := slices.IndexFunc(s.Cases[:i], c.SharesBaseline); first >= 0 {
			b.plain = append(b.plain, b.plain[first])
		} else {
			b.plain, b.jobs = append(b.plain, len(b.jobs)), append(b.jobs, job{Trial: trial})
		}
		b.protected = append(b.protected, len(b.jobs))
		for _, p := range append([]Protection{opts.Protection}, others...) {
			b.jobs = append(b.jobs, job{Trial: trial, Protection: p.Name})
		}
	}
	b.results = make([]Result, len(b.jobs))
	return b
}

// report returns the report on the protection with the given index.
func (b *batch) report(protection int) Report {
	r := Report{Scenario: b.scenario, Clock: b.clock, Took: b.ended.Sub(b.began)}
	for i, c := range b.scenario.Cases {
		r.Cases = append(r.Cases, Compare(c.Name, b.results[b.plain[i]], b.results[b.protected[i]+protection]))
	}
	return r
}
