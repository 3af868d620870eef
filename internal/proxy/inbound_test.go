package proxy_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/curfew-go/curfew/curfewtest"
	"github.com/curfew-go/curfew/internal/proxy"
)

func TestTheApplicationIsToldTheTimeLeft(t *testing.T) {
	virtual(t, func(r *rig) {
		seen, _ := r.watch(app)
		r.start(plain())
		for _, c := range []struct {
			headers []string
			want    time.Duration
		}{
			{nil, 14950 * time.Millisecond},
			{[]string{"Curfew-Timeout-Ms", "500"}, 490 * time.Millisecond},
			{[]string{"Grpc-Timeout", "1S"}, 980 * time.Millisecond},
			{[]string{"Curfew-Timeout-Ms", "3600000"}, 14950 * time.Millisecond},
		} {
			r.want(r.get(front, c.headers...), http.StatusOK)
			equal(r, fmt.Sprint(c.headers), seen.timeLeft(), c.want)
		}
		r.wantHeaders(seen.last().Header, "Curfew-Context", "", "Baggage", "") // it has no calls to tie
	})
}

func TestAnExpiredRequestIsNotForwarded(t *testing.T) {
	virtual(t, func(r *rig) {
		seen, _ := r.watch(app)
		r.start(plain())
		a := r.get(front, "Curfew-Timeout-Ms", "0")
		r.wantFailure(a, http.StatusGatewayTimeout, "proxy_internal_response", "did not run")
		r.wantHeaders(a.header, "Curfew-Outcome", "not-run")
		equal(r, "requests", seen.count(), 0)
	})
}

func TestAHungApplicationIsLeftAtTheDeadline(t *testing.T) {
	virtual(t, func(r *rig) {
		seen, _ := r.watch(app, curfewtest.Hang())
		r.start(plain())
		a := r.post(front+"/pay?token=secret", "order")
		r.wantFailure(a, http.StatusGatewayTimeout, "http_response_timeout", "may have run")
		r.wantHeaders(a.header, "Curfew-Outcome", "")
		equal(r, "time", a.took, 15*time.Second)
		r.wantText(a.body, "Admission.Timeout")
		synctest.Wait()
		equal(r, "the application's context", seen.last().Context().Err(), context.Canceled)
	})
}

func TestAnApplicationThatIsDownDidNotRun(t *testing.T) {
	virtual(t, func(r *rig) {
		r.start(plain())
		a := r.post(front+"/pay?token=secret", "order")
		r.wantFailure(a, http.StatusBadGateway, "connection_refused", "did not run")
		r.wantHeaders(a.header, "Curfew-Outcome", "not-run", "Curfew-Retry", "")
		if strings.Contains(a.body, "secret") || strings.Contains(a.body, "9000") {
			r.Errorf("the answer gives too much away: %s", a.body)
		}
	})
}

func TestAnApplicationsFailureIsPassedOnAndNamed(t *testing.T) {
	virtual(t, func(r *rig) {
		r.handle(app, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Proxy-Status", "inner; error=dns_error")
			w.Header().Set("Curfew-Outcome", "not-run") // copied from a hop below
			w.Header().Set("Curfew-Retry", "no")
			http.Error(w, "busy", http.StatusServiceUnavailable)
		})
		r.start(plain())
		a := r.post(front, "order")
		r.want(a, http.StatusServiceUnavailable,
			"Proxy-Status", "inner; error=dns_error, curfew; received-status=503", "Curfew-Outcome", "")
		equal(r, "body", a.body, "busy\n")
	})
}

func TestOneFailingRouteDoesNotShutOutTheOthers(t *testing.T) {
	virtual(t, func(r *rig) {
		r.handle(app, func(w http.ResponseWriter, req *http.Request) {
			if req.URL.Path == "/broken" {
				w.WriteHeader(http.StatusInternalServerError)
			}
		})
		r.start(plain())
		for range 100 {
			r.want(r.post(front+"/broken", ""), http.StatusInternalServerError)
		}
		r.want(r.post(front+"/fine", ""), http.StatusOK)
	})
}

