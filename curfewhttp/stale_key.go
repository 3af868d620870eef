package curfewhttp

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"net/http"
	"slices"
	"strings"

	"github.com/curfew-go/curfew/internal/wire"
)

// A digest stands for parts of a request, so that no credentials are kept.
type digest [sha256.Size]byte

var credentialHeaders = []string{"Authorization", "Cookie", "Proxy-Authorization"}

// anonymousHeaders say nothing about the user. Any other header might, as
// X-Api-Key and X-Tenant do, and servers seldom list those in Vary.
var anonymousHeaders = []string{
	"Cache-Control", "Connection", "Date", "If-Modified-Since", "If-None-Match", "Keep-Alive", "Pragma", "Priority",
	"Referer", "Sec-Fetch-Dest", "Sec-Fetch-Mode", "Sec-Fetch-Site", "Sec-Fetch-User", "Te", "User-Agent", "Via",

	wire.TimeoutMs, wire.Attempt, wire.Priority, wire.Voucher, wire.Tied, "Curfew-Context",
	"Connect-Timeout-Ms", "Expect-Within", "Grpc-Timeout", "X-Envoy-Attempt-Count",
	"X-Envoy-Expected-Rq-Timeout-Ms", "X-Envoy-Upstream-Rq-Timeout-Ms", "X-Yataxi-Client-Timeoutms",

	"B3", "Request-Id", "Sentry-Trace", "Traceparent", "Tracestate", "Uber-Trace-Id", "X-Amzn-Trace-Id",
	"X-B3-Flags", "X-B3-Parentspanid", "X-B3-Sampled", "X-B3-Spanid", "X-B3-Traceid", "X-Cloud-Trace-Context",
	"X-Correlation-Id", "X-Datadog-Parent-Id", "X-Datadog-Sampling-Priority", "X-Datadog-Tags", "X-Datadog-Trace-Id",
	"X-Request-Id", "X-Request-Start",
}

func ignoredHeaders(further []string) map[string]bool {
	ignored := make(map[string]bool)
	for _, name := range slices.Concat(anonymousHeaders, further) {
		ignored[http.CanonicalHeaderKey(name)] = true
		ignored[strings.ToLower(name)] = true // as HTTP/2 sends it
	}
	return ignored
}

// resourceOf identifies what req asks for, whoever asks.
func resourceOf(req *http.Request) digest {
	u := req.URL
	return sha256.Sum256(appendFields(make([]byte, 0, 256),
		u.Scheme, strings.ToLower(u.Host), strings.ToLower(cmp.Or(req.Host, u.Host)), u.RequestURI()))
}

// callerOf identifies who asks, by everything that might tell.
func callerOf(req *http.Request, ignored map[string]bool) digest {
	names := make([]string, 0, 16)
	for name := range req.Header {
		if !ignored[name] {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	b := appendFields(make([]byte, 0, 512), req.URL.User.String())
	for _, name := range names {
		b = appendFields(appendFields(b, name), req.Header[name]...)
	}
	return sha256.Sum256(b)
}

// variantOf identifies the values that h has for the named headers.
func variantOf(h http.Header, names []string) digest {
	if len(names) == 0 {
		return digest{}
	}
	var b []byte
	for _, name := range names {
		b = appendFields(b, h.Values(name)...)
	}
	return sha256.Sum256(b)
}

// appendFields writes lengths too, so that no two lists read the same.
func appendFields(b []byte, fields ...string) []byte {
	b = binary.AppendUvarint(b, uint64(len(fields)))
	for _, field := range fields {
		b = append(binary.AppendUvarint(b, uint64(len(field))), field...)
	}
	return b
}
