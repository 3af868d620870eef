package curfewhttp

import (
	"net/http"
	"strings"
)

// keyHeaders are the headers that make net/http replay a request of any method.
var keyHeaders = [...]string{"Idempotency-Key", "X-Idempotency-Key"}

// preventReplay keeps net/http from sending a keyed request again on its own, as
// it does when a reused HTTP/1 connection breaks. The request may have run by
// then. All its other replays are of requests that the server has not begun.
func preventReplay(out *http.Request) {
	if hasBody(out) {
		out.GetBody = nil
		return
	}
	// net/http looks only for the canonical spelling; the wire ignores case.
	for _, header := range keyHeaders {
		if values, ok := out.Header[header]; ok {
			delete(out.Header, header)
			out.Header[strings.ToLower(header)] = values
		}
	}
}

// refusedStream reports whether err says that HTTP/2 did not process a request
// which it could not replay. net/http passes the reason on only as text.
func refusedStream(err error) bool {
	text := err.Error()
	return strings.Contains(text, "http2: Transport: cannot retry err [") &&
		(strings.Contains(text, "; REFUSED_STREAM") || strings.Contains(text, "graceful shutdown GOAWAY"))
}
