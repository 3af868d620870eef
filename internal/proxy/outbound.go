package proxy

import (
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
)

// outbound serves the application's calls to one dependency.
type outbound struct {
	// gate refuses nothing for load. It reads the deadline and the signals that
	// the application sends, and limits its stalls.
	gate     *curfewhttp.Server
	upstream *upstream
	links    *links
	timeout  atomic.Int64 // the policy's
	byDNS    atomic.Bool

	tied, untied atomic.Uint64 // calls that came with a token, and without
}

var loopback = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("::1/128")}

func (p *Proxy) newOutbound(name string) *outbound {
	out := &outbound{links: p.links}
	out.upstream = p.newUpstream(name, func(pool http.RoundTripper) http.RoundTripper { return hostTransport{pool, &out.byDNS} })
	out.gate = curfewhttp.NewServer(out.upstream, curfew.Admission{
		Adaptive: curfew.Adaptive{Off: true},
		Trusted:  loopback,
		Logger:   slog.New(slog.DiscardHandler),
	})
	return out
}

func (out *outbound) configure(d Dependency) error {
	out.byDNS.Store(d.Target.DNS != "")
	out.timeout.Store(int64(d.Policy.Timeout))
	return out.upstream.configure(d.Target, d.Policy, func(r *httputil.ProxyRequest) {
		r.Out.Host = "" // the dependency's own, not the listener's
		keepForwarding(r)
	})
}

func (out *outbound) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// With HTTP_PROXY set to this listener, requests for other hosts, and their
	// credentials, would all be sent to the one dependency.
	if r.URL.IsAbs() {
		deny(w, http.StatusForbidden, "it forwards to "+out.upstream.name+" only; use its address as a base URL, not as an HTTP proxy")
		return
	}
	token := takeToken(r.Header)
	if token == "" {
		out.untied.Add(1)
	} else {
		out.tied.Add(1)
	}
	l, abandoned := out.links.find(token)
	switch {
	case abandoned:
		announce(r.Header, 0)
	case l != nil:
		var end func()
		r, end = l.follow(r)
		defer end()
	}
	out.liftDefault(r)
	(&reply{ResponseWriter: w, link: l}).serve(out.gate, r)
}

// liftDefault keeps the gate's default timeout from cutting a call that has a
// longer limit of its own, from the policy or from its request.
func (out *outbound) liftDefault(r *http.Request) {
	limit := time.Duration(out.timeout.Load())
	if deadline, ok := r.Context().Deadline(); ok {
		limit = max(limit, time.Until(deadline))
	}
	if limit > 0 {
		const slack = 15 * time.Second // so that the real limit ends the call, and is named
		announce(r.Header, max(limit, limit+slack))
	}
}

// A hostTransport calls each replica by the name in its own URL. Those from DNS
// share one.
type hostTransport struct {
	next  http.RoundTripper
	byDNS *atomic.Bool
}

func (t hostTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if !t.byDNS.Load() {
		r.Host = "" // each attempt has a request of its own
	}
	return t.next.RoundTrip(r)
}

// announce adds a timeout to those in h, of which the shortest counts.
func announce(h http.Header, d time.Duration) {
	h[headerTimeout] = append(h[headerTimeout], strconv.FormatInt(d.Milliseconds(), 10))
}
