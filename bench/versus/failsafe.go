package main

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/budget"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/failsafehttp"
	"github.com/failsafe-go/failsafe-go/priority"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/internal/lab"
)

type response = *http.Response

func failed(resp response, err error) bool {
	return err != nil || resp.StatusCode >= http.StatusInternalServerError
}

// atDefaults is failsafe-go with no number chosen.
var atDefaults = lab.Protection{
	Name: "failsafe-go, defaults",
	Transport: func(base http.RoundTripper, _ curfew.Policy) http.RoundTripper {
		return failsafehttp.NewRoundTripper(base,
			failsafehttp.NewRetryPolicyBuilder().WithBudget(budget.New()).Build(),
			circuitbreaker.NewBuilder[response]().HandleIf(failed).Build())
	},
	Handler: func(h http.Handler, _ curfew.Admission) http.Handler {
		return failsafehttp.NewHandler(h, adaptivelimiter.NewWithDefaults[response]())
	},
}

// A tuning is a setting of failsafe-go's adaptive limiter.
type tuning struct {
	initial, most uint
	window        time.Duration // between changes of the limit
	queue         float64       // as a multiple of the limit; zero for none
	wait          time.Duration
	prioritized   bool
}

// best is the candidate that meets the most targets.
var best = tuning{initial: 60, most: 60, window: time.Second}

// The limit either starts at the number of workers that the scenarios have, or
// high enough for their healthy traffic.
var candidates = []tuning{
	{initial: 20, most: 25, window: time.Second, queue: 1, wait: 100 * time.Millisecond},
	{initial: 20, most: 25, window: time.Second, queue: 2, wait: time.Second, prioritized: true},
	{initial: 20, most: 50, window: time.Second},
	{initial: 20, most: 2000, window: 100 * time.Millisecond},
	{initial: 20, most: 2000, window: 100 * time.Millisecond, queue: 2, wait: time.Second, prioritized: true},
	best,
	{initial: 25, most: 25, window: time.Second, queue: 10, wait: time.Second, prioritized: true},
	{initial: 250, most: 2000, window: 100 * time.Millisecond},
	{initial: 1000, most: 2000, window: 50 * time.Millisecond},
}

func (t tuning) protection() lab.Protection {
	name := fmt.Sprintf("failsafe-go, limit %d to %d, window %v", t.initial, t.most, t.window)
	if t.queue > 0 {
		name += fmt.Sprintf(", queue %v× for %v", t.queue, t.wait)
	}
	if t.prioritized {
		name += ", priorities"
	}
	return lab.Protection{Name: name, Transport: tunedTransport, Handler: t.handler}
}

// tunedTransport does not repeat refusals or POSTs, and its breaker opens only
// on an outage and probes often.
func tunedTransport(base http.RoundTripper, _ curfew.Policy) http.RoundTripper {
	breaker := circuitbreaker.NewBuilder[response]().HandleIf(failed).
		WithFailureThreshold(30).WithSuccessThreshold(1).WithDelay(200 * time.Millisecond).Build()
	retry := failsafehttp.NewRetryPolicyBuilder().ReturnLastFailure().
		AbortIf(func(resp response, err error) bool { return err != nil || !failed(resp, nil) }).
		WithBudget(budget.NewBuilder().WithMaxRate(0.1).WithMinConcurrency(1).Build()).Build()
	base = failsafehttp.NewRoundTripperWithLevel(base)
	once, repeated := failsafehttp.NewRoundTripper(base, breaker), failsafehttp.NewRoundTripper(base, retry, breaker)
	return roundTripper(func(r *http.Request) (response, error) {
		level := priority.Medium
		if curfew.PriorityOf(r.Context()) == curfew.PriorityCritical {
			level = priority.VeryHigh
		}
		if r = r.WithContext(level.AddTo(r.Context())); r.Method == http.MethodPost {
			return once.RoundTrip(r)
		}
		return repeated.RoundTrip(r)
	})
}

type roundTripper func(*http.Request) (response, error)

func (f roundTripper) RoundTrip(r *http.Request) (response, error) { return f(r) }

// handler gives each of a queue's two routes a limiter of its own.
func (t tuning) handler(h http.Handler, _ curfew.Admission) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", t.limited(h))
	mux.Handle("/side", t.limited(h))
	return mux
}

func (t tuning) limited(h http.Handler) http.Handler {
	limiter := adaptivelimiter.NewBuilder[response]().WithLimits(1, t.most, t.initial).WithRecentWindow(t.window, 30*time.Second, 20)
	if t.queue > 0 {
		limiter.WithQueueing(t.queue, max(t.queue+1, 1.5*t.queue)).WithMaxWaitTime(t.wait)
	}
	if !t.prioritized {
		return failsafehttp.NewHandler(h, limiter.Build())
	}

	prioritizer := adaptivelimiter.NewPrioritizer()
	executor := failsafe.With[response](limiter.BuildPrioritized(prioritizer))
	var due atomic.Int64
	return failsafehttp.NewHandlerWithLevel(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A goroutine that calibrated would outlive the trial.
		if now, next := time.Now(), due.Load(); now.UnixNano() >= next && due.CompareAndSwap(next, now.Add(100*time.Millisecond).UnixNano()) {
			prioritizer.Calibrate()
		}
		failsafehttp.NewHandlerWithExecutor(h, executor.WithContext(r.Context())).ServeHTTP(w, r)
	}), true)
}
