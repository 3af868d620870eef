package idempotency_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/idempotency"
)

// A process is a guard with its own link to a shared store.
type process struct {
	*idempotency.Guard
	link
	log journal
}

func newProcess(store idempotency.Store, o idempotency.Options) *process {
	p := &process{Store: store}
	o.Logger = p.log.logger()
	p.Guard = idempotency.New(&p.link, o)
	return p
}

// withTwo runs f in virtual time with two processes on one store.
func withTwo(t *testing.T, o idempotency.Options, f func(t *testing.T, a, b *process)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		store := &idempotency.MemoryStore{}
		f(t, newProcess(store, o), newProcess(store, o))
	})
}

type outcome struct {
	idempotency.Result
	err  error
	took time.Duration
}

type work = func(context.Context) ([]byte, error)

var k1 = idempotency.Request{Key: "k1"}

func (p *process) do(ctx context.Context, req idempotency.Request, w work) outcome {
	start := time.Now()
	result, err := p.Do(ctx, req, w)
	return outcome{result, err, time.Since(start)}
}

// begin starts w for k1, and returns once it runs.
func (p *process) begin(t *testing.T, w work) func() outcome {
	defer synctest.Wait()
	return later(func() outcome { return p.do(t.Context(), k1, w) })
}

// giving is work that takes d whatever its context says.
func giving(value string, d time.Duration) work {
	return func(context.Context) ([]byte, error) {
		time.Sleep(d)
		return []byte(value), nil
	}
}

func forbidden(t *testing.T) work {
	return func(context.Context) ([]byte, error) {
		t.Error("work ran that must not")
		return nil, nil
	}
}

func (o outcome) want(t *testing.T, value string, replay bool, err error) {
	t.Helper()
	if string(o.Value) != value || o.Replayed != replay || !errors.Is(o.err, err) {
		t.Errorf("Do = %q, replayed %t, %v; want %q, replayed %t, %v", o.Value, o.Replayed, o.err, value, replay, err)
	}
}

func TestResultIsReplayedUntilItExpires(t *testing.T) {
	withTwo(t, idempotency.Options{}, func(t *testing.T, a, b *process) {
		got := a.do(t.Context(), k1, giving("one", 0))
		got.want(t, "one", first, nil)
		clear(got.Value) // which is the caller's own
		time.Sleep(24*time.Hour - 1)
		clear(b.do(t.Context(), k1, forbidden(t)).Value)
		b.do(t.Context(), k1, forbidden(t)).want(t, "one", replayed, nil)
		time.Sleep(time.Nanosecond)
		b.do(t.Context(), k1, giving("two", 0)).want(t, "two", first, nil)
	})
}

func TestKeyIsBoundToItsRequestAndItsCredentials(t *testing.T) {
	withTwo(t, idempotency.Options{}, func(t *testing.T, a, b *process) {
		own := idempotency.Request{Key: "k1", Fingerprint: "pay", Credentials: "token"}
		refusals := func() {
			for req, want := range map[idempotency.Request]error{
				{Key: "k1", Fingerprint: "refund", Credentials: "token"}: idempotency.ErrOtherRequest,
				{Key: "k1", Fingerprint: "pay", Credentials: "other"}:    idempotency.ErrOtherCredentials,
				{Key: "k1", Fingerprint: "refund"}:                       idempotency.ErrOtherCredentials,
				{Key: ""}:                                                idempotency.ErrBadKey,
				{Key: "é"}:                                               idempotency.ErrBadKey,
				{Key: strings.Repeat("k", 256)}:                          idempotency.ErrBadKey,
			} {
				a.do(t.Context(), req, forbidden(t)).want(t, "", first, want)
				b.do(t.Context(), req, forbidden(t)).want(t, "", first, want)
			}
		}
		a.do(t.Context(), own, func(context.Context) ([]byte, error) { refusals(); return []byte("paid"), nil })
		refusals()
		b.do(t.Context(), own, forbidden(t)).want(t, "paid", replayed, nil)
	})
}

