package curfewhttp

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/internal/clock"
	"github.com/curfew-go/curfew/internal/cutoff"
)

// A StaleTransport is an [http.RoundTripper] that answers a GET with a copy of
// its last good response when the server fails, as RFC 5861 describes. A failure
// is an error, a status of 500, 502, 503 or 504, or no answer shortly before the
// request's deadline. Every request is still sent, and bodies stream through.
//
// Copies are kept by the rules of RFC 9111 for a shared cache. Beyond those, a
// copy answers only a request with the same URL and the same headers, apart from
// those for tracing and the like, so it cannot reach another user. Credentials
// must therefore be in the request by the time it gets here: if a transport below
// adds a header, no copy is kept.
//
// A copy is always marked (see [Stale]) and counted.
type StaleTransport struct {
	next    http.RoundTripper
	options StaleOptions
	ignored map[string]bool // request headers that do not tell callers apart
	d       *curfew.Degradation
	store   *staleStore
	warned  sync.Once
}

// NewStaleTransport wraps next, which is usually a [Transport], so that its
// retries come first and its breaker sees each failure. Nil means a Transport
// with the zero policy. It panics if o is not valid.
func NewStaleTransport(next http.RoundTripper, o StaleOptions) *StaleTransport {
	if err := o.Validate(); err != nil {
		panic(err)
	}
	if next == nil {
		next = NewTransport(nil, curfew.Policy{})
	}
	o.MaxBytes = cmp.Or(o.MaxBytes, defaultStaleBytes)
	o.MaxBodyBytes = cmp.Or(o.MaxBodyBytes, min(defaultStaleBodyBytes, o.MaxBytes))
	return &StaleTransport{
		next:    next,
		options: o,
		ignored: ignoredHeaders(o.IgnoreHeaders),
		d:       curfew.NewDegradation(cmp.Or(o.Name, "stale-if-error"), o.Degradation),
		store:   newStaleStore(o.MaxBytes),
	}
}

// Stale reports whether resp is a copy given in place of a failure, by this
// process or by a hop below, and how long ago the server sent the original.
func Stale(resp *http.Response) (age time.Duration, ok bool) {
	if first(resp.Header, staleHeader) == "" {
		return 0, false
	}
	return ageIn(resp.Header), true
}

// StaleStats is a snapshot of a [StaleTransport]. It counts only the requests
// that a copy could answer.
type StaleStats struct {
	curfew.DegradationStats
	Entries int // copies kept
	Bytes   int // the memory that they count for
}

// Stats returns the current state and counts.
func (t *StaleTransport) Stats() StaleStats {
	s := StaleStats{DegradationStats: t.d.Stats()}
	s.Entries, s.Bytes = t.store.size()
	return s
}

// CloseIdleConnections closes those of the wrapped transport, if it can.
func (t *StaleTransport) CloseIdleConnections() {
	(&http.Client{Transport: t.next}).CloseIdleConnections()
}

// RoundTrip implements [http.RoundTripper].
func (t *StaleTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL == nil {
		return t.next.RoundTrip(req)
	}
	wishes := requestDirectives(req.Header)
	if isPlainGet(req) && !wishes.noStore {
		g := &staleGet{t: t, req: req, wishes: wishes}
		return g.run()
	}
	resp, err := t.next.RoundTrip(req)
	if err == nil && resp != nil && !isSafe(req.Method) && resp.StatusCode < http.StatusBadRequest {
		t.store.invalidate(resourceOf(req))
	}
	return resp, err
}

// A staleGet is one request that a copy could answer.
type staleGet struct {
	t       *StaleTransport
	req     *http.Request
	wishes  directives
	sent    clock.Instant
	claim   *staleClaim
	headers sentHeaders
	early   *cutoff.Provisional // nil unless time is kept back for a copy
	resp    *http.Response      // the server's, if it gave one
}

func (g *staleGet) run() (*http.Response, error) {
	g.sent = clock.Now()
	g.claim = g.t.store.claim(resourceOf(g.req), callerOf(g.req, g.t.ignored))
	passedOn := false
	defer func() {
		if !passedOn {
			g.release()
		}
	}()

	answer, err := curfew.Fallback(g.req.Context(), g.t.d, g.ask, g.useCopy)
	switch {
	case answer.Degraded:
		return answer.Value, nil
	case g.resp == nil:
		return nil, err
	}
	if g.early != nil {
		g.early.Lift()
	}
	body := g.takeResponse()
	if passedOn = body != nil; passedOn {
		g.resp.Body = body
	}
	return g.resp, nil
}

// ask sends the request. short ends on return, so it serves only to say when a
// copy is due: a body must be able to use the caller's time to the end.
func (g *staleGet) ask(short context.Context) (*http.Response, error) {
	ctx := g.req.Context()
	if due, ok := short.Deadline(); ok && g.usableCopy(clock.At(due)) != nil {
		g.early = cutoff.NewProvisional(ctx, clock.At(due))
		ctx = g.early
	}
	resp, err := g.t.next.RoundTrip(g.req.WithContext(g.headers.watch(ctx, g.t.ignored)))
	switch {
	case err != nil:
		return nil, err
	case resp == nil:
		return nil, errNoResponse
	case isServerFailure(resp.StatusCode):
		g.resp = resp
		return nil, &StatusError{Code: resp.StatusCode, Header: resp.Header}
	case g.early != nil && !g.early.Lift():
		discard(resp)
		return nil, context.DeadlineExceeded
	}
	g.resp = resp
	return resp, nil
}

func (g *staleGet) useCopy(_ context.Context, cause error) (*http.Response, error) {
	now := clock.Now()
	c := g.usableCopy(now)
	if c == nil {
		return nil, cause
	}
	if g.resp != nil {
		discard(g.resp)
	}
	return c.response(g.req, now, reasonOf(cause)), nil
}

func (g *staleGet) usableCopy(at clock.Instant) *staleCopy {
	if c := g.claim.current(); c != nil && c.matches(g.req.Header) && c.allows(at, g.wishes, g.t.options.MaxStale) {
		return c
	}
	return nil
}

// release frees what g holds. It runs once.
func (g *staleGet) release() {
	g.claim.release()
	if g.early != nil {
		g.early.Close(clock.Now())
	}
}

func reasonOf(cause error) curfew.Reason {
	if err, ok := errors.AsType[*curfew.Error](cause); ok {
		return err.Reason
	}
	if errors.Is(cause, context.DeadlineExceeded) {
		return curfew.ReasonTimeout
	}
	return curfew.ReasonFailed
}
