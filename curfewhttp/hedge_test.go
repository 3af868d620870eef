package curfewhttp_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
)

var hedging = curfew.Policy{Hedge: &curfew.Hedge{Delay: 10 * ms}}

func delayed(d time.Duration, h http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(d)
		h(w, r)
	}
}

func (w *world) clientOf(p curfew.Policy, replicas ...string) *http.Client {
	c := w.client(p)
	wantEqual(w, "SetReplicas", transportOf(c).SetReplicas("service", curfew.Replicas{Addresses: replicas}), nil)
	return c
}

// Case C7.
func TestOnlyWhatIsSafeIsHedged(t *testing.T) {
	for name, c := range map[string]struct {
		method string
		body   func() io.Reader
		header []string
		want   int32
	}{
		"PUT":            {http.MethodPut, func() io.Reader { return strings.NewReader("body") }, nil, 3},
		"PUT, read once": {http.MethodPut, func() io.Reader { return once(strings.NewReader("body")) }, nil, 1},
		"POST":           {http.MethodPost, func() io.Reader { return strings.NewReader("body") }, nil, 1},
		"POST with key":  {http.MethodPost, func() io.Reader { return strings.NewReader("body") }, []string{"Idempotency-Key", "k"}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			overBoth(t, func(w *world) {
				requests := w.serve("service", http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
					body, _ := io.ReadAll(r.Body)
					wantEqual(w, "body", string(body), "body")
					delayed(time.Second, answering(200, "done"))(rw, r)
				}))
				p := hedging
				p.HonorsKeys = true
				send(w.client(p), request(w.Context(), c.method, "http://service/", c.body(), c.header...)).want(w, 200, "done")
				wantEqual(w, "requests", requests.Load(), c.want)
			})
		})
	}
}

// Cases C11 and C32.
func TestTheWinnersBodyIsWholeAndTheLosersAreFreed(t *testing.T) {
	long := strings.Repeat("x", 512<<10)
	late := func(w http.ResponseWriter, _ *http.Request) {
		w.(http.Flusher).Flush()
		time.Sleep(time.Second)
		_, _ = io.WriteString(w, long)
	}
	for name, handlers := range map[string][]http.HandlerFunc{
		"the first wins":    {delayed(15*ms, late), hanging},
		"the copy wins":     {hanging, late},
		"a 503 comes first": {delayed(50*ms, late), answering(503, long)},
		"both answer":       {delayed(10*ms, late), late},
	} {
		t.Run(name, func(t *testing.T) {
			overBoth(t, func(w *world) {
				w.serve("service", inTurn(handlers...))
				c := w.client(hedging)
				get(c, "http://service/").want(w, 200, long)
				s := transportOf(c).Stats()[0]
				wantEqual(w, "in flight, calls, answers", [...]int{s.InFlight, int(s.Calls), int(s.Answered)}, [...]int{0, 1, 1})
			})
		})
	}
}

func TestWhenAllCopiesFailAResponseIsReturned(t *testing.T) {
	overBoth(t, func(w *world) {
		w.serve("service", delayed(25*ms, answering(503, "busy")))
		get(w.client(hedging), "http://service/").want(w, 503, "busy")
	})
}

func TestATiedCopyIsWithdrawnFromItsQueue(t *testing.T) {
	overBoth(t, func(w *world) {
		var runs atomic.Int32
		for _, host := range []string{"a", "b"} {
			w.protect(host, curfew.Admission{MaxConcurrent: 1, MaxWait: time.Minute}, func(_ http.ResponseWriter, r *http.Request) {
				work, _ := time.ParseDuration(r.URL.RawQuery)
				runs.Add(1)
				time.Sleep(work)
			})
		}
		c := w.clientOf(curfew.Policy{Hedge: &curfew.Hedge{Tied: true, Delay: time.Minute}}, "a:80", "b:80")
		get(c, "http://service/?5ms").want(w, 200, "")
		for range 10 {
			runs.Store(0)
			go get(w.plain(), "http://a/?1s")
			go get(w.plain(), "http://b/?100ms")
			synctest.Wait()
			r := get(c, "http://service/?2s")
			r.want(w, 200, "")
			wantEqual(w, "time", r.took, 2100*ms)
			wantEqual(w, "runs", runs.Load(), 3)
		}
	})
}

func TestAgainstAPlainServerATiedRequestIsHedged(t *testing.T) {
	overBoth(t, func(w *world) {
		requests := w.serve("service", inTurn(delayed(5*ms, echo), delayed(5*ms, echo), hanging, echo))
		c := w.client(curfew.Policy{Hedge: &curfew.Hedge{Tied: true, Delay: 10 * ms}})
		for _, took := range []time.Duration{5 * ms, 5 * ms, 10 * ms} {
			wantEqual(w, "time", get(c, "http://service/").took, took)
		}
		wantEqual(w, "requests", requests.Load(), 4)
	})
}

func TestAnInterimAnswerIsNotTakenForTheStatus(t *testing.T) {
	recorder := httptest.NewRecorder()
	curfewhttp.Handler(answering(404, ""), curfew.Admission{}).ServeHTTP(recorder, request(t.Context(), "GET", "/", http.NoBody, "Curfew-Tied", "1"))
	wantEqual(t, "status", recorder.Code, 404)
}

func TestAnOverloadedReplicaIsLeftForAnother(t *testing.T) {
	overBoth(t, func(w *world) {
		w.protect("a", curfew.Admission{MaxConcurrent: 1}, hanging)
		w.protect("b", curfew.Admission{}, echo)
		go get(w.plain(), "http://a/")
		synctest.Wait()
		c := w.clientOf(curfew.Policy{}, "a:80", "b:80", "nobody:80")
		for range 20 {
			r := send(c, request(w.Context(), http.MethodPost, "http://service/", strings.NewReader("order")))
			r.want(w, 200, "order")
			wantEqual(w, "time", r.took, 0)
		}
	})
}

func TestReplicasKeepTheHostAndTheTLSName(t *testing.T) {
	for proto, http2 := range map[string]bool{"HTTP/1.1": false, "HTTP/2.0": true} {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, r.Host+" "+r.TLS.ServerName+" "+r.Proto)
		}))
		server.EnableHTTP2 = http2
		server.StartTLS()
		defer server.Close()
		c := &http.Client{Transport: curfewhttp.NewTransport(server.Client().Transport, curfew.Policy{})}
		defer c.CloseIdleConnections()
		for _, host := range []string{"example.com", "other.test"} {
			wantEqual(t, "SetReplicas", transportOf(c).SetReplicas(host, curfew.Replicas{Addresses: []string{server.Listener.Addr().String()}}), nil)
		}
		get(c, "https://example.com/").want(t, 200, "example.com example.com "+proto)
		// The certificate is good for the replica's address, but not for this name.
		if e := get(c, "https://other.test/").wantError(t, curfew.ReasonFailed); !strings.Contains(e.Error(), "not other.test") {
			t.Error(e)
		}
	}
}
