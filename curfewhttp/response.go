package curfewhttp

import (
	"bufio"
	"context"
	"net"
	"net/http"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/internal/wire"
)

const (
	// lastWords is the time for an answer that begins after the deadline, and
	// for the unread body of a refused request.
	lastWords = 250 * time.Millisecond

	// buffered is how much net/http holds back before a write can block.
	buffered = 2 << 10

	// writeChunk is the unit in which progress of a long write is noticed.
	writeChunk = 64 << 10
)

// A response is the ResponseWriter of an admitted request. It sets the signals
// for the caller, and keeps a caller who stalls from holding the handler.
type response struct {
	http.ResponseWriter
	ticket  *curfew.Ticket
	request http.Request
	body    *requestBody
	guard   stallGuard

	status   int
	written  int
	graceEnd time.Time // set if the answer began after the deadline, or is an error just before it
	cut      bool      // a write has failed
	failed   bool      // the status is an error
	withheld bool      // a late 200 waits for its body
	duplex   bool
	hijacked bool
	finished bool
	ownsForm bool // no multipart form was parsed before admission
}

func newResponse(w http.ResponseWriter, r *http.Request, body *requestBody, t *curfew.Ticket) *response {
	rw := &response{ResponseWriter: w, ticket: t, request: *r.WithContext(t.Context())}
	rw.guard.w, rw.guard.ticket, rw.ownsForm = w, t, r.MultipartForm == nil
	if body != nil {
		body.rw, rw.body, rw.request.Body = rw, body, body
	}
	return rw
}

// Unwrap serves [http.ResponseController].
func (rw *response) Unwrap() http.ResponseWriter { return rw.ResponseWriter }

func (rw *response) WriteHeader(status int) {
	if rw.status == 0 && (status >= http.StatusOK || status == http.StatusSwitchingProtocols) {
		left := rw.ticket.Left()
		// Routers such as gin write a bare 200 for a handler that gave up, so a
		// late one counts only if a body follows.
		if rw.withheld = left <= 0 && isBareOK(status, rw.Header()); rw.withheld {
			return
		}
		rw.begin(status, left)
	}
	rw.ResponseWriter.WriteHeader(status)
}

func isBareOK(status int, h http.Header) bool {
	return status == http.StatusOK && len(h["Content-Length"]) == 0 && len(h[wire.GRPCStatus]) == 0
}

// begin runs just before the header is fixed.
func (rw *response) begin(status int, left time.Duration) {
	rw.status = status
	h := rw.Header()
	delete(h, wire.Outcome) // the handler has run, whatever a hop below said
	if rw.request.ProtoMajor == 1 && rw.body != nil && rw.guard.cutRead() {
		h["Connection"] = []string{"close"} // its context may be cancelled for good
	}
	if rw.failed = status >= http.StatusBadRequest || grpcCode(h) != 0; rw.failed && rw.ticket.Spent() {
		h[wire.Retry] = []string{wire.RetryNo}
	}
	switch {
	case left <= 0, left < lastWords && rw.failed:
		rw.graceEnd = time.Now().Add(lastWords)
	case status == http.StatusSwitchingProtocols, status/100 == 2 && !rw.failed && (isEventStream(h) || isFramedRPC(h) || rw.request.Method == http.MethodConnect):
		rw.ticket.Stream()
	}
}

// allowance returns how long the next write may block, or an error if the time
// for this response is over.
func (rw *response) allowance() (time.Duration, error) {
	if rw.status == 0 {
		if rw.begin(http.StatusOK, rw.ticket.Left()); rw.withheld {
			rw.ResponseWriter.WriteHeader(http.StatusOK)
		}
	}
	left := rw.ticket.Sent()
	if !rw.graceEnd.IsZero() {
		left = time.Until(rw.graceEnd)
	}
	if left <= 0 {
		rw.cut = true
		return 0, rw.expiry()
	}
	return left, nil
}

// expiry returns the error that names the limit which has passed.
func (rw *response) expiry() error {
	ctx := rw.ticket.Context()
	<-ctx.Done() // its timer is due, but may not have run
	return context.Cause(ctx)
}