func TestOnlyTrustedCallersAreBelieved(t *testing.T) {
	claims := []string{
		"X-Forwarded-For", "203.0.113.7", "X-Forwarded-For", "10.0.0.1", "X-Forwarded-Host", "example.com", "X-Forwarded-Proto", "https",
		"Forwarded", "for=203.0.113.7", "X-Real-Ip", "203.0.113.7", "Curfew-Priority", "critical",
	}
	virtual(t, func(r *rig) {
		seen, _ := r.watch(app)
		c := plain()
		p := r.start(c)
		r.get(front, claims...)
		r.wantHeaders(seen.last().Header, "X-Forwarded-For", "127.0.0.1", "X-Forwarded-Host", front, "X-Forwarded-Proto", "http",
			"Forwarded", "", "X-Real-Ip", "", "Curfew-Priority", "")
		equal(r, "Host", seen.last().Host, front)

		c.Admission.Trusted = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}
		r.check(p.Reload(c))
		r.get(front, claims...)
		r.wantHeaders(seen.last().Header, "X-Forwarded-For", "203.0.113.7, 10.0.0.1, 127.0.0.1", "X-Forwarded-Host", "example.com",
			"X-Forwarded-Proto", "https", "Forwarded", "for=203.0.113.7", "Curfew-Priority", "critical")
		r.get(front)
		r.wantHeaders(seen.last().Header, "X-Forwarded-For", "127.0.0.1", "X-Forwarded-Proto", "http")
	})
}

// raw sends a request as it is written, and returns the status.
func (r *rig) raw(addr, head string) int {
	r.Helper()
	conn := r.dial(addr, head+"\r\n\r\n")
	defer conn.Close()
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	r.check(err)
	return resp.StatusCode
}

func TestPathsAndQueriesArriveByteForByte(t *testing.T) {
	targets := []string{
		"/", "/a//b/../c/./", "//a", "//a/%2f", "/%2F%2f%41%7e", "/a;b=c", "/a|b{c}^\"`", "/é/%C3%A9|", "/a#b", "/a\\b", "/[a]!*'()",
		"/?", "/?a=1;b=2", "/?%zz&&=", "/?b=2&a=1&b=%20+", "/a|?é?#",
	}
	piece := rapid.SampledFrom([]string{"a", "/", ".", "%2F", "%2f", "%41", ";", "|", "{", "é", "+", "=", "&", "?", "#", ":", "@", "*", "\xff"})
	for seed := range 200 {
		targets = append(targets, "/x"+strings.Join(rapid.SliceOfN(piece, 1, 12).Example(seed), ""))
	}
	for _, scheme := range []string{"http", "h2c"} {
		virtual(t, func(r *rig) {
			seen, _ := r.watch(app)
			r.start(proxy.Config{Listen: front, Application: proxy.Target{URLs: []string{scheme + "://" + app}}})
			for _, target := range targets {
				equal(r, target, r.raw(front, "GET "+target+" HTTP/1.1\r\nHost: shop"), http.StatusOK)
				equal(r, scheme+" target", seen.last().RequestURI, target)
			}
			// net/http has no way to send this one as it is.
			r.raw(front, "GET //a%2Fb|%41/é HTTP/1.1\r\nHost: shop")
			equal(r, scheme+" target", seen.last().RequestURI, "//a%2Fb%7C%41/%C3%A9")
			r.raw(front, "OPTIONS * HTTP/1.1\r\nHost: shop")
			equal(r, scheme+" target", seen.last().RequestURI, "*")
		})
	}
}

func TestHeadersAreNeitherInventedNorLost(t *testing.T) {
	virtual(t, func(r *rig) {
		seen := &witness{next: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header()["Content-Type"] = nil
			w.Header()["Set-Cookie"] = []string{"a=1", "b=2"}
			_, _ = io.WriteString(w, "<html>a user's upload")
		})}
		r.serve(app, seen)
		r.start(plain())
		a := r.get(front, "User-Agent", "", "Connection", "X-Hop", "X-Hop", "1", "Authorization", "Bearer x")
		r.want(a, http.StatusOK, "Content-Type", "", "Set-Cookie", "a=1, b=2", "Proxy-Status", "")
		r.wantHeaders(seen.last().Header, "User-Agent", "", "Accept-Encoding", "", "X-Hop", "", "Authorization", "Bearer x")
	})
}

