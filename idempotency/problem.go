package idempotency

import (
	"encoding/json"
	"errors"
	"net/http"
)

var (
	errKeyRequired = errors.New("idempotency: this request needs an " + KeyHeader + " header; it did not run")
	errBodyBroken  = errors.New("idempotency: the body could not be read to its end; the request did not run")
	errBodyStalled = errors.New("idempotency: the body did not arrive in time; the request did not run")
	errBodyTooLong = errors.New("idempotency: the body is longer than the server allows; the request did not run")
	errOutOfTime   = errors.New("idempotency: the handler ran out of time (idempotency.Options.Timeout); it may have run")
	errCutShort    = errors.New("idempotency: the handler's answer was cut short; it may have run")
)

// problems gives the status for each error.
var problems = [...]struct {
	err    error
	status int
	repeat bool // the caller should come back
}{
	{ErrBadKey, http.StatusBadRequest, false},
	{errKeyRequired, http.StatusBadRequest, false},
	{errBodyBroken, http.StatusBadRequest, false},
	{errBodyStalled, http.StatusRequestTimeout, false},
	{ErrInProgress, http.StatusConflict, true},
	{ErrNotKept, http.StatusGone, false},
	{errBodyTooLong, http.StatusRequestEntityTooLarge, false},
	{errSpoolTooLarge, http.StatusRequestEntityTooLarge, false},
	{ErrOtherRequest, http.StatusUnprocessableEntity, false},
	{ErrOtherCredentials, http.StatusUnprocessableEntity, false},
	{ErrFailed, http.StatusInternalServerError, false},
	{ErrUnavailable, http.StatusServiceUnavailable, true},
	{ErrUncommitted, http.StatusServiceUnavailable, true},
	{errSpoolFailed, http.StatusServiceUnavailable, true},
	{errOutOfTime, http.StatusGatewayTimeout, false},
}

// problem returns problem details for err, as in RFC 9457. They leave out its
// cause, which may name the store. firstStatus is that of an answer not kept.
func (h *handler) problem(err error, firstStatus int) *answer {
	a := &answer{status: http.StatusInternalServerError, header: http.Header{
		"Content-Type":  {"application/problem+json"},
		"Cache-Control": {"no-store"},
	}}
	page := h.options.Documentation
	if page != "" {
		a.header.Set("Link", "<"+page+`>; rel="describedby"`)
	}
	detail := errCutShort
	for _, p := range problems {
		if errors.Is(err, p.err) {
			if a.status, detail = p.status, p.err; p.repeat {
				a.header.Set("Retry-After", "1")
			}
			break
		}
	}
	a.body, _ = json.Marshal(struct { // strings and numbers always encode
		Type        string `json:"type,omitzero"`
		Title       string `json:"title"`
		Status      int    `json:"status"`
		Detail      string `json:"detail"`
		FirstStatus int    `json:"firstStatus,omitzero"`
	}{page, http.StatusText(a.status), a.status, detail.Error(), firstStatus})
	return a
}
