package proxy_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewtest"
)

var zeroPolicy curfew.Policy

// carriers are the two headers of which an application must pass on one.
var carriers = []string{"Curfew-Context", "Baggage"}

// relay is an application that works, calls stock with one header of its request,
// and fails if that call does. Like most, it never notices a hang-up.
func (r *rig) relay(carrier string, work time.Duration, calls chan<- answer) *witness {
	w := &witness{next: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		time.Sleep(work)
		a := r.get(stockDoor, carrier, req.Header.Get(carrier))
		if calls != nil {
			calls <- a
		}
		if a.status != http.StatusOK {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})}
	r.serve(app, w)
	return w
}

func TestACallInheritsTheDeadlineAndTheSignals(t *testing.T) {
	for _, carrier := range carriers {
		virtual(t, func(r *rig) {
			r.relay(carrier, 400*time.Millisecond, nil)
			seen, _ := r.watch(stock)
			p := r.start(sidecar(zeroPolicy))
			r.want(r.get(front, "Curfew-Timeout-Ms", "500", "Curfew-Priority", "low", "Curfew-Attempt", "2"), http.StatusOK)
			equal(r, "time left", seen.timeLeft(), 98*time.Millisecond)
			r.wantHeaders(seen.last().Header, "Curfew-Priority", "low", "Curfew-Attempt", "2",
				"Curfew-Context", "", "Baggage", "", "X-Forwarded-For", "")
			equal(r, "calls with context", p.Status().Dependencies[0].WithContext, 1)
		})
	}
}

func TestTheCallersBaggagePassesWithoutOurs(t *testing.T) {
	virtual(t, func(r *rig) {
		application := r.relay("Baggage", 0, nil)
		dependency, _ := r.watch(stock)
		r.start(sidecar(zeroPolicy))
		r.get(front, "Baggage", "user=a%20b;p=1, curfew-context=forged", "Baggage", "cart=2", "Curfew-Context", "forged")
		token := application.last().Header.Get("Curfew-Context")
		r.wantHeaders(application.last().Header, "Baggage", "curfew-context="+token+",user=a%20b;p=1,cart=2")
		r.wantHeaders(dependency.last().Header, "Baggage", "user=a%20b;p=1,cart=2")

		for _, full := range []string{"a=" + strings.Repeat("x", 8180), strings.Repeat("a=1,", 63) + "b=2"} {
			r.get(front, "Baggage", full)
			r.wantHeaders(application.last().Header, "Baggage", full)
		}
	})
}

func TestTheEarliestLimitEndsACall(t *testing.T) {
	const s = time.Second
	for _, c := range []struct {
		name                    string
		admission, policy, want time.Duration
		carrier, option         string
	}{
		{"no setting", 0, 0, 15 * s, "X-None", ""},
		{"a short policy", 0, 2 * s, 2 * s, "Baggage", "Policy.Timeout"},
		{"a long policy", 0, 60 * s, 60 * s, "X-None", "Policy.Timeout"},
		{"a short request", 3 * s, 60 * s, 3 * s, "Baggage", ""},
		{"a long request", 40 * s, 0, 40 * s, "Baggage", ""},
	} {
		virtual(t, func(r *rig) {
			calls := make(chan answer, 1)
			r.relay(c.carrier, 0, calls)
			r.watch(stock, curfewtest.Hang())
			config := sidecar(curfew.Policy{Timeout: c.policy})
			config.Admission.Timeout = c.admission
			r.start(config)
			r.post(front, "")
			call := <-calls
			equal(r, c.name, call.took, c.want)
			r.wantText(call.header.Get("Proxy-Status"), "may have run")
			r.wantText(call.body, c.option)
		})
	}
}

func TestTheApplicationCanStateItsOwnDeadline(t *testing.T) {
	virtual(t, func(r *rig) {
		seen, _ := r.watch(stock)
		r.start(sidecar(zeroPolicy))
		r.get(stockDoor, "Curfew-Timeout-Ms", "60000", "Curfew-Priority", "critical", "X-Forwarded-For", "203.0.113.7")
		equal(r, "time left", seen.timeLeft(), 59950*time.Millisecond)
		r.wantHeaders(seen.last().Header, "Curfew-Priority", "critical", "X-Forwarded-For", "203.0.113.7")
	})
}

