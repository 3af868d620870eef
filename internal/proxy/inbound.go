package proxy

import (
	"net/http"
	"net/http/httputil"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
	"github.com/curfew-go/curfew/idempotency"
)

// applicationName stands for the application in errors, logs and metrics.
const applicationName = "application"

// inbound serves the application's callers.
type inbound struct {
	gate     *curfewhttp.Server
	upstream *upstream
	links    *links
	linking  atomic.Bool // the application has dependencies
}

// newInbound takes a nil guard for no idempotency keys.
func (p *Proxy) newInbound(guard *idempotency.Guard) *inbound {
	in := &inbound{links: p.links}
	in.upstream = p.newUpstream(applicationName, func(pool http.RoundTripper) http.RoundTripper { return linkedTransport{pool} })
	var next http.Handler = http.HandlerFunc(in.forward)
	if guard != nil {
		next = guard.Handler(next, idempotency.HandlerOptions{})
	}
	in.gate = curfewhttp.NewServer(next, curfew.Admission{})
	return in
}

func (in *inbound) configure(c Config, p curfew.Policy, a curfew.Admission) error {
	// A breaker here would let one failing route shut out all others. Callers
	// have their own, and admission deals with a hang.
	p.Breaker.Off = true
	err := in.upstream.configure(c.Application, p, func(r *httputil.ProxyRequest) { setForwarded(r, a.Trusted) })
	if err != nil {
		return err
	}
	in.linking.Store(len(c.Dependencies) > 0)
	return in.gate.SetAdmission(a)
}

func (in *inbound) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	takeToken(r.Header) // a caller cannot tie its calls to another's request
	(&reply{ResponseWriter: w, inbound: true}).serve(in.gate, r)
}

func (in *inbound) forward(w http.ResponseWriter, r *http.Request) {
	if in.linking.Load() {
		in.links.serve(in.upstream, w, r)
	} else {
		in.upstream.ServeHTTP(w, r)
	}
}

// setForwarded tells the application who called. What the caller says about that
// is kept only if it is trusted, since applications believe these headers.
func setForwarded(r *httputil.ProxyRequest, trusted []netip.Prefix) {
	for _, name := range forwardingHeaders {
		delete(r.Out.Header, name)
	}
	r.SetXForwarded()
	if isAmong(r.In.RemoteAddr, trusted) {
		peer := first(r.Out.Header, "X-Forwarded-For")
		keepForwarding(r)
		r.Out.Header.Set("X-Forwarded-For", strings.Join(slices.Concat(r.In.Header["X-Forwarded-For"], []string{peer}), ", "))
	}
}

func isAmong(peer string, networks []netip.Prefix) bool {
	if len(networks) == 0 {
		return false
	}
	addr, err := netip.ParseAddrPort(peer)
	ip := addr.Addr().Unmap().WithZone("")
	return err == nil && slices.ContainsFunc(networks, func(n netip.Prefix) bool { return n.Contains(ip) })
}
