package idempotency

import (
	"crypto/tls"
	"slices"
	"strings"
)

// credentialWords mark the headers that may tell one caller from another. The
// list errs towards too many, which refuses a retry; too few would give one
// caller another's answer.
var credentialWords = []string{
	"account", "auth", "cert", "client-id", "consumer", "cookie", "credential", "email", "identity",
	"jwt", "key", "password", "principal", "secret", "session", "tenant", "token", "user",
}

func isCredential(header string) bool {
	switch header = strings.ToLower(header); header {
	case "idempotency-key", "x-idempotency-key", "user-agent", ":authority":
		return false
	}
	return slices.ContainsFunc(credentialWords, func(word string) bool { return strings.Contains(header, word) })
}

// Credentials returns a value for [Request].Credentials: every header whose name
// suggests that it identifies a caller, and the client certificate of conn,
// which may be nil. header may be an http.Header or gRPC metadata.
func Credentials(header map[string][]string, conn *tls.ConnectionState) string {
	var names []string
	for name := range header {
		if isCredential(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	var all []byte
	for _, name := range names {
		for _, value := range header[name] {
			all = appendString(appendString(all, name), value)
		}
	}
	if conn != nil && len(conn.PeerCertificates) > 0 {
		all = appendString(all, string(conn.PeerCertificates[0].Raw))
	}
	return string(all)
}