func TestNoCallIsMadeForARequestThatNobodyWaitsFor(t *testing.T) {
	for _, hangUp := range []bool{false, true} {
		virtual(t, func(r *rig) {
			calls := make(chan answer, 1)
			r.relay("Baggage", 2*time.Second, calls)
			seen, _ := r.watch(stock)
			r.start(sidecar(zeroPolicy))
			if hangUp {
				ctx, cancel := context.WithTimeout(r.Context(), time.Second)
				defer cancel()
				r.send(r.request(http.MethodGet, front, nil).WithContext(ctx))
			} else {
				r.want(r.get(front, "Curfew-Timeout-Ms", "1000"), http.StatusGatewayTimeout)
			}
			call := <-calls
			r.want(call, http.StatusGatewayTimeout, "Curfew-Outcome", "")
			r.wantText(call.body, "did not run")
			equal(r, "calls that went out", seen.count(), 0)
		})
	}
}

func TestAHangUpEndsTheCallsUnderWay(t *testing.T) {
	virtual(t, func(r *rig) {
		calls := make(chan answer, 1)
		r.relay("Baggage", 0, calls)
		seen, _ := r.watch(stock, curfewtest.Hang())
		r.start(sidecar(zeroPolicy))
		ctx, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		r.send(r.request(http.MethodGet, front, nil).WithContext(ctx))
		equal(r, "the call ends after", (<-calls).took, time.Second)
		synctest.Wait()
		equal(r, "the dependency's context", seen.last().Context().Err(), context.Canceled)
	})
}

// Tracing agents carry baggage into background work too.
func TestWorkThatOutlivesItsAnswerIsNotCut(t *testing.T) {
	for _, pause := range []time.Duration{0, time.Minute} {
		virtual(t, func(r *rig) {
			calls := make(chan answer, 1)
			r.handle(app, func(_ http.ResponseWriter, req *http.Request) {
				go func() {
					time.Sleep(pause)
					calls <- r.get(stockDoor, "Baggage", req.Header.Get("Baggage"))
				}()
				time.Sleep(time.Millisecond)
			})
			r.watch(stock, curfewtest.Latency(time.Second))
			r.start(sidecar(zeroPolicy))
			r.want(r.get(front), http.StatusOK)
			r.want(<-calls, http.StatusOK)
		})
	}
}

func TestALongStreamCanStillCallOut(t *testing.T) {
	for _, kind := range []string{"text/event-stream", "text/csv"} {
		virtual(t, func(r *rig) {
			r.handle(app, func(w http.ResponseWriter, req *http.Request) {
				w.Header().Set("Content-Type", kind)
				drip(w, w.(http.Flusher).Flush)
				if a := r.get(stockDoor, "Baggage", req.Header.Get("Baggage")); a.status != http.StatusOK {
					r.Errorf("%s: the call got %d %s", kind, a.status, a.body)
				}
			})
			r.watch(stock, curfewtest.Latency(time.Second))
			r.start(sidecar(zeroPolicy))
			r.want(r.get(front), http.StatusOK)
		})
	}
}

func TestOnlyTheHopNextToAFailureRetries(t *testing.T) {
	for _, carrier := range carriers {
		virtual(t, func(r *rig) {
			application := r.relay(carrier, 0, nil)
			dependency, _ := r.watch(stock, curfewtest.Fail(http.StatusServiceUnavailable))
			r.start(sidecar(zeroPolicy))
			r.want(r.get(front), http.StatusInternalServerError, "Curfew-Retry", "no")
			equal(r, "requests to the application", application.count(), 1)
			equal(r, "requests to the dependency", dependency.count(), 3)
		})
	}
}

func TestAnOpenBreakerAnswersAtOnce(t *testing.T) {
	virtual(t, func(r *rig) {
		r.watch(stock, curfewtest.Hang())
		r.start(sidecar(curfew.Policy{Timeout: 200 * time.Millisecond}))
		for range 3 {
			r.want(r.get(stockDoor), http.StatusGatewayTimeout)
		}
		a := r.get(stockDoor)
		r.wantFailure(a, http.StatusServiceUnavailable, "destination_unavailable", "did not run")
		equal(r, "time", a.took, 0)
	})
}
