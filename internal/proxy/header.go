package proxy

import (
	"net/http"
	"strings"
)

// The headers that the proxy reads or writes itself, in canonical form.
const (
	headerTimeout  = "Curfew-Timeout-Ms"
	headerAttempt  = "Curfew-Attempt"
	headerPriority = "Curfew-Priority"
	headerVoucher  = "Curfew-Voucher"
	headerOutcome  = "Curfew-Outcome"
	headerRetry    = "Curfew-Retry"
	headerContext  = "Curfew-Context"
	headerBaggage  = "Baggage"
	headerStatus   = "Proxy-Status"

	outcomeNotRun = "not-run"
	retryNo       = "no"
)

// first is Header.Get for a key that is already canonical.
func first(h http.Header, key string) string {
	if values := h[key]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// isGRPC is false for gRPC-Web, which works over HTTP/1.
func isGRPC(h http.Header) bool {
	rest, ok := strings.CutPrefix(first(h, "Content-Type"), "application/grpc")
	return ok && (rest == "" || rest[0] == '+' || rest[0] == ';')
}

// isFailure reports whether an answer's head already shows it to be an error.
func isFailure(status int, h http.Header) bool {
	code := first(h, "Grpc-Status")
	return status >= http.StatusBadRequest || code != "" && code != "0"
}

// declineH2C removes an offer to upgrade to HTTP/2, which curl and Java's client
// make unasked. If the application took it, all further requests on the
// connection would pass through a tunnel, with no admission.
func declineH2C(h http.Header) {
	for _, offer := range h["Upgrade"] {
		if strings.Contains(strings.ToLower(offer), "h2c") {
			delete(h, "Upgrade")
			delete(h, "Http2-Settings")
		}
	}
}