func TestNamespaceCallerAndKeyCannotRunTogether(t *testing.T) {
	store := &idempotency.MemoryStore{}
	for _, parts := range [][3]string{{"", "", "abc"}, {"", "a", "bc"}, {"", "ab", "c"}, {"a", "", "bc"}, {"a", "b", "c"}, {"ab", "", "c"}} {
		p := newProcess(store, idempotency.Options{Namespace: parts[0]})
		p.do(t.Context(), idempotency.Request{Caller: parts[1], Key: parts[2]}, giving("own", 0)).want(t, "own", first, nil)
	}
}

func TestWorkThatMayHaveRunIsNotRunAgain(t *testing.T) {
	withTwo(t, idempotency.Options{MaxResultBytes: 10}, func(t *testing.T, a, b *process) {
		errBank := errors.New("the bank hung up")
		a.do(t.Context(), k1, func(context.Context) ([]byte, error) { return []byte("half"), errBank }).want(t, "half", first, errBank)
		b.do(t.Context(), k1, forbidden(t)).want(t, "half", replayed, idempotency.ErrFailed)

		panics := idempotency.Request{Key: "panics"}
		func() {
			defer func() {
				if got := recover(); got != "boom" {
					t.Errorf("recovered %v, want the work's panic", got)
				}
			}()
			a.do(t.Context(), panics, func(context.Context) ([]byte, error) { panic("boom") })
		}()
		b.do(t.Context(), panics, forbidden(t)).want(t, "", replayed, idempotency.ErrFailed)

		large := idempotency.Request{Key: "large"}
		a.do(t.Context(), large, giving("eleven byte", 0)).want(t, "eleven byte", first, nil)
		b.do(t.Context(), large, forbidden(t)).want(t, "", replayed, idempotency.ErrNotKept)
	})
}

func TestNotRunHandsTheKeyToAWaitingDuplicate(t *testing.T) {
	withTwo(t, idempotency.Options{}, func(t *testing.T, a, _ *process) {
		idempotency.NotRun(t.Context()) // outside keyed work
		owner := a.begin(t, func(ctx context.Context) ([]byte, error) {
			idempotency.NotRun(ctx)
			return giving("busy", time.Second)(ctx)
		})
		got := a.do(t.Context(), k1, giving("paid", 0))
		if got.want(t, "paid", first, nil); got.took != time.Second {
			t.Errorf("the duplicate took %v, want 1s", got.took)
		}
		owner().want(t, "busy", first, nil)
	})
}

// Case C39.
func TestWorkHasItsOwnLimit(t *testing.T) {
	for _, c := range []struct{ option, callers, want time.Duration }{
		{0, 50 * time.Millisecond, 15 * time.Second},
		{0, time.Minute, time.Minute},
		{time.Second, 50 * time.Millisecond, time.Second},
		{time.Second, time.Minute, time.Second},
	} {
		withTwo(t, idempotency.Options{Timeout: c.option}, func(t *testing.T, a, b *process) {
			ctx, cancel := context.WithTimeout(curfew.WithPriority(t.Context(), curfew.PriorityLow), c.callers)
			defer cancel()
			time.AfterFunc(10*time.Millisecond, cancel)
			got := a.do(ctx, k1, func(ctx context.Context) ([]byte, error) {
				<-ctx.Done()
				return []byte(curfew.PriorityOf(ctx).String()), ctx.Err()
			})
			if got.want(t, "low", first, context.DeadlineExceeded); got.took != c.want {
				t.Errorf("Timeout %v, caller's %v: the work had %v, want %v", c.option, c.callers, got.took, c.want)
			}
			b.do(t.Context(), k1, forbidden(t)).want(t, "low", replayed, idempotency.ErrFailed)
		})
	}
}

