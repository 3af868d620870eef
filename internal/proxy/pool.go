package proxy

import (
	"crypto/tls"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	// abandonedDial ends a dial that no attempt waits for any more.
	abandonedDial = 30 * time.Second

	// A server that closes an idle connection just as a POST goes out leaves it
	// in doubt whether that ran. Gunicorn closes after 2 s, Node and Uvicorn
	// after 5, so connections that are cheap to make again are dropped first.
	plainIdle = time.Second
	otherIdle = 90 * time.Second

	maxIdleConns = 1024

	// An HTTP/2 connection outlives the requests that time out on it, so only a
	// ping finds a dead one. gRPC servers hang up on more than one in 5 minutes.
	pingAfter = 6 * time.Minute
)

// The schemes of a request on its way to a pool. The real one is put in last,
// since curfewhttp would give all replicas over https the same TLS name.
const (
	schemePlain  = "http"
	schemeH2C    = "h2c"
	schemeSecure = "tls"
)

// A pool holds the connections to one target, and picks the protocol for each
// request. Over TLS that is negotiated. Without, it is HTTP/1.1, except for
// gRPC and for a target whose scheme is h2c.
type pool struct {
	options    Options
	transports atomic.Pointer[transports]
}

type transports struct {
	tlsName string // empty for the name of each address

	plain, h2c, secure, secureHTTP1 *http.Transport
}

// setTLSName sets the name that certificates must have. Connections last while
// it does not change.
func (p *pool) setTLSName(name string) {
	if old := p.transports.Load(); old != nil && old.tlsName == name {
		return
	}
	var http1, h2c, either http.Protocols
	http1.SetHTTP1(true)
	h2c.SetUnencryptedHTTP2(true)
	either.SetHTTP1(true)
	either.SetHTTP2(true)
	p.closeIdle()
	p.transports.Store(&transports{
		tlsName:     name,
		plain:       p.newTransport(&http1, name, plainIdle),
		h2c:         p.newTransport(&h2c, name, otherIdle),
		secure:      p.newTransport(&either, name, otherIdle),
		secureHTTP1: p.newTransport(&http1, name, otherIdle),
	})
}

func (p *pool) newTransport(protocols *http.Protocols, tlsName string, idle time.Duration) *http.Transport {
	return &http.Transport{
		Protocols:             protocols,
		DialContext:           p.options.Dial,
		TLSClientConfig:       &tls.Config{ServerName: tlsName, RootCAs: p.options.Roots},
		TLSHandshakeTimeout:   abandonedDial,
		DisableCompression:    true, // bodies pass as they are
		MaxIdleConnsPerHost:   maxIdleConns,
		IdleConnTimeout:       idle,
		ExpectContinueTimeout: time.Second,
		HTTP2:                 &http.HTTP2Config{SendPingTimeout: pingAfter},
	}
}

func (p *pool) RoundTrip(r *http.Request) (*http.Response, error) {
	t, scheme := p.transports.Load(), r.URL.Scheme
	upgrade := len(r.Header["Upgrade"]) > 0 // exists in HTTP/1.1 only
	switch {
	case scheme == schemeSecure && upgrade:
		return t.secureHTTP1.RoundTrip(withScheme(r, "https"))
	case scheme == schemeSecure:
		return t.secure.RoundTrip(withScheme(r, "https"))
	case !upgrade && (scheme == schemeH2C || isGRPC(r.Header)):
		return t.h2c.RoundTrip(withScheme(r, "http"))
	default:
		return t.plain.RoundTrip(withScheme(r, "http"))
	}
}

func withScheme(r *http.Request, scheme string) *http.Request {
	if r.URL.Scheme != scheme {
		r = new(*r)
		r.URL = new(*r.URL)
		r.URL.Scheme = scheme
	}
	return r
}

func (p *pool) closeIdle() {
	if t := p.transports.Load(); t != nil {
		for _, transport := range [...]*http.Transport{t.plain, t.h2c, t.secure, t.secureHTTP1} {
			transport.CloseIdleConnections()
		}
	}
}
