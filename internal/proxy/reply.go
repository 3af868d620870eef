package proxy

import (
	"crypto/tls"
	"io"
	"net/http"
	"sync/atomic"
)

// A reply is the outermost ResponseWriter of a request. It sees the head of each
// answer last, after admission has put its signals on it.
type reply struct {
	http.ResponseWriter
	link      *link   // of the request that this call was made for, if any
	upload    *upload // nil unless there is a body over HTTP/1
	relay     relay   // here to spare an allocation
	inbound   bool    // the request is for the application
	unreached bool    // no connection to its target could be made
}

// serve runs next with rp as its ResponseWriter.
func (rp *reply) serve(next http.Handler, r *http.Request) {
	declineH2C(r.Header)
	whole := false
	if !r.ProtoAtLeast(1, 1) {
		defer func() {
			if !whole {
				rp.reset()
			}
		}()
	}
	next.ServeHTTP(rp, r)
	whole = true
}

// replyOf finds the reply beneath the writers that were wrapped round it.
func replyOf(w http.ResponseWriter) *reply {
	for {
		if rp, ok := w.(*reply); ok {
			return rp
		}
		w = w.(interface{ Unwrap() http.ResponseWriter }).Unwrap()
	}
}

// Unwrap serves [http.ResponseController].
func (rp *reply) Unwrap() http.ResponseWriter { return rp.ResponseWriter }

func (rp *reply) WriteHeader(status int) {
	switch {
	case status == http.StatusProcessing && !rp.inbound:
		return // it is for a tied call, and Python's client would take it for the answer
	case status >= http.StatusOK:
		rp.mark(rp.Header())
	}
	rp.ResponseWriter.WriteHeader(status)
}

func (rp *reply) mark(h http.Header) {
	if _, ok := h["Content-Type"]; !ok {
		h["Content-Type"] = nil // or net/http would guess one
	}
	if rp.upload != nil && !rp.upload.ended.Load() {
		h["Connection"] = []string{"close"} // the rest of the body may never be read
	}
	switch {
	case first(h, headerOutcome) == outcomeNotRun: // only admission can have left this
		h[headerStatus] = proxyStatus(errorOwnAnswer, false)
		if !rp.inbound {
			delete(h, headerOutcome) // the application, which has run, might copy it to its own answer
		}
	case rp.inbound && rp.unreached:
		// The proxy and its application are one hop, which has not begun the
		// request. Its caller may know of another replica.
		h[headerOutcome] = []string{outcomeNotRun}
		delete(h, headerRetry)
	}
	if rp.link != nil && first(h, headerRetry) == retryNo {
		rp.link.spent.Store(true)
	}
}

// reset ends the connection with an error. In HTTP/1.0 a plain close is how a
// body ends, so one that was cut short would pass for whole.
func (rp *reply) reset() {
	conn, _, err := http.NewResponseController(rp.ResponseWriter).Hijack()
	if err != nil {
		return
	}
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if tcp, ok := conn.(interface{ SetLinger(int) error }); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}

// duplex lets the answer begin while body is still arriving. Otherwise net/http
// would throw the rest of it away at the answer's first byte.
func (rp *reply) duplex(w http.ResponseWriter, body io.Reader) io.ReadCloser {
	_ = http.NewResponseController(w).EnableFullDuplex() // net/http supports it
	rp.upload = &upload{Reader: body}
	return rp.upload
}

// An upload is a request's body that knows whether it has been read to its end.
type upload struct {
	io.Reader
	ended atomic.Bool
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.Reader.Read(p)
	if err == io.EOF {
		u.ended.Store(true)
	}
	return n, err
}

// Close leaves the closing to the server. ReverseProxy's own would wait for the
// rest of the body, and hold back an early answer meanwhile.
func (u *upload) Close() error { return nil }
