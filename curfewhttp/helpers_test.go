package curfewhttp_test

import (
	"context"
	"errors"
	"io"
	"log"
	"log/slog"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
	"github.com/curfew-go/curfew/curfewtest"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

const ms = time.Millisecond

// A world is an in-memory network that speaks one protocol, in virtual time.
type world struct {
	*testing.T
	*curfewtest.Network
	protocols http.Protocols
}

// overBoth runs f over HTTP/1.1 and over HTTP/2.
func overBoth(t *testing.T, f func(*world)) {
	t.Run("HTTP1", func(t *testing.T) { overHTTP1(t, f) })
	t.Run("HTTP2", func(t *testing.T) { over(t, (*http.Protocols).SetUnencryptedHTTP2, f) })
}

func overHTTP1(t *testing.T, f func(*world)) { over(t, (*http.Protocols).SetHTTP1, f) }

func over(t *testing.T, enable func(*http.Protocols, bool), f func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, Network: curfewtest.NewNetwork()}
		enable(&w.protocols, true)
		t.Cleanup(func() {
			w.Close()
			time.Sleep(time.Hour) // for the timers of connections that are closing
		})
		f(w)
	})
}

// serve serves h as host, and returns the count of its requests.
func (w *world) serve(host string, h http.Handler) *atomic.Int32 {
	listener, err := w.Listen(host)
	if err != nil {
		w.Fatal(err)
	}
	requests := new(atomic.Int32)
	server := &http.Server{
		Protocols: &w.protocols,
		ErrorLog:  log.New(io.Discard, "", 0),
		Handler: http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			requests.Add(1)
			h.ServeHTTP(rw, r)
		}),
	}
	go server.Serve(listener) //nolint:errcheck // It ends with the network.
	return requests
}

func (w *world) serveFunc(host string, h http.HandlerFunc) { w.serve(host, h) }

func (w *world) protect(host string, a curfew.Admission, h http.HandlerFunc) *atomic.Int32 {
	return w.serve(host, curfewhttp.Handler(h, a))
}

func (w *world) base() *http.Transport {
	base := w.Transport()
	base.Protocols = &w.protocols
	return base
}

func (w *world) plain() *http.Client { return &http.Client{Transport: w.base()} }

func (w *world) client(p curfew.Policy) *http.Client {
	return &http.Client{Transport: curfewhttp.NewTransport(w.base(), p)}
}

func transportOf(c *http.Client) *curfewhttp.Transport { return c.Transport.(*curfewhttp.Transport) }

func request(ctx context.Context, method, url string, body io.Reader, header ...string) *http.Request {
	req, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		panic(err)
	}
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	return req
}

// A reply is a response read to its end, or as far as it went.
type reply struct {
	status int
	header http.Header
	body   string
	err    error
	took   time.Duration
}

func send(c *http.Client, req *http.Request) reply {
	start := time.Now()
	resp, err := c.Do(req)
	if err != nil {
		return reply{err: err, took: time.Since(start)}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return reply{resp.StatusCode, resp.Header, string(body), err, time.Since(start)}
}

func get(c *http.Client, url string, header ...string) reply {
	return send(c, request(context.Background(), http.MethodGet, url, nil, header...))
}

func (r reply) want(t testing.TB, status int, body string) {
	t.Helper()
	if r.err != nil || r.status != status || r.body != body {
		t.Fatalf("got %d with %d bytes %.60q, %v; want %d with %d bytes %.60q", r.status, len(r.body), r.body, r.err, status, len(body), body)
	}
}

func (r reply) wantError(t testing.TB, reason curfew.Reason) *curfew.Error {
	t.Helper()
	e, ok := errors.AsType[*curfew.Error](r.err)
	if !ok || e.Reason != reason {
		t.Fatalf("got %d, %v; want reason %v", r.status, r.err, reason)
	}
	return e
}

func wantEqual[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func answering(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = w.Write(body)
}

func hanging(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

func resetting(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	panic(http.ErrAbortHandler)
}

// dripping sends n bytes, one after each gap, for as long as its context lasts.
func dripping(n int, gap time.Duration, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		answering(http.StatusOK, "", header...)(w, r)
		for range n {
			w.(http.Flusher).Flush()
			select {
			case <-time.After(gap):
				_, _ = io.WriteString(w, ".")
			case <-r.Context().Done():
				return
			}
		}
	}
}

// inTurn serves each request with the next handler, and the rest with the last.
func inTurn(handlers ...http.HandlerFunc) http.HandlerFunc {
	var served atomic.Int32
	return func(w http.ResponseWriter, r *http.Request) {
		handlers[min(int(served.Add(1)), len(handlers))-1](w, r)
	}
}

// once hides everything but Read, so that a body cannot be fetched again.
func once(r io.Reader) io.Reader { return struct{ io.Reader }{r} }

// A slowReader gives n bytes, one after each gap.
type slowReader struct {
	n   int
	gap time.Duration
}

func (s *slowReader) Read(p []byte) (int, error) {
	if s.n == 0 {
		return 0, io.EOF
	}
	time.Sleep(s.gap)
	s.n--
	return copy(p, "."), nil
}
