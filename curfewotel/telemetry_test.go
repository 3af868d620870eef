package curfewotel_test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
	"github.com/curfew-go/curfew/curfewotel"
	"github.com/curfew-go/curfew/curfewtest"
)

func TestCallsAreCountedByResult(t *testing.T) {
	inBubble(t, func(r *rig) {
		ctx := r.Context()
		d := curfew.NewDependency("a", r.Policy(curfew.Policy{
			Timeout: time.Second, Retry: curfew.Retry{NoPause: true}, Breaker: curfew.Breaker{FailuresInARow: 4},
		}))
		_, _ = curfew.Do(ctx, d, succeed)
		_, _ = curfew.DoIdempotent(ctx, d, fail)
		_, _ = curfew.Do(ctx, d, hang)
		_, _ = curfew.Do(ctx, d, succeed)
		r.want(map[string]float64{
			"calls{dependency=a result=ok}":            1,
			"calls{dependency=a result=failed}":        1,
			"calls{dependency=a result=timeout}":       1,
			"calls{dependency=a result=breaker-open}":  1,
			"calls{dependency=a result=bulkhead-full}": 0,
			"attempts{dependency=a outcome=answered}":  1,
			"attempts{dependency=a outcome=failed}":    3,
			"attempts{dependency=a outcome=unknown}":   1,
			"retries{dependency=a}":                    2,
			"retry.budget{dependency=a}":               8,
			"call.duration.count{dependency=a}":        4,
			"call.duration.sum{dependency=a}":          1,
			"breaker.openings{dependency=a}":           1,
			"breaker.state{dependency=a state=open}":   1,
			"breaker.state{dependency=a state=closed}": 0,
		})
		runtime.KeepAlive(d)
	})
}

func TestDependenciesOfOneNameAreAddedUp(t *testing.T) {
	inBubble(t, func(r *rig) {
		p := r.Policy(curfew.Policy{MaxConcurrent: 1, MaxWait: time.Second})
		one, two := curfew.NewDependency("a", p), curfew.NewDependency("a", p)
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		for _, d := range []*curfew.Dependency{one, one, two} {
			_, _ = curfew.Do(ctx, d, succeed)
		}
		for _, d := range []*curfew.Dependency{one, one, two} {
			go curfew.Do(ctx, d, hang) //nolint:errcheck // It ends with the test.
		}
		synctest.Wait()
		two.ForceOpen()
		r.want(map[string]float64{
			"calls{dependency=a result=ok}":                 3,
			"attempts.in_flight{dependency=a}":              2,
			"calls.waiting{dependency=a}":                   1,
			"breaker.state{dependency=a state=closed}":      1,
			"breaker.state{dependency=a state=forced-open}": 1,
		})
	})
}

func TestDroppedDependencyLeavesTheGaugesAndKeepsItsCounts(t *testing.T) {
	r := newRig(t)
	for range 100 {
		d := curfew.NewDependency("a", r.Policy(curfew.Policy{}))
		d.ForceOpen()
		_, _ = curfew.Do(t.Context(), d, succeed)
	}
	runtime.GC()
	r.want(map[string]float64{"calls{dependency=a result=breaker-open}": 100})
	if _, ok := r.series()["breaker.state{dependency=a state=forced-open}"]; ok {
		t.Error("the breaker of a dropped dependency is still reported")
	}
}

func TestCountersDoNotFallWhenADependencyIsDropped(t *testing.T) {
	r := newRig(t)
	p := r.Policy(curfew.Policy{ObserveOnly: true, RateLimit: &curfew.RateLimit{PerSecond: 0.001}})
	kept, dropped := curfew.NewDependency("a", p), curfew.NewDependency("a", p)
	for _, d := range []*curfew.Dependency{kept, kept, dropped, dropped} {
		_, _ = curfew.Do(t.Context(), d, succeed)
	}
	r.want(map[string]float64{"calls.would_refuse{dependency=a}": 2})
	runtime.KeepAlive(dropped)

	runtime.GC()
	r.want(map[string]float64{"calls.would_refuse{dependency=a}": 2})
	_, _ = curfew.Do(t.Context(), kept, succeed)
	r.want(map[string]float64{"calls.would_refuse{dependency=a}": 3})
	runtime.KeepAlive(kept)
}

