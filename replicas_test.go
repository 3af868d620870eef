package curfew_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curfew-go/curfew"
)

// A fleet runs the function of the chosen replica, or succeeds in 10 ms.
type fleet struct {
	mu    sync.Mutex
	fns   map[string]fn
	calls map[string]int
}

func newFleet(t *testing.T, p curfew.Policy, addresses string, fns map[string]fn) (*curfew.Dependency, *fleet) {
	d := curfew.NewDependency("d", p)
	wantEqual(t, "SetReplicas", d.SetReplicas(curfew.Replicas{Addresses: strings.Fields(addresses)}), nil)
	return d, &fleet{fns: fns, calls: map[string]int{}}
}

func (f *fleet) serve(ctx context.Context) (int, error) {
	f.mu.Lock()
	f.calls[curfew.Replica(ctx)]++
	serve := f.fns[curfew.Replica(ctx)]
	f.mu.Unlock()
	if serve == nil {
		serve = after(10*ms, succeed)
	}
	return serve(ctx)
}

// offer makes n calls that are not safe to repeat, gap apart, and counts the failures.
func (f *fleet) offer(ctx context.Context, d *curfew.Dependency, n int, gap time.Duration) int32 {
	var wg sync.WaitGroup
	var failures atomic.Int32
	for range n {
		wg.Go(func() {
			if call(ctx, d, f.serve) != nil {
				failures.Add(1)
			}
		})
		time.Sleep(gap)
	}
	wg.Wait()
	return failures.Load()
}

func unreachable(context.Context) (int, error) { return 0, curfew.NotRun(errBoom) }

func TestABadReplicaIsAvoidedAndComesBack(t *testing.T) {
	for name, c := range map[string]struct {
		bad      fn
		failures int32
	}{
		"unreachable": {unreachable, 0},
		"failing":     {fail, 15},
		"slow":        {after(300*ms, succeed), 0},
		"hung":        {hang, 15},
	} {
		for rate, gap := range map[string]time.Duration{"busy": ms / 2, "quiet": 20 * ms} {
			bubble(t, name+", "+rate, func(t *testing.T) {
				d, f := newFleet(t, curfew.Policy{}, "a b c d e", map[string]fn{"c": c.bad})
				if failures := f.offer(t.Context(), d, 2000, gap); failures > c.failures || f.calls["c"] > 30 {
					t.Errorf("%d of 2,000 calls failed; they went to %v", failures, f.calls)
				}
				f.fns = nil
				f.offer(t.Context(), d, 2000, max(gap, 5*ms))
				clear(f.calls)
				f.offer(t.Context(), d, 1000, gap)
				for _, r := range d.Stats().Replicas {
					if f.calls[r.Address] < 120 || r.LeftOut || r.InFlight > 0 {
						t.Errorf("once all are well, calls go to %v; %+v", f.calls, r)
					}
				}
			})
		}
	}
}

func TestAConnectFailureMovesOnAtOnceAndForFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, f := newFleet(t, curfew.Policy{}, "a b", map[string]fn{"a": after(ms, unreachable)})
		start := time.Now()
		wantEqual(t, "failures", f.offer(t.Context(), d, 500, 0), 0)
		wantEqual(t, "time", time.Since(start), 11*ms)
		wantEqual(t, "tokens", d.Stats().RetryTokens, 10)
	})
}

func TestFurtherAttemptsGoToOtherReplicas(t *testing.T) {
	for name, f := range map[string]fn{"retries": fail, "hedges": hang} {
		bubble(t, name, func(t *testing.T) {
			d, fleet := newFleet(t, hedgingAfter(ms), "a b c", map[string]fn{"a": f, "b": f, "c": f})
			_ = callIdempotent(t.Context(), d, fleet.serve)
			wantEqual(t, "calls", [...]int{fleet.calls["a"], fleet.calls["b"], fleet.calls["c"]}, [...]int{1, 1, 1})
		})
	}
}

func TestNotAllReplicasAreLeftOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, f := newFleet(t, curfew.Policy{}, "a b", map[string]fn{"a": unreachable, "b": unreachable})
		wantEqual(t, "failures", f.offer(t.Context(), d, 1, 0), 1)
		f.fns = nil
		wantEqual(t, "failures afterwards", f.offer(t.Context(), d, 10, 0), 0)
	})
}

func TestImpatientCallersLeaveNoReplicaOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, f := newFleet(t, curfew.Policy{}, "a b c d", nil)
		f.offer(t.Context(), d, 20, ms)
		for range 100 {
			_ = call(within(t, ms), d, f.serve)
		}
		for _, r := range d.Stats().Replicas {
			wantEqual(t, r.Address+" is left out", r.LeftOut, false)
		}
	})
}

func TestAddressesAreLookedUpWhileCallsRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answers := make(chan []string)
		d := curfew.NewDependency("d", curfew.Policy{})
		wantEqual(t, "SetReplicas", d.SetReplicas(curfew.Replicas{Lookup: func(context.Context) ([]string, error) { return <-answers, nil }}), nil)
		chosen := func() (string, error) {
			return curfew.Do(within(t, time.Second), d, func(ctx context.Context) (string, error) { return curfew.Replica(ctx), nil })
		}
		answer := func(addresses ...string) {
			answers <- addresses
			synctest.Wait()
		}
		wantChosen := func(want string) {
			t.Helper()
			if got, err := chosen(); got != want || err != nil {
				t.Fatalf("chose %q, %v; want %q", got, err, want)
			}
		}

		_, err := chosen()
		wantEqual(t, "phase", wantReason(t, err, curfew.ReasonTimeout).Phase, curfew.PhaseConnect)
		answer()
		_, err = chosen()
		wantEqual(t, "may have run", wantReason(t, err, curfew.ReasonFailed).MayHaveRun, false)
		time.Sleep(time.Second)
		go answer("a")
		wantChosen("a")

		time.Sleep(10 * time.Second)
		wantChosen("a") // without waiting for the lookup that it starts
		answer()
		wantChosen("a")
		time.Sleep(time.Second)
		wantChosen("a")
		answer("b")
		wantChosen("b")

		wantEqual(t, "SetReplicas", d.SetReplicas(curfew.Replicas{}), nil)
		wantChosen("")
	})
}

func TestReplicasFromDNS(t *testing.T) {
	d := curfew.NewDependency("d", curfew.Policy{})
	err := d.SetReplicas(curfew.Replicas{DNS: "localhost:81"})
	got, callErr := curfew.Do(t.Context(), d, func(ctx context.Context) (string, error) { return curfew.Replica(ctx), nil })
	if err = errors.Join(err, callErr); err != nil || got != "127.0.0.1:81" && got != "[::1]:81" {
		t.Errorf("chose %q, %v", got, err)
	}
}

func TestWrongReplicasAreNamed(t *testing.T) {
	for field, r := range map[string]curfew.Replicas{
		"Addresses[1]": {Addresses: []string{"a", ""}},
		"DNS":          {DNS: "no-port"},
		"Lookup":       {DNS: "a:1", Lookup: func(context.Context) ([]string, error) { return nil, nil }},
		"Refresh":      {Refresh: -1},
	} {
		if err := r.Validate(); err == nil || !strings.Contains(err.Error(), "Replicas."+field+" is") {
			t.Errorf("%s: %v", field, err)
		}
	}
}
