package bench

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"strings"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/failsafehttp"
	"github.com/failsafe-go/failsafe-go/timeout"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
	"github.com/curfew-go/curfew/internal/adaptertest"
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

// attentive is noNetwork with the habits of net/http: it waits on the context,
// and calls the trace hooks.
type attentive struct{}

func (attentive) RoundTrip(r *http.Request) (*http.Response, error) {
	if trace := httptrace.ContextClientTrace(r.Context()); trace != nil {
		trace.GetConn(r.URL.Host)
		trace.GotConn(httptrace.GotConnInfo{})
		if trace.WroteRequest != nil {
			trace.WroteRequest(httptrace.WroteRequestInfo{})
		}
	}
	if _, err := answerUnlessDone(r.Context()); err != nil {
		return nil, err
	}
	return noNetwork{}.RoundTrip(r)
}

func benchmarkTransports(b *testing.B, base http.RoundTripper) {
	for _, t := range transports {
		b.Run(t.name, func(b *testing.B) {
			transport, req := t.wrap(base), newGet("http://stock/items/42")
			b.ReportAllocs()
			for b.Loop() {
				roundTrip(b, transport, req)
			}
		})
	}
}

func BenchmarkTransport(b *testing.B) { benchmarkTransports(b, noNetwork{}) }

func BenchmarkTransportWaitingOnContext(b *testing.B) { benchmarkTransports(b, attentive{}) }

func BenchmarkClientOnLoopback(b *testing.B) {
	for name, size := range map[string]int{"100B": 100, "1MiB": 1 << 20} {
		b.Run(name, func(b *testing.B) {
			body := make([]byte, size)
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) }))
			defer server.Close()
			req := newGet(server.URL)
			through := func(transport http.RoundTripper) adaptertest.Call {
				return func(ctx context.Context) error {
					roundTrip(b, transport, req.WithContext(ctx))
					return nil
				}
			}
			bare := server.Client().Transport
			adaptertest.Compare(b, through(bare), through(curfewhttp.NewTransport(bare, curfew.Policy{})))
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

var handlers = []struct {
	name string
	wrap func(http.Handler) http.Handler
}{
	{"curfew", func(h http.Handler) http.Handler { return curfewhttp.Handler(h, curfew.Admission{}) }},
	{"failsafe", func(h http.Handler) http.Handler {
		return failsafehttp.NewHandler(h, timeout.New[*http.Response](callTimeout), adaptivelimiter.NewWithDefaults[*http.Response]())
	}},
}

func BenchmarkHandlerInParallel(b *testing.B) {
	for _, h := range handlers {
		b.Run(h.name, func(b *testing.B) {
			handler := h.wrap(http.HandlerFunc(serveOK))
			b.ReportAllocs()
			b.RunParallel(func(pb *testing.PB) {
				ctx, cancel := context.WithCancel(context.Background())
				defer cancel()
				for w, req := (nowhere{}), newGet("http://stock/items/42").WithContext(ctx); pb.Next(); clear(w) {
					handler.ServeHTTP(w, req)
				}
			})
		})
	}
}

func BenchmarkHandler(b *testing.B) {
	for _, h := range handlers {
		benchmarkHandler(b, h.name, h.wrap(http.HandlerFunc(serveOK)))
	}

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
