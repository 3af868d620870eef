package curfewhttp

import (
	"net/http"
	"strings"
)

// first is Header.Get for a key that is already canonical.
func first(h http.Header, key string) string {
	if values := h[key]; len(values) > 0 {
		return values[0]
	}
	return ""
}

const eventStream = "text/event-stream"

func isEventStream(h http.Header) bool {
	value := first(h, "Content-Type")
	return len(value) >= len(eventStream) && strings.EqualFold(value[:len(eventStream)], eventStream)
}

// asksForStream reports whether r is for an upgrade, a tunnel or an event stream.
func asksForStream(r *http.Request) bool {
	return len(r.Header["Upgrade"]) > 0 || r.Method == http.MethodConnect || strings.Contains(first(r.Header, "Accept"), eventStream)
}

func hasBody(r *http.Request) bool { return r.Body != nil && r.Body != http.NoBody }

// smallBody is the size up to which a body fits the buffers of any connection,
// so that sending it is not a transfer worth watching.
const smallBody = 64 << 10

func hasSmallBody(r *http.Request) bool { return r.ContentLength > 0 && r.ContentLength <= smallBody }