func TestItIsNeverAnOpenProxy(t *testing.T) {
	virtual(t, func(r *rig) {
		application, _ := r.watch(app)
		dependency, _ := r.watch(stock)
		other, _ := r.watch("other:80")
		r.start(sidecar(zeroPolicy))
		for _, door := range []string{front, stockDoor} {
			equal(r, "CONNECT", r.raw(door, "CONNECT other:80 HTTP/1.1\r\nHost: other:80"), http.StatusMethodNotAllowed)
			r.raw(door, "GET / HTTP/1.1\r\nHost: other")
			r.raw(door, "GET //other/ HTTP/1.1\r\nHost: other")
		}
		equal(r, "the dependency's Host", dependency.last().Host, stock)
		equal(r, "a whole URL, inbound", r.raw(front, "GET http://other/a?b HTTP/1.1\r\nHost: other"), http.StatusOK)
		equal(r, "its target", application.last().RequestURI, "/a?b")
		equal(r, "a whole URL, outbound", r.raw(stockDoor, "GET http://other/ HTTP/1.1\r\nHost: other"), http.StatusForbidden)
		equal(r, "requests to another host", other.count(), 0)
	})
}

func TestAnOfferOfH2CIsDeclined(t *testing.T) {
	virtual(t, func(r *rig) {
		seen, _ := r.watch(app)
		r.start(plain())
		r.want(r.get(front, "Connection", "Upgrade, HTTP2-Settings", "Upgrade", "h2c", "HTTP2-Settings", "AAMAAABk"), http.StatusOK)
		r.wantHeaders(seen.last().Header, "Upgrade", "", "Http2-Settings", "")
	})
}

// Case C55.
func TestABodyIsRepeatedOnlyIfItWasKept(t *testing.T) {
	for _, door := range []string{front, stockDoor} {
		for size, attempts := range map[int]int{1 << 10: 3, 1 << 20: 1} {
			virtual(t, func(r *rig) {
				seen := &witness{next: curfewtest.Inject(nil, curfewtest.Fail(http.StatusServiceUnavailable))}
				r.serve(app, seen)
				r.serve(stock, seen)
				r.start(sidecar(zeroPolicy))
				body := strings.Repeat("x", size)
				r.want(r.send(r.request(http.MethodPut, door, unsized(body))), http.StatusServiceUnavailable)
				equal(r, "attempts", seen.count(), attempts)
				for _, got := range seen.bodies {
					equal(r, "bytes", len(got), size)
				}
			})
		}
	}
}

func TestWhatMayHaveRunIsNeverRepeated(t *testing.T) {
	faults := []curfewtest.Fault{curfewtest.Reset(), curfewtest.Fail(http.StatusServiceUnavailable), curfewtest.Hang()}
	for _, scheme := range []string{"http", "h2c"} {
		for _, door := range []string{front, stockDoor} {
			virtual(t, func(r *rig) {
				seen, injector := r.watch(app)
				c := sidecar(zeroPolicy)
				c.Application.URLs = []string{scheme + "://" + app}
				c.Dependencies[0].Target = c.Application
				r.start(c)
				for _, fault := range faults {
					for _, header := range []string{"X-Plain", "Idempotency-Key", "X-Idempotency-Key"} {
						for _, body := range []string{"", "order"} {
							// Go replays only on a connection that has been used before.
							injector.Set()
							r.want(r.get(door), http.StatusOK)
							injector.Set(fault)
							before := seen.count()
							req := r.request(http.MethodPost, door, strings.NewReader(body), header, "k1")
							if a := r.send(req); a.status < 500 || a.header.Get("Curfew-Outcome") != "" {
								r.Errorf("got %d %v, want a failure that may have run", a.status, a.header)
							}
							equal(r, fmt.Sprintf("%s through %s with %s and body %q", scheme, door, header, body), seen.count()-before, 1)
						}
					}
				}
			})
		}
	}
}

