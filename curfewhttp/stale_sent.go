package curfewhttp

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync"
)

// sentHeaders are those that net/http has written for a request, in any attempt.
// A transport below may have added the user's credentials, which the key of a
// copy would lack, and the response need not show that.
type sentHeaders struct {
	trace httptrace.ClientTrace

	mu     sync.Mutex // an attempt can still be writing when another is answered
	fields []headerField
}

type headerField struct {
	name   string
	values []string
}

// watch returns a context under which s learns of the headers not in ignored.
func (s *sentHeaders) watch(ctx context.Context, ignored map[string]bool) context.Context {
	s.trace.WroteHeaderField = func(name string, values []string) {
		if ignored[name] || isTransportHeader(name) {
			return
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.fields = append(s.fields, headerField{name, values})
	}
	return httptrace.WithClientTrace(ctx, &s.trace)
}

// isTransportHeader reports whether net/http adds this header by itself.
func isTransportHeader(name string) bool {
	return strings.HasPrefix(name, ":") || name == "Host" ||
		strings.EqualFold(name, "Accept-Encoding") || strings.EqualFold(name, "Proxy-Authorization")
}

// addedBelow returns the name of a header that a transport below has added or
// changed, or "".
func (g *staleGet) addedBelow() string {
	given := givenHeaders{header: g.req.Header}
	if out := g.resp.Request; out != nil { // all that a transport without trace hooks tells
		for name, values := range out.Header {
			if !g.t.ignored[name] && !given.cover(name, values) {
				return name
			}
		}
	}
	g.headers.mu.Lock()
	defer g.headers.mu.Unlock()
	for _, f := range g.headers.fields {
		if !given.cover(f.name, f.values) {
			return f.name
		}
	}
	return ""
}

// givenHeaders are those that a request had when its key was made.
type givenHeaders struct {
	header http.Header
	pieces map[headerPiece]bool // made on demand
}

// A headerPiece lasts through what happens on the way: HTTP/2 splits cookies,
// and curfew's proxy joins the lines of baggage.
type headerPiece struct{ name, text string }

// proxyBaggage begins the member by which curfew's proxy knows a request.
const proxyBaggage = "curfew-context="

// cover reports whether what was sent under name was all given.
func (h *givenHeaders) cover(name string, sent []string) bool {
	if slices.Equal(h.header.Values(name), sent) {
		return true
	}
	if h.pieces == nil {
		h.pieces = make(map[headerPiece]bool)
		for name, values := range h.header {
			for _, piece := range piecesOf(name, values) {
				h.pieces[piece] = true
			}
		}
	}
	return !slices.ContainsFunc(piecesOf(name, sent), func(piece headerPiece) bool {
		return !h.pieces[piece] && !strings.HasPrefix(piece.text, proxyBaggage)
	})
}

func piecesOf(name string, values []string) (pieces []headerPiece) {
	name = http.CanonicalHeaderKey(name)
	for _, value := range values {
		for text := range strings.FieldsFuncSeq(value, func(r rune) bool { return r == ',' || r == ';' }) {
			pieces = append(pieces, headerPiece{name, strings.TrimSpace(text)})
		}
	}
	return pieces
}

// warnOfHeader explains, once, why there will be no copies.
func (t *StaleTransport) warnOfHeader(ctx context.Context, header string) {
	t.warned.Do(func() {
		cmp.Or(t.options.Degradation.Logger, slog.Default()).WarnContext(ctx,
			"curfew: no copy is kept, because a transport below adds a header that may identify the user; "+
				"add it above the StaleTransport, or list it in StaleOptions.IgnoreHeaders",
			"name", t.d.Stats().Name, "header", header)
	})
}
