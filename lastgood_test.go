package curfew_test

import (
	"context"
	"database/sql"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curfew-go/curfew"
)

// A priceList is a LastGood whose source a test can change.
type priceList struct {
	*curfew.LastGood[string, int]
	t      *testing.T
	source atomic.Pointer[fn]
}

func newPriceList(t *testing.T, o curfew.LastGoodOptions, f fn) *priceList {
	p := &priceList{t: t}
	p.use(f)
	p.LastGood = curfew.NewLastGood("prices", o, func(ctx context.Context, _ string) (int, error) { return (*p.source.Load())(ctx) })
	return p
}

func (p *priceList) use(f fn) { p.source.Store(&f) }

func (p *priceList) want(ctx context.Context, key string, want curfew.Answer[int], wantErr error) {
	p.t.Helper()
	got, err := p.Get(ctx, key)
	wantEqual(p.t, "answer", got, want)
	wantEqual(p.t, "error", err, wantErr)
}

var (
	loadedOne = curfew.Answer[int]{Value: 1}
	noAnswer  = curfew.Answer[int]{}
)

func TestLastGoodGivesAnOldValueWithItsAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPriceList(t, curfew.LastGoodOptions{FreshFor: time.Second}, succeed)
		p.want(t.Context(), "tea", loadedOne, nil)
		p.use(fail)
		time.Sleep(ms)
		p.want(t.Context(), "tea", curfew.Answer[int]{Value: 1, Age: ms}, nil)
		time.Sleep(time.Hour - ms)
		p.want(t.Context(), "tea", curfew.Answer[int]{Value: 1, Age: time.Hour, Degraded: true, Cause: errBoom}, nil)
		p.want(t.Context(), "milk", noAnswer, errBoom)
		time.Sleep(ms)
		p.want(t.Context(), "tea", noAnswer, errBoom)
		wantEqual(t, "stats", p.Stats(), curfew.LastGoodStats{
			Name: "prices", Full: 2, Degraded: 1, Failed: 2, Loads: 4,
		})
	})
}

func TestLastGoodKeepsBackTimeOnlyIfItHasAValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPriceList(t, curfew.LastGoodOptions{}, after(95*ms, succeed))
		p.want(within(t, 100*ms), "tea", loadedOne, nil)
		got, err := p.Get(within(t, 100*ms), "tea")
		wantEqual(t, "error", err, nil)
		wantEqual(t, "age", got.Age, 90*ms)
		wantReason(t, got.Cause, curfew.ReasonTimeout)
	})
}

// Case C36.
func TestSharedLoadOutlivesItsFirstCaller(t *testing.T) {
	for name, c := range map[string]struct {
		first, others func(*testing.T) context.Context
		loads         uint64
	}{
		"who cancels":      {func(t *testing.T) context.Context { return leavingAfter(t, 20*ms) }, (*testing.T).Context, 1},
		"who times out":    {func(t *testing.T) context.Context { return within(t, 45*ms) }, func(t *testing.T) context.Context { return within(t, 45*ms) }, 1},
		"who is in a rush": {func(t *testing.T) context.Context { return within(t, 20*ms) }, (*testing.T).Context, 2},
	} {
		bubble(t, name, func(t *testing.T) {
			p := newPriceList(t, curfew.LastGoodOptions{}, after(50*ms, succeed))
			var wg sync.WaitGroup
			wg.Go(func() {
				_, err := p.Get(c.first(t), "tea")
				wantEqual(t, "first caller failed", err != nil, true)
			})
			time.Sleep(10 * ms)
			for range 9 {
				wg.Go(func() { p.want(c.others(t), "tea", loadedOne, nil) })
			}
			wg.Wait()
			wantEqual(t, "loads", p.Stats().Loads, c.loads)
		})
	}
}

func TestRetriesOfALoadFitItsCallersTime(t *testing.T) {
	for range 20 { // pauses are random
		synctest.Test(t, func(t *testing.T) {
			d, runs := curfew.NewDependency("prices", curfew.Policy{}), 0
			p := newPriceList(t, curfew.LastGoodOptions{}, func(ctx context.Context) (int, error) {
				return curfew.DoIdempotent(ctx, d, func(ctx context.Context) (int, error) {
					if runs++; runs < 3 {
						return fail(ctx)
					}
					return succeed(ctx)
				})
			})
			p.want(within(t, 100*ms), "tea", loadedOne, nil)
		})
	}
}

func TestSharedLoadEnds(t *testing.T) {
	bubble(t, "with its last caller, and opens the breaker if it hangs", func(t *testing.T) {
		d := curfew.NewDependency("prices", curfew.Policy{})
		p := newPriceList(t, curfew.LastGoodOptions{}, callingUnder(d, succeed))
		p.want(t.Context(), "tea", loadedOne, nil)
		p.use(callingUnder(d, hang))
		for range 30 {
			_, _ = p.Get(within(t, 200*ms), "tea")
			synctest.Wait()
			wantEqual(t, "in flight", d.Stats().InFlight, 0)
		}
		wantBreaker(t, d, curfew.BreakerOpen)
	})
	bubble(t, "at its timeout, even if it ignores its context", func(t *testing.T) {
		p := newPriceList(t, curfew.LastGoodOptions{}, func(context.Context) (int, error) { time.Sleep(time.Minute); return 1, nil })
		start := time.Now()
		_, err := p.Get(t.Context(), "tea")
		wantEqual(t, "option", wantReason(t, err, curfew.ReasonTimeout).Option, "LastGoodOptions.Timeout")
		wantEqual(t, "time", time.Since(start), 15*time.Second)
		time.Sleep(time.Minute)
	})
	bubble(t, "in a panic for each caller", func(t *testing.T) {
		p := newPriceList(t, curfew.LastGoodOptions{}, after(ms, func(context.Context) (int, error) { panic(errBoom) }))
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() {
				defer func() { wantEqual[any](t, "panic", recover(), errBoom) }()
				_, _ = p.Get(t.Context(), "tea")
			})
		}
		wg.Wait()
		p.use(succeed)
		p.want(t.Context(), "tea", loadedOne, nil)
	})
}

