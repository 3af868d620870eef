package curfewhttp_test

import (
	"io"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
	"github.com/curfew-go/curfew/curfewtest"
)

// fourWorkers can serve 80 requests a second.
func fourWorkers() http.Handler {
	return curfewtest.Inject(nil, curfewtest.Workers(4), curfewtest.Latency(50*ms))
}

// offer sends requests with a deadline of 1 s at a steady rate, and counts the successes.
func offer(c *http.Client, url string, perSecond int, d time.Duration, header ...string) int {
	var wg sync.WaitGroup
	var successes atomic.Int32
	for range int(d.Seconds() * float64(perSecond)) {
		wg.Go(func() {
			if r := get(c, url, append(header, "Curfew-Timeout-Ms", "1000")...); r.status == http.StatusOK && r.took < time.Second {
				successes.Add(1)
			}
		})
		time.Sleep(time.Second / time.Duration(perSecond))
	}
	wg.Wait()
	return int(successes.Load())
}

func (w *world) overload(url string) int {
	offer(w.plain(), url, 40, time.Second)
	return offer(w.plain(), url, 320, 5*time.Second)
}

func wantAtLeast(t testing.TB, what string, got, want int) {
	t.Helper()
	if got < want {
		t.Errorf("%s = %d, want at least %d", what, got, want)
	}
}

// meanwhile runs f once d has passed, and returns a function that waits for its result.
func meanwhile[T any](d time.Duration, f func() T) func() T {
	result := make(chan T, 1)
	time.AfterFunc(d, func() { result <- f() })
	return func() T { return <-result }
}

func TestRoutesUnderOnePrefixAreToldApart(t *testing.T) {
	overHTTP1(t, func(w *world) {
		slow := fourWorkers()
		w.protect("s", curfew.Admission{}, func(rw http.ResponseWriter, r *http.Request) {
			if strings.HasPrefix(r.URL.Path, "/api/v1/orders") {
				slow.ServeHTTP(rw, r)
			}
		})
		quick := meanwhile(0, func() int { return offer(w.plain(), "http://s/api/v1/users/17", 100, 6*time.Second) })
		wantAtLeast(w, "answers of the overloaded route", w.overload("http://s/api/v1/orders/42"), 390)
		wantEqual(w, "answers of the other", quick(), 600)
	})
}

// Case C22.
func TestStreamsDoNotMoveTheLimit(t *testing.T) {
	limitWith := func(streams int) (limit int) {
		overHTTP1(t, func(w *world) {
			workers := fourWorkers()
			server := curfewhttp.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
				if r.URL.RawQuery == "stream" {
					dripping(4, time.Second, "Content-Type", "text/event-stream")(rw, r)
				} else {
					workers.ServeHTTP(rw, r)
				}
			}), curfew.Admission{})
			w.serve("s", server)
			for range streams {
				go get(w.plain(), "http://s/?stream", "Accept", "text/event-stream")
			}
			late := meanwhile(5500*ms, server.Stats)
			w.overload("http://s/")
			limit = late().Limit
		})
		return limit
	}
	if with, without := limitWith(5), limitWith(0); without < 4 || with < without-1 || with > without+1 {
		t.Errorf("the limit is %d with streams, and %d without", with, without)
	}
}

func TestAServiceThatCallsItselfDoesNotWaitForItself(t *testing.T) {
	overHTTP1(t, func(w *world) {
		c, workers := w.client(curfew.Policy{}), fourWorkers()
		w.protect("s", curfew.Admission{}, func(rw http.ResponseWriter, r *http.Request) {
			if r.URL.RawQuery == "inner" {
				workers.ServeHTTP(rw, r)
			} else if inner := send(c, request(r.Context(), http.MethodGet, "http://s/?inner", nil)); inner.status != http.StatusOK {
				rw.WriteHeader(http.StatusBadGateway)
			}
		})
		wantAtLeast(w, "answers", w.overload("http://s/"), 380)
	})
}

