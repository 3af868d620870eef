package curfewhttp

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"strings"
)

// net/http sends a request again on its own in two cases where it may have run:
// over HTTP/1 if it has an idempotency key and a reused connection breaks, and
// over HTTP/2 if the peer resets its stream with PROTOCOL_ERROR. This file
// prevents both, for requests that are not safe to repeat.

// preventReplay takes from out what net/http needs for such a replay.
func (x *exchange) preventReplay(out *http.Request) {
	switch {
	case hasBody(out):
		// Without a key, HTTP/1 replays only what it never wrote, which is welcome.
		if x.keyed || !x.host.http1.Load() {
			out.GetBody = nil
		}
	case x.keyed:
		// net/http looks only for the canonical spelling; the wire ignores case.
		for _, header := range keyHeaders {
			if values, ok := out.Header[header]; ok {
				delete(out.Header, header)
				out.Header[strings.ToLower(header)] = values
			}
		}
	}
}

var errReplayStopped = errors.New("the server reset the stream after the request was sent")

// guard returns a context that w cancels if HTTP/2 begins to replay the request
// all the same, as it does one with no body.
func (w *watch) guard(ctx context.Context, expectHTTP1 bool) context.Context {
	w.expectHTTP1 = expectHTTP1
	ctx, w.stopReplay = context.WithCancelCause(ctx) // ends with the attempt
	return ctx
}

// checkReplay runs each time the request is given a connection. HTTP/2 looks at
// the context again before it writes.
func (w *watch) checkReplay(conn net.Conn) {
	if w.stopReplay == nil {
		return
	}
	if w.mayBeHTTP2.Load() && w.wroteHeaders.Load() {
		w.replayStopped.Store(true)
		w.stopReplay(errReplayStopped)
	}
	if secure, ok := conn.(*tls.Conn); ok {
		w.mayBeHTTP2.Store(secure.ConnectionState().NegotiatedProtocol == "h2")
	} else {
		w.mayBeHTTP2.Store(!w.expectHTTP1)
	}
}

// refusedStream reports whether err says that HTTP/2 did not process a request
// which it could not replay. net/http passes the reason on only as text.
func refusedStream(err error) bool {
	text := err.Error()
	return strings.Contains(text, "http2: Transport: cannot retry err [") &&
		(strings.Contains(text, "; REFUSED_STREAM") || strings.Contains(text, "graceful shutdown GOAWAY"))
}
