package proxy

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"syscall"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
	"github.com/curfew-go/curfew/idempotency"
)

// errorOwnAnswer is RFC 9209's type for an answer that the proxy made without
// trying the next hop.
const errorOwnAnswer = "proxy_internal_response"

// proxyStatus returns our member of the Proxy-Status header for an error type.
func proxyStatus(errorType string, mayHaveRun bool) []string {
	details := "did not run"
	if mayHaveRun {
		details = "may have run"
	}
	return []string{"curfew; error=" + errorType + `; details="` + details + `"`}
}

// noteAnswer looks at an answer that is about to be passed on.
func noteAnswer(resp *http.Response) error {
	if resp.StatusCode >= http.StatusInternalServerError {
		resp.Header.Add(headerStatus, "curfew; received-status="+strconv.Itoa(resp.StatusCode))
	}
	if first(resp.Header, headerOutcome) == outcomeNotRun && isFailure(resp.StatusCode, resp.Header) {
		idempotency.NotRun(resp.Request.Context())
	}
	return nil
}

// answerFailure answers a request for which the target gave no answer.
func answerFailure(w http.ResponseWriter, r *http.Request, err error) {
	failure, ok := errors.AsType[*curfew.Error](err)
	if !ok { // ReverseProxy's own, about an upgrade
		failure = &curfew.Error{MayHaveRun: true, Err: err}
	}
	if !failure.MayHaveRun {
		idempotency.NotRun(r.Context())
		replyOf(w).unreached = failure.Reason == curfew.ReasonFailed
	}
	w.Header()[headerStatus] = proxyStatus(errorType(failure), failure.MayHaveRun)
	curfewhttp.WriteError(w, r, failure)
}

// deny refuses a request that the proxy never forwards.
func deny(w http.ResponseWriter, status int, why string) {
	w.Header()[headerStatus] = proxyStatus("http_request_denied", false)
	http.Error(w, "curfew: this is not an open proxy: "+why, status)
}

// errorType names a failure as RFC 9209 does.
func errorType(e *curfew.Error) string {
	switch e.Reason {
	case curfew.ReasonFailed:
		return causeType(e.Err)
	case curfew.ReasonTimeout:
		switch e.Phase {
		case curfew.PhasePool, curfew.PhaseConnect:
			return "connection_timeout"
		case curfew.PhaseSend:
			return "connection_write_timeout"
		default:
			return "http_response_timeout"
		}
	case curfew.ReasonBreakerOpen:
		return "destination_unavailable"
	case curfew.ReasonBulkheadFull:
		return "connection_limit_reached"
	default:
		return errorOwnAnswer
	}
}

func causeType(err error) string {
	op, _ := errors.AsType[*net.OpError](err)
	switch {
	case errors.As(err, new(*net.DNSError)):
		return "dns_error"
	case errors.Is(err, syscall.ECONNREFUSED):
		return "connection_refused"
	case op != nil && op.Op == "dial":
		return "destination_ip_unroutable"
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "tls_certificate_error"
	case errors.As(err, new(tls.RecordHeaderError)), errors.Is(err, http.ErrSchemeMismatch):
		return "tls_protocol_error"
	case op != nil && op.Op == "remote error":
		return "tls_alert_received"
	case op != nil, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "connection_terminated"
	default:
		return "http_protocol_error"
	}
}
