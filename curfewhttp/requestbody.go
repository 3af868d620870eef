package curfewhttp

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// A requestBody reports an upload's progress, and ends a read that stalls. A nil
// one stands for a request without a body.
type requestBody struct {
	ahead   readAhead
	closer  io.Closer
	rw      *response // set on admission
	started bool
	done    atomic.Bool

	mu    sync.Mutex
	left  bool
	reads sync.WaitGroup // a handler may have left some running
}

func newRequestBody(r *http.Request) *requestBody {
	if !hasBody(r) {
		return nil
	}
	b := &requestBody{closer: r.Body}
	b.ahead.start(r)
	return b
}

func (b *requestBody) Read(p []byte) (int, error) {
	if b.done.Load() {
		return b.ahead.Read(p)
	}
	if !b.enter() {
		return 0, http.ErrBodyReadAfterClose
	}
	defer b.reads.Done()
	t, guard := b.rw.ticket, &b.rw.guard
	if !b.started {
		b.started = true
		t.Received()
	}
	if t.Left() <= 0 {
		return 0, b.rw.expiry()
	}
	guard.beginRead()
	n, err := b.ahead.Read(p)
	stalled := guard.endRead(err != nil)
	if n > 0 {
		t.Received()
	}
	if errors.Is(err, io.EOF) {
		b.done.Store(true)
	} else if err != nil && stalled {
		err = b.rw.expiry()
	}
	return n, err
}

// enter counts a read, unless the body has been handed back.
func (b *requestBody) enter() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.left {
		b.reads.Add(1)
	}
	return !b.left
}

// Close is guarded like Read, since net/http reads the rest of the body in it.
func (b *requestBody) Close() error {
	if b.done.Load() {
		return b.closer.Close()
	}
	if !b.enter() {
		return nil
	}
	defer b.reads.Done()
	b.rw.guard.beginRead()
	defer b.rw.guard.endRead(true)
	b.ahead.finish()
	return b.closer.Close()
}

// unread ends the reading ahead, and reports whether net/http has some of the
// body still to receive.
func (b *requestBody) unread() bool {
	if b == nil || b.done.Load() {
		return false
	}
	_, ended := b.ahead.stop()
	return !ended
}

// leave hands the body back to net/http, which over HTTP/1 waits for the rest
// of it before it answers. That wait gets a limit, which net/http would clear
// again if it found a read under way.
func (b *requestBody) leave(w http.ResponseWriter, r *http.Request) {
	if r.ProtoMajor == 1 && b.unread() {
		if http.NewResponseController(w).SetReadDeadline(time.Now().Add(lastWords)) == nil {
			b.ahead.finish()
			b.mu.Lock()
			b.left = true
			b.mu.Unlock()
			b.reads.Wait()
		}
		// Here net/http would take the late rest of the body for the next request.
		if b.rw != nil && b.rw.duplex && b.unread() {
			closeAfterReply(w)
		}
	}
}

// closeAfterReply has the connection closed, even if the header has been sent.
// Exceeding a MaxBytesReader is the one way that net/http offers.
func closeAfterReply(w http.ResponseWriter) {
	_, _ = io.ReadAll(http.MaxBytesReader(innermost(w), io.NopCloser(strings.NewReader(".")), 0))
}
