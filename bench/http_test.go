package bench

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/failsafehttp"
	"github.com/failsafe-go/failsafe-go/timeout"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
)

var quiet = slog.New(slog.DiscardHandler)

var transports = []struct {
	name string
	wrap func(http.RoundTripper) http.RoundTripper
}{
	{"bare", func(base http.RoundTripper) http.RoundTripper { return base }},
	{"curfew", func(base http.RoundTripper) http.RoundTripper { return curfewhttp.NewTransport(base, curfew.Policy{}) }},
	{"failsafe", func(base http.RoundTripper) http.RoundTripper {
		return failsafehttp.NewRoundTripper(base, failsafePolicies[*http.Response]()...)
	}},
}

// noNetwork answers at once, with a short body.
type noNetwork struct{}

func (noNetwork) RoundTrip(r *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, ProtoMajor: 1, Body: io.NopCloser(strings.NewReader("ok")), Request: r}, nil
}

func roundTrip(tb testing.TB, transport http.RoundTripper, req *http.Request) {
	resp, err := transport.RoundTrip(req)
	if err == nil {
		_, err = io.Copy(io.Discard, resp.Body)
		_ = resp.Body.Close()
	}
	if err != nil {
		tb.Fatal(err)
	}
}

func newGet(url string) *http.Request {
	req, _ := http.NewRequest(http.MethodGet, url, nil) // the URLs are ours
	req.Header.Set("Accept", "application/json")
	return req
}

func BenchmarkTransport(b *testing.B) {
	for _, t := range transports {
		b.Run(t.name, func(b *testing.B) {
			transport, req := t.wrap(noNetwork{}), newGet("http://stock/items/42")
			b.ReportAllocs()
			for b.Loop() {
				roundTrip(b, transport, req)
			}
		})
	}
}

// BenchmarkClientOnLoopback takes turns between the clients, so that a noisy
// machine slows both alike.
func BenchmarkClientOnLoopback(b *testing.B) {
	for name, size := range map[string]int{"100B": 100, "1MiB": 1 << 20} {
		b.Run(name, func(b *testing.B) {
			body := make([]byte, size)
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) }))
			defer server.Close()
			req := newGet(server.URL)
			clients := [...]http.RoundTripper{server.Client().Transport, transports[1].wrap(server.Client().Transport)}
			var took [len(clients)]time.Duration
			for b.Loop() {
				for i, client := range clients {
					start := time.Now()
					for range 20 {
						roundTrip(b, client, req)
					}
					took[i] += time.Since(start)
				}
			}
			b.ReportMetric(float64(took[0])/float64(20*b.N), "ns/op")
			b.ReportMetric(100*(float64(took[1])/float64(took[0])-1), "%added")
		})
	}
}

// nowhere is a ResponseWriter that costs nothing.
type nowhere http.Header

func (n nowhere) Header() http.Header       { return http.Header(n) }
func (nowhere) Write(p []byte) (int, error) { return len(p), nil }
func (nowhere) WriteHeader(int)             {}

var okBody = []byte("ok")

func serveOK(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(okBody) }

func benchmarkHandler(b *testing.B, name string, h http.Handler) {
	b.Run(name, func(b *testing.B) {
		// A server's requests have a context that can be cancelled.
		w, req := nowhere{}, newGet("http://stock/items/42").WithContext(b.Context())
		b.ReportAllocs()
		for b.Loop() {
			h.ServeHTTP(w, req)
			clear(w)
		}
	})
}

func BenchmarkHandler(b *testing.B) {
	ok := http.HandlerFunc(serveOK)
	benchmarkHandler(b, "curfew", curfewhttp.Handler(ok, curfew.Admission{}))
	benchmarkHandler(b, "failsafe", failsafehttp.NewHandler(ok,
		timeout.New[*http.Response](callTimeout), adaptivelimiter.NewWithDefaults[*http.Response]()))

	entered := make(chan struct{})
	full := curfewhttp.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		close(entered)
		<-r.Context().Done()
	}), curfew.Admission{MaxConcurrent: 1, Timeout: time.Hour, Logger: quiet})
	ctx, cancel := context.WithCancel(b.Context())
	defer cancel()
	go full.ServeHTTP(nowhere{}, newGet("http://stock/").WithContext(ctx))
	<-entered
	benchmarkHandler(b, "curfew refusing", full)
}