func TestHedgesAndReplicas(t *testing.T) {
	inBubble(t, func(r *rig) {
		d := curfew.NewDependency("a", r.Policy(curfew.Policy{Hedge: &curfew.Hedge{Delay: 10 * ms}}))
		if err := d.SetReplicas(curfew.Replicas{Addresses: []string{"one:80", "two:80"}}); err != nil {
			r.Fatal(err)
		}
		var attempts atomic.Int32
		events := spanEvents(func(ctx context.Context) {
			_, _ = curfew.DoIdempotent(ctx, d, func(ctx context.Context) (int, error) {
				if attempts.Add(1) == 1 {
					return hang(ctx)
				}
				return 1, nil
			})
			synctest.Wait() // for the copy that lost
		})
		if want := "attempt{dependency=a attempt=2 duration=0 outcome=answered hedge=true}"; len(events) != 2 || !slices.Contains(events, want) {
			r.Errorf("events = %q, want two with %q", events, want)
		}
		r.want(map[string]float64{"hedges{dependency=a}": 1, "hedge.wins{dependency=a}": 1, "calls{dependency=a result=ok}": 1})

		for range 100 {
			_, _ = curfew.Do(r.Context(), d, func(ctx context.Context) (int, error) {
				if curfew.Replica(ctx) == "two:80" {
					return 0, curfew.NotRun(errBoom)
				}
				time.Sleep(50 * ms)
				return 1, nil
			})
		}
		r.want(map[string]float64{"replicas{dependency=a state=in-use}": 1, "replicas{dependency=a state=left-out}": 1})
		runtime.KeepAlive(d)
	})
}

func TestRequestsAreCountedByResult(t *testing.T) {
	inBubble(t, func(r *rig) {
		admission := curfew.Admission{Timeout: 2 * time.Second, MinTime: 100 * ms, Routes: map[string]curfew.Route{"/one": {MaxConcurrent: 1}}}
		r.network.Serve("shop", curfewhttp.Handler(curfewtest.Inject(nil, curfewtest.Latency(time.Second)), r.Admission("shop", admission)))
		plain := r.network.Transport()
		get(r.Context(), curfewhttp.NewTransport(plain, curfew.Policy{Timeout: 51 * ms, Margin: ms}), "http://shop/any")
		var callers sync.WaitGroup
		for range 3 {
			callers.Go(func() { get(r.Context(), plain, "http://shop/one") })
		}
		synctest.Wait()
		r.want(map[string]float64{"requests.in_flight{server=shop}": 1, "admission.limit{server=shop}": 0})
		callers.Wait()
		synctest.Wait()
		r.want(map[string]float64{
			"requests{result=no-time route= server=shop}":        1,
			"request.time_left.sum{route= server=shop}":          0.05,
			"requests{result=ok route=/one server=shop}":         1,
			"requests{result=overloaded route=/one server=shop}": 2,
			"request.time_left.sum{route=/one server=shop}":      6,
			"request.duration.count{route=/one server=shop}":     1,
			"request.duration.sum{route=/one server=shop}":       1,
		})
	})
}

func TestAdaptiveLimitIsReported(t *testing.T) {
	inBubble(t, func(r *rig) {
		slow := curfewtest.Inject(nil, curfewtest.Workers(2), curfewtest.Latency(50*ms))
		server := curfewhttp.NewServer(slow, r.Admission("shop", curfew.Admission{Timeout: time.Second}))
		r.network.Serve("shop", server)
		plain := r.network.Transport()
		var callers sync.WaitGroup
		defer callers.Wait()
		for i := range 400 {
			callers.Go(func() { get(r.Context(), plain, "http://shop/") })
			if i < 50 {
				time.Sleep(60 * ms)
			}
			time.Sleep(8 * ms)
		}
		synctest.Wait()
		stats := server.Stats()
		if stats.Limit == 0 {
			r.Fatalf("no limit under overload: %+v", stats)
		}
		r.want(map[string]float64{"admission.limit{server=shop}": float64(stats.Limit), "requests.waiting{server=shop}": float64(stats.Waiting)})
	})
}