func TestAConnectionIsDroppedBeforeTheApplicationWouldCloseIt(t *testing.T) {
	virtual(t, func(r *rig) {
		seen, _ := r.watch(app)
		r.start(plain())
		peerAfter := func(pause time.Duration) string {
			time.Sleep(pause)
			r.post(front, "order")
			return seen.last().RemoteAddr
		}
		first := peerAfter(0)
		equal(r, "reused under traffic", peerAfter(500*time.Millisecond) == first, true)
		equal(r, "reused near Gunicorn's 2 s", peerAfter(1900*time.Millisecond) == first, false)
	})
}

func TestOverloadIsRefusedAndTheRestIsServed(t *testing.T) {
	virtual(t, func(r *rig) {
		const workers, work = 5, 50 * time.Millisecond // 100 a second
		r.watch(app, curfewtest.IgnoreContext(), curfewtest.Workers(workers), curfewtest.Latency(work))
		r.start(plain())
		var served, low atomic.Int64
		var callers sync.WaitGroup
		offer := func(rate, seconds int) {
			served.Store(0)
			low.Store(0)
			for i := range rate * seconds {
				time.Sleep(time.Second / time.Duration(rate))
				callers.Go(func() {
					priority := [...]string{"normal", "low", "low", "low", "low", "low"}[i%6]
					if r.get(front, "Curfew-Timeout-Ms", "1000", "Curfew-Priority", priority).status == http.StatusOK {
						served.Add(1)
						if priority == "low" {
							low.Add(1)
						}
					}
				})
			}
		}
		offer(30, 2)
		offer(300, 2)
		offer(300, 4)
		if all, normal := served.Load(), served.Load()-low.Load(); all < 380 || normal < 195 {
			r.Errorf("served %d of a possible 400, and %d of the 200 with the higher priority", all, normal)
		}
		callers.Wait()
	})
}

func TestSlowAndOversizedCallersAreDropped(t *testing.T) {
	virtual(t, func(r *rig) {
		r.watch(app)
		r.start(plain())
		for name, c := range map[string]struct {
			text string
			want time.Duration
		}{
			"silent":         {"", 10 * time.Second},
			"half a header":  {"GET / HTTP/1.1\r\nHost: shop\r\n", 10 * time.Second},
			"idle":           {"GET / HTTP/1.1\r\nHost: shop\r\n\r\n", 2 * time.Minute},
			"half a body":    {"POST / HTTP/1.1\r\nHost: shop\r\nContent-Length: 1000000\r\n\r\nx", 15 * time.Second},
			"idle in HTTP/2": {"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00", 2 * time.Minute},
		} {
			start := time.Now()
			_, _ = io.Copy(io.Discard, r.dial(front, c.text))
			if took := time.Since(start); took < c.want || took > c.want+time.Second {
				r.Errorf("%s: dropped after %v, want %v", name, took, c.want)
			}
		}
		r.want(r.get(front, "Cookie", strings.Repeat("x", 60<<10)), http.StatusOK)
		r.want(r.get(front, "Cookie", strings.Repeat("x", 80<<10)), http.StatusRequestHeaderFieldsTooLarge)
	})
}

func TestACallerWhoStopsReadingIsDropped(t *testing.T) {
	virtual(t, func(r *rig) {
		ended := make(chan time.Time, 1)
		r.handle(app, func(w http.ResponseWriter, _ *http.Request) {
			// ReverseProxy's first flush must be over before a write blocks, or it
			// waits for a mutex, which stops virtual time.
			w.(http.Flusher).Flush()
			time.Sleep(time.Second)
			_, _ = io.Copy(w, zeros{})
			ended <- time.Now()
		})
		r.start(plain())
		start := time.Now()
		r.dial(front, "GET / HTTP/1.1\r\nHost: shop\r\n\r\n")
		equal(r, "the application is freed after", (<-ended).Sub(start), 16*time.Second)
	})
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}
