package curfewhttp

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/curfew-go/curfew"
)

// NewClient returns a client that treats each host as a dependency under p. Its
// Transport is a [*Transport]. It panics if p is not valid.
func NewClient(p curfew.Policy) *http.Client {
	return &http.Client{Transport: NewTransport(nil, p)}
}

// A Transport is an [http.RoundTripper] that makes each request as a call to a
// [curfew.Dependency].
//
// GET, HEAD, OPTIONS, TRACE, PUT and DELETE are safe to repeat; other methods
// are repeated only if they certainly did not run. When attempts run out on a
// status such as 503, the last response is returned, not an error. Errors are
// of type [*curfew.Error], including those of reading a body.
type Transport struct {
	// Key names the dependency of a request, such as its route or its tenant.
	// The name appears in errors and logs. Nil, or an empty name, means the
	// URL's host. Set it before the first request.
	Key func(*http.Request) string

	base   http.RoundTripper
	pooled bool // base may make a request wait for a connection
	table  table
	named  namedBases
}

// NewTransport wraps base. Nil means a transport like [http.DefaultTransport]
// that keeps more idle connections. It panics if p is not valid.
func NewTransport(base http.RoundTripper, p curfew.Policy) *Transport {
	if base == nil {
		base = newBase()
	}
	t := &Transport{base: base, pooled: true}
	if std, ok := base.(*http.Transport); ok {
		t.pooled = std.MaxConnsPerHost > 0
	}
	if err := t.SetPolicy(p); err != nil {
		panic(err)
	}
	return t
}

func newBase() *http.Transport {
	// A dial outlives the attempt that began it, and may serve the next. These
	// limits end the ones that nobody waits for any more.
	const abandonedDial = 30 * time.Second
	return &http.Transport{
		Proxy:                 http.ProxyFromEnvironment,
		DialContext:           (&net.Dialer{Timeout: abandonedDial}).DialContext,
		TLSHandshakeTimeout:   abandonedDial,
		ForceAttemptHTTP2:     true,
		MaxIdleConns:          2048,
		MaxIdleConnsPerHost:   512,
		IdleConnTimeout:       90 * time.Second,
		ExpectContinueTimeout: time.Second,
	}
}

// SetPolicy replaces the policy of every dependency that has none of its own,
// as [curfew.Dependency.SetPolicy] does.
func (t *Transport) SetPolicy(p curfew.Policy) error { return t.table.setPolicy(p) }

// SetPolicyFor gives one dependency a policy of its own. name is as for
// [Transport.Dependency].
func (t *Transport) SetPolicyFor(name string, p curfew.Policy) error {
	return t.table.setOwnPolicy(t.canonical(name), p)
}

// Dependency returns the dependency for a host as URLs spell it, such as
// "example.com:8443", or for a name that Key gives. Use it to read its state or
// to force its breaker. It is created if need be, and is never dropped.
func (t *Transport) Dependency(name string) *curfew.Dependency {
	return t.table.pin(t.canonical(name)).Dependency
}

func (t *Transport) canonical(name string) string {
	if t.Key == nil {
		return strings.ToLower(name)
	}
	return name
}

// Stats returns a snapshot of each dependency, sorted by name. Of those that
// were not asked for by name, only the 4,096 in most recent use are kept.
func (t *Transport) Stats() []curfew.Stats { return t.table.stats() }

// CloseIdleConnections closes those of the wrapped transport, if it can.
func (t *Transport) CloseIdleConnections() {
	if base, ok := t.base.(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
	}
	t.named.closeIdleConnections()
}

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL == nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, errors.New("curfewhttp: nil Request.URL")
	}
	var name string
	if t.Key != nil {
		name = t.Key(req)
	}
	if name == "" {
		name = strings.ToLower(req.URL.Host)
	}
	x := &exchange{t: t, req: req, host: t.table.get(name)}
	return x.run()
}

// requestOptions travel in a request's context, so that they follow redirects.
type requestOptions struct {
	policy     *curfew.Policy
	idempotent bool
}

type optionsKey struct{}

func optionsOf(r *http.Request) requestOptions {
	o, _ := r.Context().Value(optionsKey{}).(requestOptions)
	return o
}

func withOptions(r *http.Request, o requestOptions) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), optionsKey{}, o))
}

// WithPolicy returns a copy of r for which the fields set in p override those of
// its dependency's policy. The request fails if p is not valid, or sets what
// all calls share: MaxConcurrent, Breaker, RateLimit, Hedge, a budget or
// ObserveOnly.
func WithPolicy(r *http.Request, p curfew.Policy) *http.Request {
	o := optionsOf(r)
	o.policy = &p
	return withOptions(r, o)
}

// Idempotent returns a copy of r that is safe to repeat whatever its method, as
// a search sent by POST is.
func Idempotent(r *http.Request) *http.Request {
	o := optionsOf(r)
	o.idempotent = true
	return withOptions(r, o)
}
