package curfewhttp

import (
	"io"
	"sync/atomic"
)

// A requestBody reports an upload's progress, and ends a read that stalls.
type requestBody struct {
	io.ReadCloser
	rw      *response
	started bool
	done    atomic.Bool
}

func (b *requestBody) unread() bool { return b.ReadCloser != nil && !b.done.Load() }

func (b *requestBody) Read(p []byte) (int, error) {
	if b.done.Load() {
		return b.ReadCloser.Read(p)
	}
	t, guard := b.rw.ticket, &b.rw.guard
	if !b.started {
		b.started = true
		t.Received()
	}
	if t.Left() <= 0 {
		return 0, b.rw.expiry()
	}
	guard.beginRead()
	n, err := b.ReadCloser.Read(p)
	stalled := guard.endRead()
	if n > 0 {
		t.Received()
	}
	switch {
	case err == io.EOF:
		b.done.Store(true)
	case err != nil && stalled:
		err = b.rw.expiry()
	}
	return n, err
}

// Close is guarded like Read, since net/http reads the rest of the body in it.
func (b *requestBody) Close() error {
	if b.done.Load() {
		return b.ReadCloser.Close()
	}
	b.rw.guard.beginRead()
	defer b.rw.guard.endRead()
	return b.ReadCloser.Close()
}
