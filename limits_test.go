package curfew_test

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curfew-go/curfew"
)

// Case C6.
func TestAPanicFreesItsSlotAndReachesTheCaller(t *testing.T) {
	d := curfew.NewDependency("d", curfew.Policy{MaxConcurrent: 1})
	func() {
		defer func() { wantEqual(t, "panic", recover(), any(errBoom)) }()
		_ = call(t.Context(), d, func(context.Context) (int, error) { panic(errBoom) })
	}()
	var wg sync.WaitGroup
	wg.Go(func() {
		_ = call(t.Context(), d, func(context.Context) (int, error) { runtime.Goexit(); return 0, nil })
	})
	wg.Wait()
	wantEqual(t, "next call", call(t.Context(), d, succeed), nil)
}

// Case C28.
func TestAFullBulkheadRefusesSoonAndLeavesTheBreakerClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, start := curfew.NewDependency("d", curfew.Policy{MaxConcurrent: 2}), time.Now()
		defer occupy(t, d, 2)()
		for range 98 {
			wantEqual(t, "limit", wantReason(t, callIdempotent(t.Context(), d, succeed), curfew.ReasonBulkheadFull).Limit, "2")
		}
		wantEqual(t, "total wait", time.Since(start), 50*ms)
		wantBreaker(t, d, curfew.BreakerClosed)
	})
}

func TestWaitersGetSlotsInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var wg sync.WaitGroup
		d, start := curfew.NewDependency("d", curfew.Policy{MaxConcurrent: 1, MaxWait: 350 * ms}), time.Now()
		for i := range 5 {
			wg.Go(func() {
				if err := call(t.Context(), d, after(100*ms, succeed)); i < 4 {
					wantEqual(t, "end of a served call", time.Since(start), time.Duration(i+1)*100*ms)
				} else {
					wantReason(t, err, curfew.ReasonBulkheadFull)
				}
			})
			synctest.Wait()
		}
		wantEqual(t, "waiting", d.Stats().Waiting, 4)
		wg.Wait()
	})
}

func TestTheRateLimitSpacesAttemptsOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, start := curfew.NewDependency("d", curfew.Policy{RateLimit: &curfew.RateLimit{PerSecond: 10, Burst: 3}}), time.Now()
		for range 13 {
			wantEqual(t, "error", call(t.Context(), d, succeed), nil)
		}
		wantEqual(t, "duration", time.Since(start), time.Second)
		wantEqual(t, "retry after", wantReason(t, call(within(t, 50*ms), d, succeed), curfew.ReasonRateLimited).RetryAfter, 100*ms)
		wantReason(t, call(leavingAfter(t, 50*ms), d, succeed), curfew.ReasonCanceled)
		_ = call(t.Context(), d, succeed)
		wantEqual(t, "the turn that was given back", time.Since(start), 1100*ms)
	})
}

// Case C57.
func TestANewPolicyKeepsTheState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		policy := curfew.Policy{MaxConcurrent: 10, Breaker: curfew.Breaker{FailuresInARow: 20}}
		d := curfew.NewDependency("d", policy)
		defer occupy(t, d, 8)()
		trip(t, d)
		policy.Timeout = time.Second
		wantEqual(t, "SetPolicy", d.SetPolicy(policy), nil)
		wantBreaker(t, d, curfew.BreakerOpen)
		wantEqual(t, "timeout", d.Policy().Timeout, time.Second)

		d.ResetBreaker()
		defer occupy(t, d, 2)()
		wantReason(t, call(t.Context(), d, succeed), curfew.ReasonBulkheadFull)
		wantEqual(t, "in flight", d.Stats().InFlight, 10)
	})
}

func TestObserveOnlyCountsAndRefusesNothing(t *testing.T) {
	for name, policy := range map[string]curfew.Policy{
		"breaker":    {Breaker: curfew.Breaker{FailuresInARow: 1}},
		"bulkhead":   {MaxConcurrent: 1},
		"rate limit": {RateLimit: &curfew.RateLimit{PerSecond: 0.01}},
	} {
		bubble(t, name, func(t *testing.T) {
			policy.ObserveOnly = true
			d, start := curfew.NewDependency("d", policy), time.Now()
			defer occupy(t, d, 1)()
			_ = call(t.Context(), d, fail)
			before := d.Stats().WouldRefuse
			for range 5 {
				wantReason(t, call(t.Context(), d, fail), curfew.ReasonFailed)
			}
			wantEqual(t, "would refuse", d.Stats().WouldRefuse-before, 5)
			wantEqual(t, "wait", time.Since(start), 0)
		})
	}
}
