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

// A refusal is the answer to a request that was not admitted. Under overload
// thousands in a row are the same, so a Server keeps the latest.
type refusal struct {
	cause curfew.Error
	problem
}

func (s *Server) refuse(w http.ResponseWriter, r *http.Request, err *curfew.Error) {
	latest := s.refusal.Load()
	if latest == nil || latest.cause != *err {
		latest = newRefusal(err)
		s.refusal.Store(latest)
	}
	latest.write(w, r)
}

func newRefusal(err *curfew.Error) *refusal {
	status, signals := http.StatusServiceUnavailable, []field{{wire.Outcome, wire.OutcomeNotRun}}
	switch err.Reason {
	case curfew.ReasonOverloaded:
		signals = append(signals, field{"Retry-After", wire.FormatRetryAfter(err.RetryAfter)}, field{wire.Retry, wire.RetryNo})
	case curfew.ReasonDraining:
		signals = append(signals, field{"Connection", "close"}) // so that the retry can reach another process
	default:
		status = http.StatusGatewayTimeout
	}
	return &refusal{*err, newProblem(status, err.Error(), signals...)}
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

func writeProblem(w http.ResponseWriter, r *http.Request, status int, detail string) {
	p := newProblem(status, detail)
	p.write(w, r)
}

// A problem is an answer with problem details, as in RFC 9457.
type problem struct {
	status int
	detail string
	header []field
	body   []byte
}

type field struct{ name, value string }

func newProblem(status int, detail string, header ...field) problem {
	body, _ := json.Marshal(struct { // strings and a number always encode
		Title  string `json:"title"`
		Status int    `json:"status"`
		Detail string `json:"detail"`
	}{http.StatusText(status), status, detail})
	return problem{status, detail, append(header,
		field{"Content-Type", "application/problem+json"}, field{"Content-Length", strconv.Itoa(len(body))}, field{"Cache-Control", "no-store"}), body}
}

func (p *problem) write(w http.ResponseWriter, r *http.Request) {
	h, values := w.Header(), make([]string, len(p.header))
	if len(h) > 0 {
		for _, stale := range [...]string{"Content-Encoding", "Content-Disposition", "Etag", "Last-Modified"} {
			delete(h, stale)
		}
	}
	for i, f := range p.header {
		values[i] = f.value
		h[f.name] = values[i : i+1 : i+1]
	}
	if isGRPC(r.Header) {
		writeGRPCProblem(w, p.status, p.detail)
		return
	}
	w.WriteHeader(p.status)
	_, _ = w.Write(p.body) // the caller may have left
}
