package curfewhttp_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
)

// Case C29.
func TestEachHostHasItsOwnBreaker(t *testing.T) {
	overHTTP1(t, func(w *world) {
		w.serve("a", answering(500, ""))
		w.serveFunc("b", echo)
		c := w.client(curfew.Policy{})
		for range 100 {
			get(c, "http://a/")
		}
		get(c, "http://A/").wantError(w, curfew.ReasonBreakerOpen)
		get(c, "http://b/").want(w, 200, "")
	})
}

func TestDependenciesByKey(t *testing.T) {
	overHTTP1(t, func(w *world) {
		w.serveFunc("a", echo)
		c := w.client(curfew.Policy{})
		transportOf(c).Key = func(r *http.Request) string { return r.Header.Get("Tenant") }
		transportOf(c).Dependency("Red").ForceOpen()
		wantEqual(w, "name", get(c, "http://a/", "Tenant", "Red").wantError(w, curfew.ReasonBreakerOpen).Dependency, "Red")
		get(c, "http://a/", "Tenant", "Blue").want(w, 200, "")
		get(c, "http://a/").want(w, 200, "")
		wantEqual(w, "dependencies", len(transportOf(c).Stats()), 3)
	})
}

func TestPoliciesForAllForOneHostAndForOneRequest(t *testing.T) {
	overHTTP1(t, func(w *world) {
		w.serveFunc("a", hanging)
		w.serveFunc("b", hanging)
		c := w.client(curfew.Policy{Timeout: time.Second})
		wantEqual(w, "SetPolicyFor", transportOf(c).SetPolicyFor("b", curfew.Policy{Timeout: 2 * time.Second}), nil)
		wantEqual(w, "first policy", get(c, "http://a/").took, time.Second)
		wantEqual(w, "SetPolicy", transportOf(c).SetPolicy(curfew.Policy{Timeout: 3 * time.Second}), nil)
		wantEqual(w, "new policy", get(c, "http://a/").took, 3*time.Second)
		wantEqual(w, "own policy", get(c, "http://b/").took, 2*time.Second)

		req := request(w.Context(), "GET", "http://a/", nil)
		wantEqual(w, "the request's policy", send(c, curfewhttp.WithPolicy(req, curfew.Policy{Timeout: time.Minute})).took, time.Minute)
		for field, p := range map[string]curfew.Policy{"MaxConcurrent": {MaxConcurrent: 1}, "Policy.Timeout": {Timeout: -1}} {
			if err := send(c, curfewhttp.WithPolicy(req, p)).err; !strings.Contains(fmt.Sprint(err), field) {
				w.Errorf("a wrong %s gives %v", field, err)
			}
		}
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func noContent(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusNoContent, Body: http.NoBody}, nil
}

func TestTheTableIsBoundedAndKeepsWhatIsInUse(t *testing.T) {
	c := &http.Client{Transport: curfewhttp.NewTransport(roundTripper(noContent), curfew.Policy{})}
	transportOf(c).Dependency("pinned").ForceOpen()
	const hosts = 20_000
	for i := range hosts {
		get(c, fmt.Sprintf("http://host%d/", i))
		if i%100 == 0 {
			get(c, "http://busy/")
		}
	}
	wantEqual(t, "dependencies", len(transportOf(c).Stats()), 4096+1)
	wantEqual(t, "calls to the busy host", transportOf(c).Dependency("busy").Stats().Calls, hosts/100)
	get(c, "http://pinned/").wantError(t, curfew.ReasonBreakerOpen)
}