func TestDuplicateWaitsOnlyWhileItCanBeAnswered(t *testing.T) {
	for _, c := range []struct {
		options       idempotency.Options
		callers, want time.Duration
	}{
		{idempotency.Options{}, time.Hour, 10 * time.Second},
		{idempotency.Options{}, time.Second, 900 * time.Millisecond},
		{idempotency.Options{Wait: 2 * time.Second}, time.Hour, 2 * time.Second},
		{idempotency.Options{NoWait: true}, time.Hour, 0},
	} {
		withTwo(t, c.options, func(t *testing.T, a, b *process) {
			owner := a.begin(t, giving("paid", time.Minute))
			for _, p := range []*process{a, b} {
				ctx, cancel := context.WithTimeout(t.Context(), c.callers)
				got := p.do(ctx, k1, forbidden(t))
				cancel()
				if got.want(t, "", first, idempotency.ErrInProgress); got.took != c.want {
					t.Errorf("%+v: waited %v, want %v", c, got.took, c.want)
				}
			}
			owner()
		})
	}
}

// Case C40.
func TestLiveOwnerKeepsItsKey(t *testing.T) {
	withTwo(t, idempotency.Options{Lease: 5 * time.Second, Wait: time.Minute}, func(t *testing.T, a, b *process) {
		owner := a.begin(t, giving("paid", 20*time.Second))
		got := b.do(t.Context(), k1, forbidden(t))
		if got.want(t, "paid", replayed, nil); got.took > 20250*time.Millisecond {
			t.Errorf("the duplicate was answered after %v, want within 250ms of 20s", got.took)
		}
		owner().want(t, "paid", first, nil)
	})
}

// Case C40.
func TestCrashFreesTheKeyWithinTheLease(t *testing.T) {
	for _, crashAt := range []time.Duration{0, time.Second, 7 * time.Second} {
		withTwo(t, idempotency.Options{Lease: 5 * time.Second, Timeout: time.Hour}, func(t *testing.T, a, b *process) {
			owner := a.begin(t, func(ctx context.Context) ([]byte, error) {
				<-ctx.Done()
				return []byte("stale"), context.Cause(ctx)
			})
			time.Sleep(crashAt)
			a.down.Store(true)
			got := b.do(t.Context(), k1, giving("paid", 0))
			if got.want(t, "paid", first, nil); got.took > 5*time.Second || got.took < 3*time.Second {
				t.Errorf("a crash at %v freed the key after %v, want 3s to 5s", crashAt, got.took)
			}

			// It was only cut off. Now it is told to stop, and overwrites nothing.
			a.down.Store(false)
			owner().want(t, "stale", first, idempotency.ErrLeaseLost)
			a.do(t.Context(), k1, forbidden(t)).want(t, "paid", replayed, nil)
			a.log.want(t, "may have run twice")
		})
	}
}

func TestResultIsRecordedWhenTheStoreComesBack(t *testing.T) {
	withTwo(t, idempotency.Options{}, func(t *testing.T, a, b *process) {
		a.do(t.Context(), k1, func(context.Context) ([]byte, error) {
			a.down.Store(true)
			return []byte("paid"), nil
		}).want(t, "paid", first, nil)
		time.Sleep(time.Minute) // well past the lease
		a.do(t.Context(), k1, forbidden(t)).want(t, "", first, idempotency.ErrInProgress)
		a.down.Store(false)
		synctest.Sleep(250 * time.Millisecond)
		b.do(t.Context(), k1, forbidden(t)).want(t, "paid", replayed, nil)
	})
}

func TestResultThatIsNeverRecordedIsLogged(t *testing.T) {
	withTwo(t, idempotency.Options{}, func(t *testing.T, a, _ *process) {
		a.do(t.Context(), k1, func(context.Context) ([]byte, error) { a.down.Store(true); return nil, nil })
		time.Sleep(6 * time.Minute)
		a.log.want(t, "was not recorded")
	})
}

// deaf stores each claim, and never says so.
type deaf struct{ idempotency.Store }