func TestObserveOnlyIsCounted(t *testing.T) {
	inBubble(t, func(r *rig) {
		d := curfew.NewDependency("a", r.Policy(curfew.Policy{ObserveOnly: true, Breaker: curfew.Breaker{FailuresInARow: 1}}))
		_, _ = curfew.Do(r.Context(), d, fail)
		_, _ = curfew.Do(r.Context(), d, fail)
		gate := curfew.NewGate(r.Admission("shop", curfew.Admission{ObserveOnly: true, MinTime: time.Second}))
		ticket, err := gate.Admit(r.Context(), curfew.Request{Timeout: ms, HasTimeout: true})
		if err != nil {
			r.Fatal(err)
		}
		ticket.End(true)
		r.want(map[string]float64{"calls.would_refuse{dependency=a}": 1, "requests.would_refuse{server=shop}": 1})
		runtime.KeepAlive([]any{d, gate})
	})
}

func TestSpanTellsTheStoryOfACall(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.network.Serve("stock", curfewtest.Inject(nil, curfewtest.Hang()))
		policy := r.Policy(curfew.Policy{FirstByteTimeout: time.Second, Retry: curfew.Retry{Attempts: 2}})
		client := &http.Client{Transport: curfewhttp.NewTransport(r.network.Transport(), policy)}
		page := curfew.NewDegradation("page", r.Degradation(curfew.DegradationOptions{}))
		gate := curfew.NewGate(r.Admission("shop", curfew.Admission{}))

		events := spanEvents(func(ctx context.Context) {
			_, _ = curfew.Fallback(ctx, page, func(ctx context.Context) (*http.Response, error) {
				req, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://stock/", nil)
				return client.Do(req)
			}, func(context.Context, error) (*http.Response, error) { return nil, nil })
			_, _ = gate.Admit(ctx, curfew.Request{HasTimeout: true})
		})
		const why = ` reason=timeout may_have_run=true phase=first-byte option=Policy.FirstByteTimeout}`
		want := regexp.MustCompile(`^attempt{dependency=stock attempt=1 duration=1 outcome=unknown hedge=false` + why + `
attempt{dependency=stock attempt=2 duration=1 outcome=unknown hedge=false` + why + `
call.failed{dependency=stock attempt=2 duration=[\d.]+` + why + `
degraded{degradation=page reason=timeout}
request.refused{time_left=0 reason=no-time may_have_run=false option=the caller's deadline}$`)
		if got := strings.Join(events, "\n"); !want.MatchString(got) {
			r.Errorf("events:\n%s\nwant:\n%s", got, want)
		}
		r.want(map[string]float64{"degraded_answers{degradation=page reason=timeout}": 1})
	})
}

// Case C18.
func TestNothingExportedHoldsASecret(t *testing.T) {
	inBubble(t, func(r *rig) {
		const url = "http://user:hunter2@stock/items?token=abc"
		r.network.Serve("stock", curfewhttp.Handler(curfewtest.Inject(nil, curfewtest.Fail(500)), r.Admission("stock", curfew.Admission{})))
		byHost := curfewhttp.NewTransport(r.network.Transport(), r.Policy(curfew.Policy{}))
		byURL := curfewhttp.NewTransport(r.network.Transport(), r.Policy(curfew.Policy{}))
		byURL.Key = func(req *http.Request) string { return req.URL.String() }
		database := curfew.NewDependency("user:hunter2@tcp(db)/shop?token=abc", r.Policy(curfew.Policy{}))

		events := spanEvents(func(ctx context.Context) {
			get(ctx, byHost, url)
			get(ctx, byURL, url)
			_, _ = curfew.Do(ctx, database, func(context.Context) (int, error) { return 0, fmt.Errorf("no row for hunter2: %w", errBoom) })
		})
		if all := fmt.Sprint(events, r.series()); strings.Contains(all, "hunter2") || strings.Contains(all, "abc") || len(events) != 10 {
			r.Errorf("%d events, in: %s", len(events), all)
		}
		r.want(map[string]float64{
			"attempts{dependency=stock outcome=failed}":              3,
			"attempts{dependency=http://stock/items outcome=failed}": 3,
			"attempts{dependency=tcp(db)/shop outcome=failed}":       1,
		})
	})
}

