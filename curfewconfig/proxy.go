package curfewconfig

import (
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// Inbound tells "curfew proxy" how to stand in front of a service. Each key
// means the same as the flag of that name.
type Inbound struct {
	// Listen is the address that callers connect to, such as ":8080".
	Listen string

	// To lists the URLs of the application, one for each replica.
	To []string

	// Admin is the address for metrics, health and state. Empty means none.
	Admin string

	// Idempotency turns idempotency keys on. It is "memory", or the URL of a
	// PostgreSQL or Redis server.
	Idempotency string

	// Stale is how old an answer may be and still stand in for a failure.
	// Zero means no stale answers.
	Stale time.Duration

	// Grace is how long requests may take to finish once the proxy is told to
	// stop. Zero means the flag's default.
	Grace time.Duration

	// TLS makes the listener speak TLS. Nil means plain text.
	TLS *TLS
}

// TLS names the files of a listener's certificate.
type TLS struct {
	// Cert is the path of the certificate chain, in PEM.
	Cert string

	// Key is the path of the private key, in PEM.
	Key string
}

// Outbound tells "curfew proxy" how to carry a call.
type Outbound struct {
	// Listen is the loopback address that the application sends the call to,
	// such as "127.0.0.1:9001".
	Listen string

	// To lists the URLs of the dependency, one for each replica.
	To []string

	// DNS is a "name:port" whose addresses are the replicas of the one URL in To.
	DNS string

	// Stale is how old an answer may be and still stand in for a failure.
	// Zero means no stale answers.
	Stale time.Duration
}

func (p *Inbound) validate(v *validator, at Source) {
	v.address(at, "listen", p.Listen)
	v.address(at, "admin", p.Admin)
	v.urls(at, p.To)
	v.require(p.Stale >= 0, at, "stale", "must not be negative")
	v.require(p.Grace >= 0, at, "grace", "must not be negative")
	v.require(p.TLS == nil || p.TLS.Cert != "" && p.TLS.Key != "", at, "tls", `needs both "cert" and "key"`)
	scheme, _, isURL := strings.Cut(p.Idempotency, "://")
	v.require(p.Idempotency == "" || p.Idempotency == "memory" || isURL && scheme != "", at, "idempotency",
		"must be memory, or a URL such as postgres://db/keys or redis://cache:6379")
}

func (p *Outbound) validate(v *validator, at Source) {
	v.address(at, "listen", p.Listen)
	v.address(at, "dns", p.DNS)
	v.urls(at, p.To)
	v.require(p.Stale >= 0, at, "stale", "must not be negative")
	v.require(p.Listen == "" || isLoopback(p.Listen), at, "listen",
		"must be a loopback address such as 127.0.0.1:9001, or others could call out through it")
	v.require(p.Listen == "" || len(p.To) > 0, at, "listen", `needs "to" beside it, with the dependency's URL`)
	v.require(p.DNS == "" || len(p.To) == 1, at, "dns", `needs exactly one URL in "to", for the scheme and the Host header`)
}

func (v *validator) address(at Source, key, address string) {
	if address == "" {
		return
	}
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	v.require(err == nil, at, key, "must be a host and a port, such as 127.0.0.1:8080")
}

// urls never quotes a URL, which may hold a password.
func (v *validator) urls(at Source, urls []string) {
	for i, text := range urls {
		u, err := url.Parse(text)
		if err != nil || u.Scheme == "" || u.Host == "" && u.Path == "" {
			v.add(at.At("to", strconv.Itoa(i)), "to must be a URL with a scheme, such as http://127.0.0.1:9000")
		}
	}
}

func isLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}
