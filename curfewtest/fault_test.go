package curfewtest_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curfew-go/curfew/curfewtest"
)

type answer struct {
	status int
	body   string
	took   time.Duration
	err    error
}

func fetch(client *http.Client, url string) answer {
	start := time.Now()
	resp, err := client.Get(url)
	if err != nil {
		return answer{took: time.Since(start), err: err}
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	return answer{resp.StatusCode, string(body), time.Since(start), err}
}

// digits is a handler that counts its runs.
type digits struct{ runs atomic.Int64 }

func (d *digits) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	d.runs.Add(1)
	_, _ = io.WriteString(w, "0123456789")
}

func TestWhatACallerSeesOfEachFault(t *testing.T) {
	const patience = 10 * time.Second
	timeout := context.DeadlineExceeded
	type faults = []curfewtest.Fault
	tests := []struct {
		name   string
		faults faults
		want   answer
		runs   int64
	}{
		{"none", nil, answer{200, "0123456789", 0, nil}, 1},
		{"latency", faults{curfewtest.Latency(time.Second)}, answer{200, "0123456789", time.Second, nil}, 1},
		{"abandoned latency", faults{curfewtest.Latency(time.Minute)}, answer{0, "", patience, timeout}, 0},
		{"ignored context", faults{curfewtest.IgnoreContext(), curfewtest.Latency(time.Minute)}, answer{0, "", patience, timeout}, 1},
		{"hang", faults{curfewtest.Hang()}, answer{0, "", patience, timeout}, 0},
		{"late failure", faults{curfewtest.Latency(time.Second), curfewtest.Fail(502)}, answer{502, "Bad Gateway\n", time.Second, nil}, 0},
		{"reset", faults{curfewtest.Reset()}, answer{0, "", 0, syscall.ECONNRESET}, 1},
		{"stall", faults{curfewtest.Stall(4)}, answer{200, "0123", patience, timeout}, 1},
		{"stall after the headers", faults{curfewtest.Stall(0)}, answer{200, "", patience, timeout}, 1},
		{"stall past the end", faults{curfewtest.Stall(10)}, answer{200, "0123456789", 0, nil}, 1},
		{"trickle", faults{curfewtest.Trickle(3, time.Second)}, answer{200, "0123456789", 3 * time.Second, nil}, 1},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, n *curfewtest.Network) {
				var h digits
				n.Serve("api", curfewtest.Inject(&h, tt.faults...))
				got := fetch(&http.Client{Transport: n.Transport(), Timeout: patience}, "http://api/")
				check(t, "GET", got.err, tt.want.err)
				if got.err = tt.want.err; got != tt.want {
					t.Errorf("GET = %+v, want %+v", got, tt.want)
				}
				n.Close()
				if h.runs.Load() != tt.runs {
					t.Errorf("the handler ran %d times, want %d", h.runs.Load(), tt.runs)
				}
			})
		})
	}
}

func TestAFaultCutShortByItsServerIsNeverASuccess(t *testing.T) {
	inBubble(t, func(t *testing.T, n *curfewtest.Network) {
		oneSecond := func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				ctx, cancel := context.WithTimeout(r.Context(), time.Second)
				defer cancel()
				next.ServeHTTP(w, r.WithContext(ctx))
			})
		}
		api := curfewtest.Inject(new(digits), oneSecond, curfewtest.Hang())
		n.Serve("api", api)
		client := &http.Client{Transport: n.Transport()}
		if got := fetch(client, "http://api/"); got.status != http.StatusGatewayTimeout {
			t.Errorf("hang: GET = %+v, want 504", got)
		}
		api.Set(oneSecond, curfewtest.Stall(4))
		check(t, "stall", fetch(client, "http://api/").err, io.ErrUnexpectedEOF)
	})
}

func TestResetLosesTheReplyOnSockets(t *testing.T) {
	for name, http2 := range map[string]bool{"HTTP/1.1": false, "HTTP/2": true} {
		t.Run(name, func(t *testing.T) {
			var h digits
			server := httptest.NewUnstartedServer(curfewtest.Inject(&h, curfewtest.Reset()))
			server.EnableHTTP2 = http2
			server.StartTLS()
			defer server.Close()
			if got := fetch(server.Client(), server.URL); got.err == nil || h.runs.Load() != 1 {
				t.Errorf("GET = %+v with %d runs, want an error after one run", got, h.runs.Load())
			}
		})
	}
}

func TestShareFailsTheSameRequestsForTheSameSeed(t *testing.T) {
	failures := func(seed uint64) (failed []int) {
		h := curfewtest.Inject(nil, curfewtest.Share(0.3, seed, curfewtest.Fail(500)))
		for i := range 1000 {
			w := httptest.NewRecorder()
			if h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil)); w.Code == 500 {
				failed = append(failed, i)
			}
		}
		return failed
	}
	first := failures(1)
	if len(first) < 250 || len(first) > 350 {
		t.Errorf("%d of 1000 failed, want about 300", len(first))
	}
	if !slices.Equal(first, failures(1)) || slices.Equal(first, failures(2)) {
		t.Error("the seed does not decide which requests fail")
	}
}

func TestWorkersServeInOrderAndSkipThoseWhoLeft(t *testing.T) {
	inBubble(t, func(t *testing.T, n *curfewtest.Network) {
		n.Serve("api", curfewtest.Inject(nil, curfewtest.Workers(2), curfewtest.Latency(time.Second)))
		patience := []time.Duration{0, 0, time.Millisecond, 0, 0, 0}
		took := make([]time.Duration, len(patience))
		for i, timeout := range patience {
			go func() { took[i] = fetch(&http.Client{Transport: n.Transport(), Timeout: timeout}, "http://api/").took }()
			synctest.Wait()
		}
		synctest.Sleep(time.Minute)
		want := []time.Duration{time.Second, time.Second, time.Millisecond, 2 * time.Second, 2 * time.Second, 3 * time.Second}
		if !slices.Equal(took, want) {
			t.Errorf("requests took %v, want %v", took, want)
		}
	})
}

func TestMisuseIsReportedAtOnce(t *testing.T) {
	n := curfewtest.NewNetwork()
	defer n.Close()
	n.Serve("taken", curfewtest.Inject(nil))
	for name, misuse := range map[string]func(){
		"Workers":   func() { curfewtest.Workers(0) },
		"Stall":     func() { curfewtest.Stall(-1) },
		"Trickle":   func() { curfewtest.Trickle(0, time.Second) },
		"Serve":     func() { n.Serve("taken", curfewtest.Inject(nil)) },
		"Blackhole": func() { n.Blackhole("db:port") },
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if recover() == nil {
					t.Error("no panic")
				}
			}()
			misuse()
		})
	}
}
