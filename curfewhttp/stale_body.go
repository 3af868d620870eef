package curfewhttp

import (
	"io"
	"net/http"
	"sync"
	"time"
)

// A staleBody is the body of the server's own response. It passes each read on
// at once, and stores the copy when the last byte has gone through.
type staleBody struct {
	g    *staleGet
	body io.ReadCloser

	reading sync.Mutex // lets Close tell whether it interrupts a Read
	mu      sync.Mutex
	copy    *staleCopy // nil unless the body is being recorded
	ended   bool
}

// takeResponse tells the store what the server has said. It returns the body to
// hand on, which releases g, or nil if the response needs nothing more of g.
func (g *staleGet) takeResponse() *staleBody {
	resp := g.resp
	empty := resp.Body == nil || resp.Body == http.NoBody
	var c *staleCopy
	switch {
	case resp.StatusCode == http.StatusNotModified:
		g.renewCopy()
	case isVerdict(resp.StatusCode):
		if resp.ContentLength <= int64(g.t.options.MaxBodyBytes) {
			c = g.newCopy(resp.StatusCode, resp.Header)
		}
		if c == nil || empty {
			g.claim.settle(c)
		}
	}
	if empty || c == nil && g.early == nil {
		return nil
	}
	return &staleBody{g: g, body: resp.Body, copy: c}
}

func (b *staleBody) Read(p []byte) (int, error) {
	b.reading.Lock()
	defer b.reading.Unlock()
	return b.read(p)
}

func (b *staleBody) read(p []byte) (int, error) {
	n, err := b.body.Read(p)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.copy != nil && !b.record(p[:n]) {
		b.stopRecording()
		b.g.claim.settle(nil)
	}
	if err != nil {
		b.end(err == io.EOF)
	}
	return n, err
}

// record adds p to the copy, and reports whether there was room.
func (b *staleBody) record(p []byte) bool {
	kept, limit := b.copy.body, b.g.t.options.MaxBodyBytes
	if need := len(kept) + len(p); need > cap(kept) {
		size := min(max(need, 2*cap(kept), int(b.g.resp.ContentLength)), limit)
		if need > limit || !b.g.t.store.reserve(size-cap(kept)) {
			return false
		}
		b.copy.body = append(make([]byte, 0, size), kept...)
	}
	b.copy.body = append(b.copy.body, p...)
	return true
}

func (b *staleBody) stopRecording() {
	b.g.t.store.unreserve(cap(b.copy.body))
	b.copy = nil
}

// end follows the last read. A body that was cut short leaves the earlier copy
// in place. The caller locks.
func (b *staleBody) end(whole bool) {
	if b.ended {
		return
	}
	b.ended = true
	if c := b.copy; c != nil {
		b.stopRecording()
		if whole && len(b.g.resp.Trailer) > 0 {
			c = nil // a copy could not repeat what the trailers say
		}
		if whole {
			b.g.claim.settle(c)
		}
	}
	b.g.release()
}

func (b *staleBody) Close() error {
	b.mu.Lock()
	recording := b.copy != nil
	b.mu.Unlock()
	// A decoder stops at the end of its value, just short of the end of the body.
	if recording && b.reading.TryLock() {
		drain(readerFunc(b.read), b.body)
		b.reading.Unlock()
	}
	err := b.body.Close()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.end(false)
	return err
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// drain reads what little is left of a body, and closes it if that is slow.
func drain(r io.Reader, body io.Closer) {
	abort := time.AfterFunc(drainTime, func() { _ = body.Close() })
	defer abort.Stop()
	_, _ = io.CopyN(io.Discard, r, smallBody)
}

// discard closes a response, in such a way that its connection can be reused.
func discard(resp *http.Response) {
	if resp.Body != nil {
		drain(resp.Body, resp.Body)
		_ = resp.Body.Close()
	}
}
