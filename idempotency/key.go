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

// keyIn returns the key in h, which is empty if it is malformed or ambiguous.
func keyIn(h http.Header) (key string, present bool) {
	values := h[KeyHeader]
	if len(values) == 0 {
		values = h[oldKeyHeader]
	}
	if len(values) == 0 {
		return "", false
	}
	if slices.ContainsFunc(values, func(v string) bool { return v != values[0] }) {
		return "", true
	}
	return parseKey(values[0]), true
}

// parseKey reads the quoted string that the IETF draft asks for, or the bare one
// that most clients send. It returns "" for a malformed value.
func parseKey(value string) string {
	if quoted, ok := strings.CutPrefix(value, `"`); ok {
		value = unquote(quoted)
	}
	if !validKey(value) {
		return ""
	}
	return value
}

// unquote reads a structured string (RFC 8941) from after its opening quote.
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