func TestOnlyATrustedCallerCanPromoteItself(t *testing.T) {
	answers := func(trusted ...netip.Prefix) (n int) {
		overHTTP1(t, func(w *world) {
			w.serve("s", curfewhttp.Handler(fourWorkers(), curfew.Admission{Trusted: trusted}))
			critical := meanwhile(3*time.Second, func() int {
				return offer(w.plain(), "http://s/", 47, 2*time.Second, "Curfew-Priority", "critical")
			})
			w.overload("http://s/")
			n = critical()
		})
		return n
	}
	wantEqual(t, "answers to a trusted caller", answers(netip.MustParsePrefix("0.0.0.0/0")), 94)
	if n := answers(); n > 60 {
		t.Errorf("a stranger got %d answers out of 94, where others get a fifth", n)
	}
}

func TestObservingRefusesNothing(t *testing.T) {
	overHTTP1(t, func(w *world) {
		server := curfewhttp.NewServer(fourWorkers(), curfew.Admission{ObserveOnly: true})
		w.serve("s", server)
		offer(w.plain(), "http://s/", 40, 2*time.Second)
		wantEqual(w, "would refuse when healthy", server.Stats().WouldRefuse, 0)
		w.overload("http://s/")
		wantEqual(w, "refused", server.Stats().Overloaded, 0)
		wantAtLeast(w, "would refuse", int(server.Stats().WouldRefuse), 800)
	})
}

func TestAHangUpIsNoticedBehindAnUnreadBody(t *testing.T) {
	overBoth(t, func(w *world) {
		start, ended := time.Now(), make(chan time.Duration, 1)
		w.protect("s", curfew.Admission{}, func(_ http.ResponseWriter, r *http.Request) {
			<-r.Context().Done()
			ended <- time.Since(start)
		})
		c := w.plain()
		c.Timeout = time.Second
		send(c, request(w.Context(), http.MethodPost, "http://s/", strings.NewReader("order")))
		wantEqual(w, "the handler ended after", <-ended, time.Second)
	})
}

func TestABodyThatWasReadAheadArrivesWhole(t *testing.T) {
	for _, size := range []int{1, 64 << 10, 300 << 10} {
		overHTTP1(t, func(w *world) {
			w.protect("s", curfew.Admission{}, delayed(time.Second, echo))
			body := strings.Repeat("0123456789", size)[:size]
			for _, source := range []io.Reader{strings.NewReader(body), once(strings.NewReader(body))} {
				send(w.plain(), request(w.Context(), http.MethodPost, "http://s/", source)).want(w, 200, body)
			}
		})
	}
}

func TestAWaitForTheFixedCapIsBounded(t *testing.T) {
	overHTTP1(t, func(w *world) {
		w.protect("s", curfew.Admission{MaxConcurrent: 1, MaxWait: 150 * ms}, delayed(100*ms, echo))
		var replies []func() reply
		for range 3 {
			replies = append(replies, meanwhile(0, func() reply { return get(w.plain(), "http://s/") }))
			synctest.Wait()
		}
		for i, want := range []reply{{status: 200, took: 100 * ms}, {status: 200, took: 200 * ms}, {status: 503, took: 150 * ms}} {
			if r := replies[i](); r.status != want.status || r.took != want.took {
				w.Errorf("request %d: %d after %v, want %d after %v", i, r.status, r.took, want.status, want.took)
			}
		}
	})
}

func TestAReadThatTheHandlerLeftRunningHoldsNoConnection(t *testing.T) {
	overHTTP1(t, func(w *world) {
		w.protect("s", curfew.Admission{}, func(rw http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(rw).EnableFullDuplex()
			go io.Copy(io.Discard, r.Body) //nolint:errcheck // It is meant to fail.
			time.Sleep(ms)
			rw.WriteHeader(http.StatusRequestEntityTooLarge)
		})
		conn, err := w.DialContext(w.Context(), "tcp", "s:80")
		wantEqual(w, "dial", err, nil)
		defer conn.Close()
		start := time.Now()
		_, _ = io.WriteString(conn, "POST / HTTP/1.1\r\nHost: s\r\nContent-Length: 100000\r\n\r\nthe start")
		if answer, _ := io.ReadAll(conn); !strings.Contains(string(answer), " 413 ") || time.Since(start) > time.Second {
			w.Errorf("after %v: %q", time.Since(start), answer)
		}
	})
}
