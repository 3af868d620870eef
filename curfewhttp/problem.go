package curfewhttp

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/internal/wire"
)

// refuse answers a request that was not admitted.
func refuse(w http.ResponseWriter, r *http.Request, err *curfew.Error) {
	h, status := w.Header(), http.StatusServiceUnavailable
	h[wire.Outcome] = []string{wire.OutcomeNotRun}
	switch err.Reason {
	case curfew.ReasonOverloaded:
		h["Retry-After"] = []string{wire.FormatRetryAfter(err.RetryAfter)}
		h[wire.Retry] = []string{wire.RetryNo}
	case curfew.ReasonDraining:
		h["Connection"] = []string{"close"} // so that the retry can reach another process
	default:
		status = http.StatusGatewayTimeout
	}
	writeProblem(w, r, status, err.Error())
}

// WriteError answers r with the status for the error of a call that was made for
// it: 504 if time ran out, 503 if the call was refused, and otherwise 502. An
// error that is not a [*curfew.Error] or a timeout gives 500. The answer tells
// the reason, but neither the dependency nor the cause, which are internal.
func WriteError(w http.ResponseWriter, r *http.Request, err error) {
	e, ok := errors.AsType[*curfew.Error](err)
	switch {
	case !ok && errors.Is(err, context.DeadlineExceeded):
		e = &curfew.Error{Reason: curfew.ReasonTimeout}
	case !ok:
		writeProblem(w, r, http.StatusInternalServerError, "the request failed")
		return
	}
	status, detail := http.StatusServiceUnavailable, "curfew: a call that the request needed ended with: "+e.Reason.String()
	if e.Timeout() {
		status = http.StatusGatewayTimeout
	} else if e.Reason == curfew.ReasonFailed || e.Reason == curfew.ReasonCanceled {
		status = http.StatusBadGateway
	}
	if e.Option != "" {
		detail += " (" + strings.TrimSuffix(e.Option+": "+e.Limit, ": ") + ")"
	}
	if e.RetryAfter > 0 {
		w.Header()["Retry-After"] = []string{wire.FormatRetryAfter(e.RetryAfter)}
	}
	writeProblem(w, r, status, detail)
}

// writeProblem answers with problem details, as in RFC 9457.
func writeProblem(w http.ResponseWriter, r *http.Request, status int, detail string) {
	if isGRPC(r.Header) {
		writeGRPCProblem(w, status, detail)
		return
	}
	body, _ := json.Marshal(struct { // strings and a number always encode
		Title  string `json:"title"`
		Status int    `json:"status"`
		Detail string `json:"detail"`
	}{http.StatusText(status), status, detail})

	h := w.Header()
	for _, stale := range [...]string{"Content-Encoding", "Content-Disposition", "Etag", "Last-Modified"} {
		delete(h, stale)
	}
	h["Content-Type"] = []string{"application/problem+json"}
	h["Content-Length"] = []string{strconv.Itoa(len(body))}
	h["Cache-Control"] = []string{"no-store"}
	w.WriteHeader(status)
	_, _ = w.Write(body) // the caller may have left
}
