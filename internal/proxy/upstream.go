package proxy

import (
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
)

// An upstream forwards requests to the application or to one dependency. It
// lasts through reloads, and with it the breaker, the budget and the slots.
type upstream struct {
	name      string
	pool      *pool
	transport *curfewhttp.Transport
	forwarder atomic.Pointer[httputil.ReverseProxy]
	stale     atomic.Pointer[curfewhttp.StaleTransport] // nil if there are no stale answers
	target    Target

	degradation curfew.DegradationOptions
}

// newUpstream puts wrap between each attempt and its connection.
func (p *Proxy) newUpstream(name string, wrap func(http.RoundTripper) http.RoundTripper) *upstream {
	u := &upstream{name: name, pool: &pool{options: p.options}}
	u.degradation = p.metrics.Degradation(curfew.DegradationOptions{Logger: p.options.Logger})
	u.transport = curfewhttp.NewTransport(wrap(u.pool), curfew.Policy{})
	u.transport.Key = func(*http.Request) string { return name }
	return u
}

// configure takes settings that have been validated. adjust has the last word on
// each request.
func (u *upstream) configure(t Target, p curfew.Policy, adjust func(*httputil.ProxyRequest)) error {
	place, err := t.locate()
	if err != nil {
		return err
	}
	if err := u.transport.SetPolicy(p); err != nil {
		return err
	}
	u.pool.setTLSName(place.tlsName)
	if t.DNS != u.target.DNS || !slices.Equal(t.URLs, u.target.URLs) {
		if err := u.transport.SetReplicas(u.name, place.replicas); err != nil {
			return err
		}
	}
	transport := u.withStale(t.Stale)
	u.target = t
	u.forwarder.Store(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			place.aim(r)
			keepTrailers(r)
			adjust(r)
		},
		Transport:      transport,
		ModifyResponse: noteAnswer,
		ErrorHandler:   answerFailure,
		BufferPool:     &buffers,
		ErrorLog:       silence, // the engine logs failures, at a bounded rate
	})
	return nil
}

// withStale returns the transport to use. Copies last while their age does not change.
func (u *upstream) withStale(age time.Duration) http.RoundTripper {
	if age == 0 {
		u.stale.Store(nil)
		return u.transport
	}
	if age != u.target.Stale {
		u.stale.Store(curfewhttp.NewStaleTransport(u.transport, curfewhttp.StaleOptions{
			Name: u.name, MaxStale: age, Degradation: u.degradation,
		}))
	}
	return u.stale.Load()
}

func (u *upstream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodConnect {
		deny(w, http.StatusMethodNotAllowed, "it opens no tunnels")
		return
	}
	rp := replyOf(w)
	if r.ProtoMajor == 1 && r.ContentLength != 0 {
		r.Body = rp.duplex(w, r.Body)
	}
	rp.relay = relay{ResponseWriter: w}
	u.forwarder.Load().ServeHTTP(&rp.relay, r)
}

func (u *upstream) stats() curfew.Stats { return u.transport.Dependency(u.name).Stats() }

// keepTrailers shares the map that net/http fills at the end of the body, of
// which ReverseProxy has made a copy too early. There is one attempt only, since
// a second could read the map while the first one's reading writes it.
func keepTrailers(r *httputil.ProxyRequest) {
	if len(r.In.Trailer) > 0 {
		r.Out = curfewhttp.WithPolicy(r.Out, curfew.Policy{Retry: curfew.Retry{Off: true}})
		r.Out.Trailer = r.In.Trailer
	}
}

// forwardingHeaders say where a request came from, in a proxy's words.
var forwardingHeaders = [...]string{
	"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Forwarded-Port", "X-Real-Ip",
}

// keepForwarding restores those of them that ReverseProxy has removed.
func keepForwarding(r *httputil.ProxyRequest) {
	for _, name := range forwardingHeaders {
		if values, ok := r.In.Header[name]; ok {
			r.Out.Header[name] = values
		}
	}
}

var silence = log.New(io.Discard, "", 0)

const bufferSize = 32 << 10

var buffers bufferPool

// A bufferPool holds pointers to arrays, which need no allocation to put back.
type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte {
	if b, ok := p.pool.Get().(*[bufferSize]byte); ok {
		return b[:]
	}
	return make([]byte, bufferSize)
}

func (p *bufferPool) Put(b []byte) { p.pool.Put((*[bufferSize]byte)(b)) }