func (rw *response) Write(p []byte) (int, error) {
	if rw.hijacked {
		return 0, http.ErrHijacked
	}
	for sent := 0; ; {
		left, err := rw.allowance()
		if err != nil {
			return sent, err
		}
		chunk := p[sent:min(sent+writeChunk, len(p))]
		rw.written += len(chunk)
		mayBlock := rw.written > buffered
		if mayBlock {
			rw.beginWrite(left)
		}
		n, err := rw.ResponseWriter.Write(chunk)
		if mayBlock {
			err = rw.endWrite(err)
		}
		if sent += n; err != nil || sent == len(p) {
			return sent, err
		}
	}
}

// beginWrite precedes a write that may block. Unless the exchange is full
// duplex, net/http begins it by reading the rest of the request.
func (rw *response) beginWrite(allowance time.Duration) {
	discarding := rw.body.unread() && !rw.duplex
	rw.guard.beginWrite(allowance, discarding)
	if discarding {
		rw.body.ahead.finish()
	}
}

// EnableFullDuplex serves [http.ResponseController].
func (rw *response) EnableFullDuplex() error {
	err := http.NewResponseController(rw.ResponseWriter).EnableFullDuplex()
	rw.duplex = err == nil
	return err
}

func (rw *response) endWrite(err error) error {
	if stalled := rw.guard.endWrite(); stalled {
		rw.cut = true
		if err != nil && rw.ticket.Left() <= 0 {
			return rw.expiry()
		}
	}
	return err
}

// FlushError serves [http.ResponseController].
func (rw *response) FlushError() error {
	if rw.hijacked {
		return http.ErrHijacked
	}
	left, err := rw.allowance()
	if err != nil {
		return err
	}
	rw.beginWrite(left)
	return rw.endWrite(http.NewResponseController(rw.ResponseWriter).Flush())
}

// Flush implements [http.Flusher].
func (rw *response) Flush() { _ = rw.FlushError() }

// Hijack implements [http.Hijacker].
func (rw *response) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	if rw.body.unread() {
		rw.guard.beginRead()
		rw.body.ahead.finish()
		rw.guard.endRead(true)
	}
	conn, buf, err := http.NewResponseController(rw.ResponseWriter).Hijack()
	if err == nil {
		rw.hijacked = true
		rw.ticket.Stream()
	}
	return conn, buf, err
}

// CloseNotify implements http.CloseNotifier, which some routers assume.
func (rw *response) CloseNotify() <-chan bool {
	if notifier, ok := rw.ResponseWriter.(interface{ CloseNotify() <-chan bool }); ok {
		return notifier.CloseNotify()
	}
	return nil
}

// finish follows the handler's return. A handler that ran out of time must not
// pass for one that is done.
func (rw *response) finish() {
	rw.finished = true
	if rw.hijacked {
		return
	}
	left := rw.ticket.Left()
	switch {
	case rw.status == 0 && left <= 0:
		writeProblem(rw, &rw.request, http.StatusGatewayTimeout, "curfew: the handler ran out of time; it may have run: "+rw.expiry().Error())
	case rw.status == 0:
		rw.begin(http.StatusOK, left)
	case rw.cut || left <= 0 && rw.graceEnd.IsZero():
		rw.abort()
	case rw.written > buffered:
		rw.limitLastWrite()
	}
}

// abort makes the response an error for its reader.
func (rw *response) abort() {
	rw.cut = true
	// A deadline does it even under middleware that swallows panics.
	if http.NewResponseController(rw.ResponseWriter).SetWriteDeadline(longAgo) != nil && serverOf(&rw.request) != nil {
		panic(http.ErrAbortHandler)
	}
}

// limitLastWrite bounds the flush that net/http makes after the handler.
func (rw *response) limitLastWrite() {
	if server := serverOf(&rw.request); server != nil && server.WriteTimeout == 0 {
		_ = http.NewResponseController(rw.ResponseWriter).SetWriteDeadline(time.Now().Add(max(rw.ticket.Sent(), lastWords)))
	}
}

func serverOf(r *http.Request) *http.Server {
	server, _ := r.Context().Value(http.ServerContextKey).(*http.Server)
	return server
}

// release runs last, also after a panic.
func (rw *response) release() {
	rw.guard.close()
	rw.ticket.End(rw.finished && !rw.cut && !rw.failed)
	if !rw.hijacked {
		rw.body.leave(rw.ResponseWriter, &rw.request)
	}
	// net/http removes these files only for the request that it made itself.
	if form := rw.request.MultipartForm; form != nil && rw.ownsForm {
		_ = form.RemoveAll()
	}
}
