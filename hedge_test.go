package curfew_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curfew-go/curfew"
)

// inTurn gives each attempt the next function, and the rest the last.
func inTurn(fns ...fn) fn {
	var runs atomic.Int32
	return func(ctx context.Context) (int, error) {
		return fns[min(int(runs.Add(1)), len(fns))-1](ctx)
	}
}

func giving(value int) fn { return func(context.Context) (int, error) { return value, nil } }

func deaf(d time.Duration, then fn) fn {
	return func(ctx context.Context) (int, error) {
		time.Sleep(d)
		return then(ctx)
	}
}

func hedgingAfter(delay time.Duration) curfew.Policy {
	return curfew.Policy{Hedge: &curfew.Hedge{Delay: delay}}
}

func TestTheFirstGoodAnswerWins(t *testing.T) {
	for name, c := range map[string]struct {
		fns            []fn
		value          int
		took           time.Duration
		hedges, wins   uint64
		retries, fails uint64
	}{
		"no need":            {fns: []fn{after(9*ms, giving(1))}, value: 1, took: 9 * ms},
		"the first is slow":  {fns: []fn{hang, after(ms, giving(2))}, value: 2, took: 11 * ms, hedges: 1, wins: 1},
		"the first is deaf":  {fns: []fn{deaf(time.Second, giving(1)), giving(2)}, value: 2, took: 10 * ms, hedges: 1, wins: 1},
		"the copy is slower": {fns: []fn{after(15*ms, giving(1)), hang}, value: 1, took: 15 * ms, hedges: 1},
		"a third copy":       {fns: []fn{hang, hang, giving(3)}, value: 3, took: 20 * ms, hedges: 2, wins: 1},
		// Case C32.
		"a quick failure loses": {fns: []fn{after(50*ms, giving(1)), after(ms, fail)}, value: 1, took: 50 * ms, hedges: 2},
		"a retry follows":       {fns: []fn{after(12*ms, fail), after(3*ms, fail), giving(3)}, value: 3, took: 13 * ms, hedges: 1, retries: 1},
		"one cap for both":      {fns: []fn{after(25*ms, fail)}, took: 45 * ms, hedges: 2, fails: 1},
		"all hang":              {fns: []fn{hang}, took: 15 * time.Second, hedges: 2, fails: 1},
	} {
		bubble(t, name, func(t *testing.T) {
			p, ended := hedgingAfter(10*ms), new(atomic.Int32)
			p.Retry.NoPause = true
			p.OnEvent = func(_ context.Context, e curfew.Event) {
				if e.Kind == curfew.EventCall {
					ended.Add(1)
				}
			}
			d, start := curfew.NewDependency("d", p), time.Now()
			value, err := curfew.DoIdempotent(t.Context(), d, inTurn(c.fns...))
			wantEqual(t, "value", value, c.value)
			wantEqual(t, "failed", err != nil, c.fails > 0)
			wantEqual(t, "time", time.Since(start), c.took)

			time.Sleep(time.Minute)
			s := d.Stats()
			wantEqual(t, "hedges, wins, retries, calls, answers", [...]uint64{s.Hedges, s.HedgeWins, s.Retries, s.Calls, s.Answered},
				[...]uint64{c.hedges, c.wins, c.retries, 1, 1 - c.fails})
			wantEqual(t, "in flight", s.InFlight, 0)
			wantEqual(t, "events for the call", ended.Load(), 1)
		})
	}
}

