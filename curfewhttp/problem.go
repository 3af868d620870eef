package curfewhttp

import (
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/internal/wire"
)

// refuse answers a request that was not admitted.
func refuse(w http.ResponseWriter, err *curfew.Error) {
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
	writeProblem(w, status, err.Error())
}

// writeProblem answers with problem details, as in RFC 9457.
func writeProblem(w http.ResponseWriter, status int, detail string) {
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
