package curfewhttp

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"

	"github.com/curfew-go/curfew"
)

// SetReplicas sends the requests of one dependency to r, whose addresses are
// each a "host:port". name is as for [Transport.Dependency]. The Host header and
// the name in the TLS certificate remain those of the request's URL.
func (t *Transport) SetReplicas(name string, r curfew.Replicas) error {
	for i, address := range r.Addresses {
		if u, err := url.Parse("//" + address); err != nil || u.Host != address {
			return fmt.Errorf(`curfewhttp: Replicas.Addresses[%d] must be a "host:port", with no scheme, user or path`, i)
		}
	}
	return t.Dependency(name).SetReplicas(r)
}

// address points an outgoing request at a replica.
func address(out *http.Request, replica string) {
	out.Host, out.URL = cmp.Or(out.Host, out.URL.Host), new(*out.URL)
	out.URL.Host = replica
}

var errCannotName = errors.New("curfewhttp: replicas over https need an *http.Transport as the base, " +
	"so that the TLS name can be set; wrap the curfewhttp.Transport in other round trippers, not the reverse")

// baseFor returns the transport that reaches the host of u at replica.
func (t *Transport) baseFor(u *url.URL, replica string) (http.RoundTripper, error) {
	if replica == "" || u.Scheme != "https" {
		return t.base, nil
	}
	base, ok := t.base.(*http.Transport)
	if !ok {
		return nil, errCannotName
	}
	return t.named.get(base, u.Hostname()), nil
}

// namedBases holds a copy of the base transport for each TLS name, because
// net/http takes that name from the address that it dials.
type namedBases struct {
	mu     sync.Mutex
	byName map[string]*http.Transport
}

func (n *namedBases) get(base *http.Transport, name string) *http.Transport {
	n.mu.Lock()
	defer n.mu.Unlock()
	if named := n.byName[name]; named != nil {
		return named
	}
	if n.byName == nil || len(n.byName) >= maxHosts {
		n.closeIdle()
		n.byName = make(map[string]*http.Transport)
	}
	named := base.Clone()
	config := cmp.Or(named.TLSClientConfig, new(tls.Config))
	config.ServerName = cmp.Or(config.ServerName, name)
	// Having a TLS configuration would otherwise turn HTTP/2 off.
	named.TLSClientConfig, named.ForceAttemptHTTP2 = config, named.ForceAttemptHTTP2 || slices.Contains(config.NextProtos, "h2")
	n.byName[name] = named
	return named
}

func (n *namedBases) closeIdleConnections() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.closeIdle()
}

func (n *namedBases) closeIdle() {
	for _, named := range n.byName {
		named.CloseIdleConnections()
	}
}
