package curfew_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curfew-go/curfew"
)

// trip opens d's breaker with quick failures.
func trip(t *testing.T, d *curfew.Dependency) {
	t.Helper()
	for range 20 {
		_ = call(t.Context(), d, fail)
	}
	wantBreaker(t, d, curfew.BreakerOpen)
}

func TestAHangOpensTheBreakerHoweverCallersGiveUp(t *testing.T) {
	for name, tc := range map[string]struct {
		policy curfew.Policy
		caller func(*testing.T, time.Duration) context.Context
	}{
		"own timeout":      {curfew.Policy{Timeout: 200 * ms}, func(t *testing.T, _ time.Duration) context.Context { return t.Context() }},
		"their deadlines":  {curfew.Policy{}, within},
		"only by hang-ups": {curfew.Policy{}, leavingAfter},
	} {
		bubble(t, name, func(t *testing.T) {
			d, runs := curfew.NewDependency("d", tc.policy), 0
			_ = call(t.Context(), d, after(20*ms, succeed))
			for range 20 {
				_ = callIdempotent(tc.caller(t, 200*ms), d, counted(&runs, hang))
			}
			wantEqual(t, "runs", runs, 3)
			wantEqual(t, "may have run", wantReason(t, call(tc.caller(t, 200*ms), d, succeed), curfew.ReasonBreakerOpen).MayHaveRun, false)
			time.Sleep(time.Second)
			wantEqual(t, "probe", call(tc.caller(t, 200*ms), d, succeed), nil)
			wantBreaker(t, d, curfew.BreakerClosed)
		})
	}
}

// Case C24.
func TestCancellationsCountAsNeitherSuccessNorFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := curfew.NewDependency("d", curfew.Policy{Breaker: curfew.Breaker{FailuresInARow: 2}})
		_ = call(t.Context(), d, fail)
		for range 100 {
			wantReason(t, call(leavingAfter(t, 10*ms), d, hang), curfew.ReasonCanceled)
		}
		wantBreaker(t, d, curfew.BreakerClosed)
		_ = call(t.Context(), d, fail)
		wantBreaker(t, d, curfew.BreakerOpen)
	})
}

// Case C25.
func TestShortDeadlinesLeaveTheBreakerClosedButAHangOpensIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := curfew.NewDependency("d", curfew.Policy{})
		for range 2 { // before and after anything is known of the latency
			for range 100 {
				wantReason(t, call(within(t, ms), d, after(20*ms, succeed)), curfew.ReasonTimeout)
			}
			wantBreaker(t, d, curfew.BreakerClosed)
			wantEqual(t, "patient call", call(within(t, time.Second), d, after(20*ms, succeed)), nil)
		}
		for range 3 {
			_ = call(within(t, time.Second), d, hang)
		}
		wantBreaker(t, d, curfew.BreakerOpen)
	})
}

func TestAnOpenBreakerPassesCallersMorePatientThanItsEvidence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, slow := curfew.NewDependency("d", curfew.Policy{}), after(500*ms, succeed)
		for range 3 {
			_ = call(within(t, 100*ms), d, slow)
		}
		wantReason(t, call(within(t, 100*ms), d, slow), curfew.ReasonBreakerOpen)
		wantEqual(t, "patient call", call(within(t, time.Second), d, slow), nil)
	})
}

// Case C26.
func TestAnOldCallDoesNotDecideAProbe(t *testing.T) {
	for name, ending := range map[string]fn{"success": succeed, "failure": fail} {
		bubble(t, name, func(t *testing.T) {
			var wg sync.WaitGroup
			d := curfew.NewDependency("d", curfew.Policy{Breaker: curfew.Breaker{FailuresInARow: 20}})
			wg.Go(func() { _ = call(t.Context(), d, after(5*time.Second, ending)) })
			synctest.Wait()
			trip(t, d)
			time.Sleep(4 * time.Second)
			wg.Go(func() { _ = call(t.Context(), d, after(2*time.Second, succeed)) })
			time.Sleep(1500 * ms)
			wantBreaker(t, d, curfew.BreakerHalfOpen)
			wg.Wait()
			wantBreaker(t, d, curfew.BreakerClosed)
		})
	}
}

// Case C27.
func TestTheHookMayUseItsDependency(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			d    *curfew.Dependency
			seen []curfew.BreakerState
		)
		d = curfew.NewDependency("d", curfew.Policy{MaxConcurrent: 1, OnEvent: func(ctx context.Context, e curfew.Event) {
			if e.Kind == curfew.EventBreaker {
				seen = append(seen, d.Stats().Breaker)
				if err := call(ctx, d, succeed); (err == nil) != (e.To == curfew.BreakerClosed) {
					t.Errorf("call while %v: %v", e.To, err)
				}
			}
		}})
		trip(t, d)
		time.Sleep(time.Second)
		_ = call(t.Context(), d, succeed)
		if want := []curfew.BreakerState{curfew.BreakerOpen, curfew.BreakerHalfOpen, curfew.BreakerClosed}; !slices.Equal(seen, want) {
			t.Errorf("states = %v, want %v", seen, want)
		}
	})
}

// Case C30.
func TestTheFailureRateWaitsForEnoughCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := curfew.NewDependency("d", curfew.Policy{Breaker: curfew.Breaker{FailureRate: 0.5, MinCalls: 20, OpenFor: time.Minute}})
		for i := range 20 {
			wantBreaker(t, d, curfew.BreakerClosed)
			_ = call(t.Context(), d, []fn{fail, fail, succeed}[i%3])
		}
		time.Sleep(59 * time.Second)
		wantReason(t, call(t.Context(), d, succeed), curfew.ReasonBreakerOpen)
		time.Sleep(time.Second)
		wantEqual(t, "probe", call(t.Context(), d, succeed), nil)
		_ = call(t.Context(), d, fail)
		wantBreaker(t, d, curfew.BreakerClosed)
	})
}

func TestPartialFailureDoesNotOpenTheBreaker(t *testing.T) {
	for _, share := range []float64{0.3, 0.6, 0.8} {
		synctest.Test(t, func(t *testing.T) {
			var wg sync.WaitGroup
			d, random := curfew.NewDependency("d", curfew.Policy{}), rand.New(rand.NewPCG(1, 2))
			for range 4000 {
				f := after(300*ms, succeed) // failures come back first
				if random.Float64() < share {
					f = fail
				}
				wg.Go(func() { _ = call(t.Context(), d, f) })
				time.Sleep(5 * ms)
			}
			wg.Wait()
			wantEqual(t, "refused", d.Stats().Refused, 0)
		})
	}
}

func TestForcingTheBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := curfew.NewDependency("d", curfew.Policy{})
		d.ForceOpen()
		time.Sleep(time.Hour)
		wantEqual(t, "option", wantReason(t, call(t.Context(), d, succeed), curfew.ReasonBreakerOpen).Option, "Dependency.ForceOpen")
		d.ForceClosed()
		for range 100 {
			wantReason(t, call(t.Context(), d, fail), curfew.ReasonFailed)
		}
		d.ResetBreaker()
		trip(t, d)
		wantEqual(t, "SetPolicy", d.SetPolicy(curfew.Policy{Breaker: curfew.Breaker{Off: true}}), nil)
		wantBreaker(t, d, curfew.BreakerClosed)
	})
}