func (d deaf) Claim(ctx context.Context, id string, claim []byte, lease time.Duration) ([]byte, error) {
	_, _ = d.Store.Claim(ctx, id, claim, lease)
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestStoreThatHangsRefusesAndLeavesTheKeyFree(t *testing.T) {
	withTwo(t, idempotency.Options{NoWait: true}, func(t *testing.T, a, b *process) {
		a.Store = deaf{a.Store}
		got := a.do(t.Context(), k1, forbidden(t))
		if got.want(t, "", first, idempotency.ErrUnavailable); got.took != 3*time.Second {
			t.Errorf("refused after %v, want 3s", got.took)
		}
		a.log.want(t, "the idempotency store")
		synctest.Wait()
		b.do(t.Context(), k1, giving("paid", 0)).want(t, "paid", first, nil)
	})
}

// Whatever the timing of callers, of their leaving and of outages shorter than
// half a lease, a key runs once, and each answer is that run's.
func TestNoScheduleRunsAKeyTwice(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		millis := func(most int) time.Duration {
			return time.Duration(rapid.IntRange(0, most).Draw(rt, "ms")) * time.Millisecond
		}
		type call struct {
			process, key       int
			at, patience, work time.Duration
		}
		calls := make([]call, rapid.IntRange(2, 12).Draw(rt, "calls"))
		for i := range calls {
			calls[i] = call{rapid.IntRange(0, 1).Draw(rt, "process"), rapid.IntRange(0, 1).Draw(rt, "key"), millis(3000), millis(3000), millis(3000)}
		}
		outageAt, outage := millis(4000), millis(499)

		var (
			mu      sync.Mutex
			answers [2]map[string]bool // that were made or given, by key
		)
		note := func(key int, value string) {
			mu.Lock()
			defer mu.Unlock()
			if answers[key] == nil {
				answers[key] = map[string]bool{}
			}
			answers[key][value] = true
		}
		withTwo(t, idempotency.Options{Lease: time.Second}, func(t *testing.T, a, b *process) {
			var wg sync.WaitGroup
			wg.Go(func() {
				time.Sleep(outageAt)
				a.down.Store(true)
				time.Sleep(outage * 3 / 4) // the rest is for the pause before the next try
				a.down.Store(false)
			})
			for i, c := range calls {
				wg.Go(func() {
					time.Sleep(c.at)
					ctx, cancel := context.WithTimeout(t.Context(), c.patience)
					defer cancel()
					got := []*process{a, b}[c.process].do(ctx, idempotency.Request{Key: fmt.Sprint(c.key)}, func(ctx context.Context) ([]byte, error) {
						note(c.key, fmt.Sprint(i))
						return giving(fmt.Sprint(i), c.work)(ctx)
					})
					if got.err == nil {
						note(c.key, string(got.Value))
					}
				})
			}
			wg.Wait()
			time.Sleep(time.Second)
		})
		if len(answers[0]) > 1 || len(answers[1]) > 1 {
			rt.Fatalf("runs and answers by key: %v", answers)
		}
	})
}

func TestWrongOptionIsNamed(t *testing.T) {
	store := &idempotency.MemoryStore{}
	guard := func(o idempotency.Options) func() { return func() { idempotency.New(store, o) } }
	handler := func(o idempotency.HandlerOptions) func() {
		return func() { idempotency.New(store, idempotency.Options{}).Handler(nil, o) }
	}
	for field, construct := range map[string]func(){
		"the store":                    func() { idempotency.New(nil, idempotency.Options{}) },
		"Options.Timeout":              guard(idempotency.Options{Timeout: -1}),
		"Options.Lease":                guard(idempotency.Options{Lease: 5}),
		"Options.Retention":            guard(idempotency.Options{Retention: -time.Hour}),
		"Options.Wait":                 guard(idempotency.Options{Wait: time.Second, NoWait: true}),
		"Options.MaxResultBytes":       guard(idempotency.Options{MaxResultBytes: -1}),
		"Options.StoreTimeout":         guard(idempotency.Options{StoreTimeout: -1}),
		"HandlerOptions.Documentation": handler(idempotency.HandlerOptions{Documentation: "/a>; rel=b"}),
		"HandlerOptions.MaxSpoolBytes": handler(idempotency.HandlerOptions{MaxSpoolBytes: -1}),
	} {
		t.Run(field, func(t *testing.T) {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, field) {
					t.Errorf("panic %q, want one that names the field", got)
				}
			}()
			construct()
		})
	}
}
