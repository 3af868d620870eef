package idempotency_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
	"github.com/curfew-go/curfew/curfewtest"
	"github.com/curfew-go/curfew/idempotency"
	"github.com/curfew-go/curfew/internal/testserver"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	logging.Disable()
	goleak.VerifyTestMain(testserver.Wrap(m))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A link is one process's way to a store, which a test can cut.
type link struct {
	idempotency.Store
	down atomic.Bool
}

var errDown = errors.New("the store at 192.0.2.1 is down")

func (l *link) Claim(ctx context.Context, id string, claim []byte, lease time.Duration) ([]byte, error) {
	if l.down.Load() {
		return nil, errDown
	}
	return l.Store.Claim(ctx, id, claim, lease)
}

func (l *link) Renew(ctx context.Context, id string, claim []byte, lease time.Duration) (bool, error) {
	if l.down.Load() {
		return false, errDown
	}
	return l.Store.Renew(ctx, id, claim, lease)
}

func (l *link) Complete(ctx context.Context, id string, claim, result []byte, retention time.Duration) (bool, error) {
	if l.down.Load() {
		return false, errDown
	}
	return l.Store.Complete(ctx, id, claim, result, retention)
}

func (l *link) Release(ctx context.Context, id string, claim []byte) error {
	if l.down.Load() {
		return errDown
	}
	return l.Store.Release(ctx, id, claim)
}

// A journal collects what is logged.
type journal struct {
	mu   sync.Mutex
	text strings.Builder
}

func (j *journal) logger() *slog.Logger { return slog.New(slog.NewTextHandler(j, nil)) }

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(p)
}

func (j *journal) want(t *testing.T, part string) {
	t.Helper()
	j.mu.Lock()
	defer j.mu.Unlock()
	if !strings.Contains(j.text.String(), part) {
		t.Errorf("the log lacks %q:\n%s", part, &j.text)
	}
}

// A till counts the runs of its handlers.
type till struct{ runs atomic.Int32 }

// count counts the runs of h. Nil answers 201 with the number of the run.
func (c *till) count(h http.HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n := c.runs.Add(1)
		if h != nil {
			h(w, r)
			return
		}
		w.Header().Set("Location", fmt.Sprint("/payments/", n))
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, "payment ", n)
	})
}

func (c *till) wantRuns(t *testing.T, want int) {
	t.Helper()
	if got := int(c.runs.Load()); got != want {
		t.Errorf("the handler ran %d times, want %d", got, want)
	}
}

// A shop is a guarded service in virtual time, behind curfewhttp.Handler.
type shop struct {
	*testing.T
	till
	caller
	network *curfewtest.Network
	store   *link

	// These apply to the next call of serve.
	options        idempotency.Options
	handlerOptions idempotency.HandlerOptions
	admission      curfew.Admission
	outside        []curfewtest.Fault
}

const shopURL = "http://shop/pay"

func inShop(t *testing.T, f func(*shop)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		network := curfewtest.NewNetwork()
		defer network.Close()
		pool := network.Transport()
		defer pool.CloseIdleConnections()
		f(&shop{T: t, network: network, caller: caller{&http.Client{Transport: pool}, shopURL}, store: &link{Store: &idempotency.MemoryStore{}}})
	})
}

func (s *shop) serve(h http.HandlerFunc) {
	guarded := idempotency.New(s.store, s.options).Handler(s.count(h), s.handlerOptions)
	s.network.Serve("shop", curfewtest.Inject(curfewhttp.Handler(guarded, s.admission), s.outside...))
}

func (s *shop) ran(want int) {
	s.Helper()
	s.wantRuns(s.T, want)
}

// A caller sends requests to one URL.
type caller struct {
	client *http.Client
	url    string
}

// An edit changes a request before it is sent.
type edit func(*http.Request)

func header(name string, values ...string) edit {
	return func(r *http.Request) { r.Header[name] = values }
}

func method(name string) edit { return func(r *http.Request) { r.Method = name } }

func body(text string) edit {
	return func(r *http.Request) {
		r.Body, r.ContentLength = io.NopCloser(strings.NewReader(text)), int64(len(text))
	}
}

func under(ctx context.Context) edit { return func(r *http.Request) { *r = *r.WithContext(ctx) } }

var noKey = header(idempotency.KeyHeader)

// post sends a payment with the key k1, which net/http cannot replay on its own.
func (c caller) post(edits ...edit) reply {
	req, _ := http.NewRequest(http.MethodPost, c.url, nil)
	req.Header.Set(idempotency.KeyHeader, `"k1"`)
	body("500 cents")(req)
	for _, e := range edits {
		e(req)
	}
	if len(req.Header[idempotency.KeyHeader]) == 0 {
		req.Header.Del(idempotency.KeyHeader)
	}
	start := time.Now()
	resp, err := c.client.Do(req)
	if err != nil {
		return reply{err: err, took: time.Since(start)}
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return reply{resp.StatusCode, resp.Header, resp.Trailer, string(text), err, time.Since(start)}
}

type reply struct {
	status          int
	header, trailer http.Header
	body            string
	err             error
	took            time.Duration
}

const first, replayed = false, true

// want checks the status, whether r is a replay, and a part of the body.
func (r reply) want(t *testing.T, status int, replay bool, part string) reply {
	t.Helper()
	got := r.header.Get(idempotency.ReplayedHeader) == "true"
	if r.err != nil || r.status != status || got != replay || !strings.Contains(r.body, part) {
		t.Errorf("got %d %.200q, replayed %t, error %v; want %d with %.200q, replayed %t", r.status, r.body, got, r.err, status, part, replay)
	}
	return r
}

func (r reply) wantHeader(t *testing.T, name, want string) reply {
	t.Helper()
	if got := strings.Join(r.header.Values(name), ", "); got != want {
		t.Errorf("%s is %q, want %q", name, got, want)
	}
	return r
}

func (r reply) wantTook(t *testing.T, want time.Duration) {
	t.Helper()
	if r.took != want {
		t.Errorf("the answer took %v, want %v", r.took, want)
	}
}

// pause waits for d, and reports true unless ctx ends first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// working answers 201 after d, or nothing if its context ends first.
func working(d time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if pause(r.Context(), d) {
			w.WriteHeader(http.StatusCreated)
		}
	}
}

// later runs f on a goroutine, and returns a function that waits for its result.
func later[T any](f func() T) func() T {
	result := make(chan T, 1)
	go func() { result <- f() }()
	return func() T { return <-result }
}
