package curfewhttp

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/internal/wire"
)

// A StatusError stands for a response with a status of 400 or above, or with a
// gRPC error, in [curfew.Policy].Classify and in events. The caller gets the
// response itself.
type StatusError struct {
	Code   int
	Header http.Header
}

func (e *StatusError) Error() string {
	if code := grpcCode(e.Header); code != 0 {
		return "gRPC status " + strconv.Itoa(code)
	}
	return strings.TrimSpace("status " + strconv.Itoa(e.Code) + " " + http.StatusText(e.Code))
}

var errNoResponse = errors.New("the wrapped transport returned neither a response nor an error")

// notSent is the verdict on a request that could not be made ready.
func notSent(err error) curfew.Verdict {
	return curfew.Verdict{Err: err, Outcome: curfew.OutcomeAbandoned, Unsent: true}
}

func responseVerdict(resp *http.Response) curfew.Verdict {
	code, h := resp.StatusCode, resp.Header
	if code < http.StatusBadRequest {
		return grpcVerdict(h)
	}
	v := curfew.Verdict{
		Err:        &StatusError{Code: code, Header: h},
		Spent:      first(h, wire.Retry) == wire.RetryNo,
		RetryAfter: wire.RetryAfter(h, time.Now()),
	}
	notRun := first(h, wire.Outcome) == wire.OutcomeNotRun
	switch {
	case notRun && code == http.StatusGatewayTimeout:
		v.Outcome, v.Unsent, v.Late = curfew.OutcomeRefused, true, true
	case notRun && (v.Spent || v.RetryAfter > 0): // overloaded
		v.Outcome, v.Unsent, v.Spent = curfew.OutcomeRefused, true, true
	case notRun: // shutting down
		v.Outcome = curfew.OutcomeNotRun
	case code == http.StatusServiceUnavailable && len(h["X-Envoy-Overloaded"]) > 0:
		v.Outcome, v.Spent = curfew.OutcomeRefused, true
	case code == http.StatusTooManyRequests:
		v.Outcome = curfew.OutcomeRefused
	case first(h, "X-Yataxi-Deadline-Expired") != "":
		v.Outcome, v.Late = curfew.OutcomeFailed, true
	case isFailure(code):
		v.Outcome = curfew.OutcomeFailed
	default:
		v.Outcome = curfew.OutcomeAnswered
	}
	return v
}

func isFailure(status int) bool {
	switch status {
	case http.StatusRequestTimeout, http.StatusInternalServerError, http.StatusBadGateway,
		http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	return false
}

func (x *exchange) errorVerdict(err error, w *watch) curfew.Verdict {
	v := curfew.Verdict{Err: err, Outcome: curfew.OutcomeUnknown}
	_, standard := x.t.base.(*http.Transport)
	connections := w.connections.Load()
	switch {
	case w.inSource.Load():
		v.Outcome, v.Unsent = curfew.OutcomeAbandoned, w.asked.Load() && connections == 0
	case connections == 0 && (w.asked.Load() || isDialError(err)):
		v.Outcome, v.Final = curfew.OutcomeNotRun, isLasting(err)
	case connections == 0 && standard:
		// net/http found the request invalid, unless it left it to a registered protocol.
		v.Outcome, v.Unsent = curfew.OutcomeAbandoned, strings.HasPrefix(x.req.URL.Scheme, "http") || x.req.URL.Scheme == ""
	case refusedStream(err) && (connections == 1 || standard):
		v.Outcome = curfew.OutcomeNotRun
	}
	return v
}

func isDialError(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}

// isLasting reports whether a failure to connect would only happen again.
func isLasting(err error) bool {
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return dns.IsNotFound
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	return untrusted || notTLS
}