func TestSeriesAreBounded(t *testing.T) {
	r := newRig(t)
	policy, gate := r.Policy(curfew.Policy{}), curfew.NewGate(r.Admission("shop", curfew.Admission{}))
	var workers sync.WaitGroup
	for worker := range 4 {
		workers.Go(func() {
			for i := range 500 {
				name := fmt.Sprint(worker, "-", i, "\xff", strings.Repeat("é", 200))
				_, _ = curfew.Do(t.Context(), curfew.NewDependency(name, policy), succeed)
				_, _ = gate.Admit(t.Context(), curfew.Request{Route: name, HasTimeout: true})
			}
		})
	}
	r.series() // a collection in the midst, for the race detector
	workers.Wait()

	r.want(map[string]float64{
		"calls{dependency=(other) result=ok}":                1800,
		"requests{result=no-time route=(other) server=shop}": 1800,
	})
	for name := range r.series() {
		if !utf8.ValidString(name) || len(name) > 200 || strings.Contains(name, "otel.metric.overflow") {
			t.Fatalf("exported %q", name)
		}
	}
}

func TestEarlierHooksStillRun(t *testing.T) {
	r := newRig(t)
	var heard []string
	onEvent := func(_ context.Context, e curfew.Event) { heard = append(heard, e.Kind.String()) }
	onDegraded := func(_ context.Context, name string, _ error) { heard = append(heard, name) }

	_, _ = curfew.Do(t.Context(), curfew.NewDependency("a", r.Policy(curfew.Policy{OnEvent: onEvent})), succeed)
	_, _ = curfew.NewGate(r.Admission("shop", curfew.Admission{OnEvent: onEvent})).Admit(t.Context(), curfew.Request{HasTimeout: true})
	page := curfew.NewDegradation("page", r.Degradation(curfew.DegradationOptions{OnDegraded: onDegraded}))
	_, _ = curfew.Fallback(t.Context(), page, fail, func(context.Context, error) (int, error) { return 0, nil })
	if want := []string{"attempt", "call", "request", "page"}; !slices.Equal(heard, want) {
		t.Errorf("heard %q, want %q", heard, want)
	}
}

func TestCloseEndsTheCollection(t *testing.T) {
	r := newRig(t)
	_, _ = curfew.Do(t.Context(), curfew.NewDependency("a", r.Policy(curfew.Policy{})), succeed)
	if err := r.Close(); err != nil {
		t.Fatal(err)
	}
	if _, ok := r.series()["calls{dependency=a result=ok}"]; ok {
		t.Error("calls are still collected")
	}
}

func TestOptionsNameAWrongField(t *testing.T) {
	if err := (curfewotel.Options{MaxNames: -1}).Validate(); !strings.Contains(fmt.Sprint(err), "Options.MaxNames is -1") {
		t.Errorf("Validate = %v", err)
	}
}

func TestReferenceListsExactlyTheMetricsThatAreExported(t *testing.T) {
	r := newRig(t)
	d, gate := curfew.NewDependency("a", r.Policy(curfew.Policy{})), curfew.NewGate(r.Admission("shop", curfew.Admission{}))
	_ = d.SetReplicas(curfew.Replicas{Addresses: []string{"one:80", "two:80"}})
	_, _ = curfew.Do(t.Context(), d, succeed)
	ticket, _ := gate.Admit(t.Context(), curfew.Request{})
	ticket.End(true)
	r.Degradation(curfew.DegradationOptions{}).OnDegraded(t.Context(), "page", errBoom)
	exported := make(map[string]bool)
	for _, m := range r.metrics() {
		exported[m.Name] = true
	}
	runtime.KeepAlive([]any{d, gate})

	page, err := os.ReadFile("../docs/metrics.md")
	if err != nil {
		t.Fatal(err)
	}
	listed := make(map[string]bool)
	for _, row := range regexp.MustCompile("(?m)^\\| `(curfew[a-z_.]+)` \\| (?:counter|gauge|histogram) ").FindAllSubmatch(page, -1) {
		listed[string(row[1])] = true
	}
	if !maps.Equal(listed, exported) {
		t.Errorf("listed: %q\nexported: %q", slices.Sorted(maps.Keys(listed)), slices.Sorted(maps.Keys(exported)))
	}
}