func TestWhatIsNotHedged(t *testing.T) {
	slow := after(time.Second, succeed)
	for name, run := range map[string]func(context.Context, *curfew.Dependency) error{
		"an operation that is not safe to repeat": func(ctx context.Context, d *curfew.Dependency) error { return call(ctx, d, slow) },
		"a call for a repeat above": func(ctx context.Context, d *curfew.Dependency) error {
			ticket, _ := curfew.NewGate(curfew.Admission{}).Admit(ctx, curfew.Request{Repeat: true})
			defer ticket.End(true)
			return callIdempotent(ticket.Context(), d, slow)
		},
		"a call that fills the bulkhead": func(ctx context.Context, d *curfew.Dependency) error {
			p := d.Policy()
			p.MaxConcurrent = 1
			return errors.Join(d.SetPolicy(p), callIdempotent(ctx, d, slow))
		},
		"a call that took the last turn": func(ctx context.Context, d *curfew.Dependency) error {
			p := d.Policy()
			p.RateLimit = &curfew.RateLimit{PerSecond: 0.1}
			return errors.Join(d.SetPolicy(p), callIdempotent(ctx, d, slow))
		},
	} {
		bubble(t, name, func(t *testing.T) {
			d := curfew.NewDependency("d", hedgingAfter(ms))
			wantEqual(t, "error", run(t.Context(), d), nil)
			wantEqual(t, "attempts", d.Stats().Attempts, 1)
		})
	}
}

// Case C6.
func TestAPanicInAHedgeReachesTheCaller(t *testing.T) {
	panics := func(context.Context) (int, error) { panic(errBoom) }
	exits := func(context.Context) (int, error) { runtime.Goexit(); return 0, nil }
	for name, c := range map[string]struct {
		fns      []fn
		panic    any
		returned bool
	}{
		"in the first":          {fns: []fn{panics}, panic: errBoom},
		"in the copy":           {fns: []fn{hang, panics}, panic: errBoom},
		"Goexit":                {fns: []fn{hang, exits}},
		"after another has won": {fns: []fn{deaf(time.Second, panics), succeed}, returned: true},
	} {
		bubble(t, name, func(t *testing.T) {
			d, returned := curfew.NewDependency("d", hedgingAfter(ms)), false
			recovered := make(chan any)
			go func() {
				defer func() { recovered <- recover() }()
				returned = callIdempotent(t.Context(), d, inTurn(c.fns...)) == nil
			}()
			wantEqual(t, "panic", <-recovered, c.panic)
			wantEqual(t, "returned", returned, c.returned)
			time.Sleep(time.Minute)
			wantEqual(t, "in flight", d.Stats().InFlight, 0)
			wantEqual(t, "calls", d.Stats().Calls, 1)
		})
	}
}

// Case C33.
func TestHedgesKeepToTheirBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := curfew.NewDependency("d", curfew.Policy{Hedge: &curfew.Hedge{Delay: 10 * ms, Budget: curfew.Budget{Ratio: 0.1}}})
		for range 1000 {
			wantEqual(t, "error", callIdempotent(t.Context(), d, after(100*ms, succeed)), nil)
		}
		if hedges := d.Stats().Hedges; hedges < 100 || hedges > 110 {
			t.Errorf("%d hedges, want 100 and up to 10 more", hedges)
		}
		wantBreaker(t, d, curfew.BreakerClosed)
	})
}

func TestTheDelayIsLearnedAndPausedUnderCongestion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := curfew.NewDependency("d", curfew.Policy{Hedge: &curfew.Hedge{}})
		calls := func(n int, took time.Duration) {
			var wg sync.WaitGroup
			for range n {
				wg.Go(func() { _ = callIdempotent(t.Context(), d, after(took, succeed)) })
			}
			wg.Wait()
		}
		wantEqual(t, "the delay at first", d.Stats().HedgeDelay, 0)
		calls(200, 20*ms)
		if delay := d.Stats().HedgeDelay; delay <= 20*ms || delay > 22*ms {
			t.Errorf("the delay is %v, want just over 20ms", delay)
		}
		calls(50, 200*ms)
		before := d.Stats().Hedges
		calls(50, time.Second)
		wantEqual(t, "hedges while congested", d.Stats().Hedges, before)
		calls(600, 20*ms)
		wantEqual(t, "error", callIdempotent(within(t, 25*ms), d, inTurn(hang, succeed)), nil)
	})
}
