package idempotency

import (
	"net/http"
	"slices"
	"strings"
)

const (
	// KeyHeader carries the key of an HTTP request.
	KeyHeader = "Idempotency-Key"

	// ReplayedHeader is "true" on an answer to a duplicate whose work has ended.
	ReplayedHeader = "Idempotent-Replayed"

	// oldKeyHeader is honoured because net/http and curfewhttp repeat a request for it.
	oldKeyHeader = "X-Idempotency-Key"

	maxKeyLength = 255
)

func validKey(key string) bool {
	return key != "" && len(key) <= maxKeyLength && !strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' })
}

// keyValues returns the lines of the header that carries the key in h.
func keyValues(h http.Header) []string {
	if values := h[KeyHeader]; len(values) > 0 {
		return values
	}
	return h[oldKeyHeader]
}

// KeyIn returns the key in the values of a header, or of gRPC metadata. It reads
// the quoted string that the IETF draft asks for, and the bare one that most
// clients send. The error is [ErrBadKey] unless they give exactly one valid key.
func KeyIn(values []string) (string, error) {
	if len(values) == 0 || slices.ContainsFunc(values, func(v string) bool { return v != values[0] }) {
		return "", ErrBadKey
	}
	key, quoted := strings.CutPrefix(values[0], `"`)
	if quoted {
		key = unquote(key)
	}
	if !validKey(key) {
		return "", ErrBadKey
	}
	return key, nil
}

// unquote reads a structured string (RFC 8941) from after its opening quote.
// It returns "" for a malformed one.
func unquote(s string) string {
	key := make([]byte, 0, 64)
	for i := 0; i < len(s); i++ {
		switch last := i == len(s)-1; {
		case s[i] == '"' && last:
			return string(key)
		case s[i] == '\\' && !last && (s[i+1] == '"' || s[i+1] == '\\'):
			i++
		case s[i] == '"', s[i] == '\\':
			return ""
		}
		key = append(key, s[i])
	}
	return ""
}

// needsKey reports whether method is not safe to repeat without a key.
func needsKey(method string) bool {
	return !ignoresKey(method) && method != http.MethodPut && method != http.MethodDelete
}

// ignoresKey reports whether method has no effect that a key could guard.
func ignoresKey(method string) bool {
	switch method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodConnect:
		return true
	}
	return false
}
