package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"

	"github.com/curfew-go/curfew"
)

// A location is a Target's URLs, taken apart.
type location struct {
	scheme    string   // as a pool knows it
	host      string   // of the first URL, as it was written
	addresses []string // host:port of each URL
	replicas  curfew.Replicas
	tlsName   string // if it is not that of the address
}

var schemes = map[string]struct{ inPool, port string }{
	"http":  {schemePlain, "80"},
	"h2c":   {schemeH2C, "80"},
	"https": {schemeSecure, "443"},
}

func (t Target) locate() (location, error) {
	var l location
	switch {
	case len(t.URLs) == 0:
		return l, errors.New("there is no URL to forward to")
	case t.DNS != "" && len(t.URLs) > 1:
		return l, errors.New("replicas come from DNS or from several URLs, not from both")
	case t.Stale < 0:
		return l, fmt.Errorf("stale is %v, and cannot be negative", t.Stale)
	}
	for i, raw := range t.URLs {
		u, err := parseTarget(raw)
		if err != nil {
			return l, err
		}
		scheme := schemes[u.Scheme]
		address := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), scheme.port))
		switch {
		case i == 0:
			l.scheme, l.host = scheme.inPool, u.Host
		case scheme.inPool != l.scheme:
			return l, fmt.Errorf("replicas must share one scheme, and %s and %s do not", t.URLs[0], raw)
		case slices.Contains(l.addresses, address):
			return l, fmt.Errorf("the replica %s is given twice", address)
		}
		l.addresses = append(l.addresses, address)
		if t.DNS != "" {
			l.replicas.DNS, l.tlsName = t.DNS, u.Hostname()
		}
	}
	if len(l.addresses) > 1 {
		l.replicas.Addresses = l.addresses
	}
	return l, l.replicas.Validate()
}

func parseTarget(raw string) (*url.URL, error) {
	// These come first, so that no message quotes a password or a query.
	if strings.ContainsAny(raw, "@?#") {
		return nil, errors.New("a URL to forward to takes no credentials, query or fragment")
	}
	u, err := url.Parse(raw)
	switch {
	case err != nil, schemes[u.Scheme].port == "", u.Hostname() == "", u.Port() != "" && !isPort(u.Port()):
		return nil, fmt.Errorf("cannot forward to %q; give an http, https or h2c URL, as in http://127.0.0.1:9000", raw)
	case u.Path != "" && u.Path != "/":
		return nil, fmt.Errorf("cannot forward to %q, since paths pass unchanged; write %s://%s", raw, u.Scheme, u.Host)
	}
	return u, nil
}

// aim points the request at l, with the path and the query as they arrived.
// Left alone, ReverseProxy drops parameters that it cannot parse, and net/url
// escapes such bytes as '|' and '{'.
func (l *location) aim(r *httputil.ProxyRequest) {
	out := r.Out.URL
	out.Scheme, out.Host, out.User, out.Opaque = l.scheme, l.host, nil, ""
	out.RawQuery = r.In.URL.RawQuery
	switch {
	case out.RawPath == "" || out.RawPath == out.EscapedPath():
	case strings.HasPrefix(out.RawPath, "//"): // if opaque, it would be sent as a host
		out.RawPath = escapeIllegal(out.RawPath)
	default:
		out.Opaque = out.RawPath
	}
}

// escapeIllegal escapes only the bytes that may not stand in a path. On meeting
// one, net/url would encode the whole path anew, and turn "%2F" into a slash.
func escapeIllegal(path string) string {
	var escaped []byte
	for _, c := range []byte(path) {
		if c <= ' ' || c > '~' || strings.IndexByte("\"#<>\\^`{|}", c) >= 0 {
			escaped = fmt.Appendf(escaped, "%%%02X", c)
		} else {
			escaped = append(escaped, c)
		}
	}
	return string(escaped)
}