func TestSteadyTrafficDoesNotKeepAHungLoadAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPriceList(t, curfew.LastGoodOptions{}, hang)
		var wg sync.WaitGroup
		for range 10 {
			wg.Go(func() { _, _ = p.Get(within(t, 100*ms), "tea") })
			time.Sleep(10 * ms)
			p.use(succeed)
		}
		p.want(within(t, 100*ms), "tea", loadedOne, nil)
		wg.Wait()
		wantEqual(t, "loads", p.Stats().Loads, 2)
	})
}

func TestLastGoodNeverBringsBackWhatWasReplaced(t *testing.T) {
	bubble(t, "by not found", func(t *testing.T) {
		p := newPriceList(t, curfew.LastGoodOptions{}, succeed)
		p.want(t.Context(), "tea", loadedOne, nil)
		p.use(notFound)
		p.want(t.Context(), "tea", noAnswer, sql.ErrNoRows)
		p.use(fail)
		p.want(t.Context(), "tea", noAnswer, errBoom)
	})
	bubble(t, "by Forget during a load", func(t *testing.T) {
		p := newPriceList(t, curfew.LastGoodOptions{}, after(2*ms, succeed))
		time.AfterFunc(ms, func() { p.Forget("tea") })
		p.want(t.Context(), "tea", loadedOne, nil)
		p.use(fail)
		p.want(t.Context(), "tea", noAnswer, errBoom)
	})
	bubble(t, "by a later load that ended first", func(t *testing.T) {
		p := newPriceList(t, curfew.LastGoodOptions{}, after(150*ms, succeed))
		for range 2 {
			go p.Get(within(t, 100*ms), "tea") //nolint:errcheck // They only keep the load alive.
			time.Sleep(60 * ms)
		}
		p.use(func(context.Context) (int, error) { return 2, nil })
		p.want(within(t, 100*ms), "tea", curfew.Answer[int]{Value: 2}, nil)
		time.Sleep(time.Second)
		p.use(fail)
		p.want(t.Context(), "tea", curfew.Answer[int]{Value: 2, Degraded: true, Cause: errBoom, Age: time.Second}, nil)
	})
}

// Case C37, for a value: the load cannot learn of a user except from its key.
func TestLoadSeesNothingOfItsCaller(t *testing.T) {
	type userKey struct{}
	p := newPriceList(t, curfew.LastGoodOptions{}, func(ctx context.Context) (int, error) {
		wantEqual(t, "user", ctx.Value(userKey{}), nil)
		wantEqual(t, "priority", curfew.PriorityOf(ctx), curfew.PriorityNormal)
		return 1, nil
	})
	p.want(curfew.WithPriority(context.WithValue(t.Context(), userKey{}, "a"), curfew.PriorityLow), "/me", loadedOne, nil)
}

func TestRetriesOfALoadAreNotRepeatedAbove(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runs, inner := 0, curfew.NewDependency("inner", curfew.Policy{})
		p := newPriceList(t, curfew.LastGoodOptions{}, func(ctx context.Context) (int, error) {
			return curfew.DoIdempotent(ctx, inner, counted(&runs, fail))
		})
		_ = callIdempotent(t.Context(), curfew.NewDependency("outer", curfew.Policy{}), func(ctx context.Context) (int, error) {
			_, err := p.Get(ctx, "tea")
			return 0, err
		})
		wantEqual(t, "runs", runs, 3)
	})
}

func TestLastGoodIsBounded(t *testing.T) {
	p := newPriceList(t, curfew.LastGoodOptions{MaxEntries: 2}, succeed)
	for _, key := range []string{"tea", "milk", "tea", "jam"} {
		p.want(t.Context(), key, loadedOne, nil)
	}
	p.use(fail)
	p.want(t.Context(), "milk", noAnswer, errBoom)
	wantEqual(t, "entries", p.Stats().Entries, 2)

	byNumber := curfew.NewLastGood("numbers", curfew.LastGoodOptions{}, func(context.Context, float64) (int, error) { return 1, nil })
	if _, err := byNumber.Get(t.Context(), math.NaN()); err == nil || !strings.Contains(err.Error(), "NaN") {
		t.Errorf("Get(NaN) = %v", err)
	}
}

func TestLastGoodOptionsNameAWrongField(t *testing.T) {
	for want, o := range map[string]curfew.LastGoodOptions{
		"LastGoodOptions.FreshFor is 2h0m0s, but must be less than MaxAge": {FreshFor: 2 * time.Hour},
		"LastGoodOptions.MaxEntries is -1":                                 {MaxEntries: -1},
		"DegradationOptions.Reserve is -1ms":                               {Degradation: curfew.DegradationOptions{Reserve: -ms}},
	} {
		if err := o.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Validate = %v, want %q", err, want)
		}
	}
}
