package curfewhttp_test

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/curfew-go/curfew"
)

func TestOnlyOneHopRetries(t *testing.T) {
	for name, tc := range map[string]struct {
		below curfew.Retry
		want  string
	}{
		"next to the failure": {curfew.Retry{}, "1 1 3"},
		"at the top":          {noRetry, "3 3 3"},
	} {
		t.Run(name, func(t *testing.T) {
			overBoth(t, func(w *world) {
				below := curfew.Policy{Retry: tc.below}
				a := w.protect("a", curfew.Admission{}, relay(w.client(below), "http://b/"))
				b := w.protect("b", curfew.Admission{}, relay(w.client(below), "http://c/"))
				c := w.protect("c", curfew.Admission{}, answering(500, "down"))
				get(w.client(curfew.Policy{}), "http://a/").want(w, 500, "down")
				wantEqual(w, "requests", fmt.Sprint(a.Load(), b.Load(), c.Load()), tc.want)
			})
		})
	}
}

func TestARepeatIsNotRepeatedBelow(t *testing.T) {
	for _, header := range []string{"Curfew-Attempt", "X-Envoy-Attempt-Count"} {
		overHTTP1(t, func(w *world) {
			w.protect("a", curfew.Admission{}, relay(w.client(curfew.Policy{}), "http://b/"))
			w.protect("b", curfew.Admission{}, relay(w.client(curfew.Policy{}), "http://c/"))
			requests := w.serve("c", answering(500, ""))
			get(w.plain(), "http://a/", header, "2").want(w, 500, "")
			wantEqual(w, "requests", requests.Load(), 1)
		})
	}
}

func TestAChainOfOpenBreakersRecoversAsFastAsOne(t *testing.T) {
	for outage := 3 * time.Second; outage < 4*time.Second; outage += 200 * ms {
		overHTTP1(t, func(w *world) {
			w.protect("a", curfew.Admission{}, relay(w.client(curfew.Policy{}), "http://b/"))
			w.protect("b", curfew.Admission{}, relay(w.client(curfew.Policy{}), "http://c/"))
			healed := time.Now().Add(outage)
			w.serveFunc("c", func(rw http.ResponseWriter, _ *http.Request) {
				if time.Now().Before(healed) {
					rw.WriteHeader(http.StatusInternalServerError)
				}
			})
			// Callers do not wait for each other, or one pause would hold up all.
			var callers sync.WaitGroup
			defer callers.Wait()
			var answered atomic.Bool
			for c := w.client(curfew.Policy{}); !answered.Load(); time.Sleep(5 * ms) {
				callers.Go(func() { answered.CompareAndSwap(false, get(c, "http://a/").status == http.StatusOK) })
			}
			if late := time.Since(healed); late > 300*ms {
				w.Errorf("recovered %v after an outage of %v", late, outage)
			}
		})
	}
}

func TestNotRunIsNeverCopiedUp(t *testing.T) {
	overHTTP1(t, func(w *world) {
		requests := w.protect("a", curfew.Admission{}, relay(w.client(curfew.Policy{Retry: noRetry}), "http://b/"))
		w.serve("b", answering(503, "", "Curfew-Outcome", "not-run"))
		got := send(w.client(curfew.Policy{}), request(w.Context(), "POST", "http://a/", nil))
		wantEqual(w, "Curfew-Outcome", got.header.Get("Curfew-Outcome"), "")
		wantEqual(w, "POSTs", requests.Load(), 1)
	})
}

func TestPrioritiesTravelAndOnlyTrustRaisesThem(t *testing.T) {
	for _, tc := range []struct {
		admission  curfew.Admission
		sent, want curfew.Priority
	}{
		{curfew.Admission{}, curfew.PriorityLow, curfew.PriorityLow},
		{curfew.Admission{}, curfew.PriorityCritical, curfew.PriorityNormal},
		{curfew.Admission{Trusted: loopback}, curfew.PriorityCritical, curfew.PriorityCritical},
	} {
		overHTTP1(t, func(w *world) {
			c := w.client(curfew.Policy{})
			w.protect("edge", tc.admission, func(rw http.ResponseWriter, r *http.Request) {
				// A proxy copies the headers, a stranger's among them.
				out := request(r.Context(), "GET", "http://inner/", nil)
				out.Header = r.Header
				fmt.Fprint(rw, send(c, out).body)
			})
			w.protect("inner", curfew.Admission{Trusted: loopback}, func(rw http.ResponseWriter, r *http.Request) {
				fmt.Fprint(rw, curfew.PriorityOf(r.Context()))
			})
			send(c, request(curfew.WithPriority(w.Context(), tc.sent), "GET", "http://edge/", nil)).want(w, 200, tc.want.String())
		})
	}
}
