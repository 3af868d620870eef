package idempotency

import (
	"net/http"
	"slices"
	"strings"
)

// credentialWords mark the headers that may tell one caller from another. The
// list errs towards too many, which refuses a retry; too few would give one
// caller another's answer.
var credentialWords = []string{"auth", "cookie", "token", "key", "secret", "session", "cert", "user", "tenant", "account"}

func isCredential(header string) bool {
	if header == KeyHeader || header == oldKeyHeader || header == "User-Agent" {
		return false
	}
	header = strings.ToLower(header)
	return slices.ContainsFunc(credentialWords, func(word string) bool { return strings.Contains(header, word) })
}

// credentialsOf returns all in r that looks like credentials, in a fixed order.
func credentialsOf(r *http.Request) string {
	var names []string
	for name := range r.Header {
		if isCredential(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	var all []byte
	for _, name := range names {
		for _, value := range r.Header[name] {
			all = appendString(appendString(all, name), value)
		}
	}
	if r.TLS != nil && len(r.TLS.PeerCertificates) > 0 {
		all = appendString(all, string(r.TLS.PeerCertificates[0].Raw))
	}
	return string(all)
}
