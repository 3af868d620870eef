package curfewhttp

import (
	"context"
	"errors"
	"io"
	"sync"
)

const tapeChunk = 32 << 10

// errTapeStopped ends the reading of an attempt that net/http or a retry is
// done with.
var errTapeStopped = errors.New("curfewhttp: the attempt no longer sends the request's body")

// A tape records a body that can be read only once while it is being sent, so
// that a later attempt can send it again. Past its limit it records no more,
// and the attempt under way carries on.
//
// The source is read on another goroutine, because net/http does not return
// from a cancelled request while a read of its body is blocked.
type tape struct {
	source io.ReadCloser
	limit  int

	mu       sync.Mutex
	data     []byte // the source from offset on
	offset   int    // zero while the recording is whole
	err      error  // what follows data
	filling  chan struct{}
	chunk    []byte
	player   *player
	finished bool // no further attempt will follow
	closed   bool
}

func newTape(source io.ReadCloser, limit int) *tape { return &tape{source: source, limit: limit} }

// play returns a reader from the start, for an attempt under ctx.
func (t *tape) play(ctx context.Context) io.ReadCloser {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.player = &player{t: t, ctx: ctx, stopped: make(chan struct{})}
	return t.player
}

// rewind stops the current reader and reports true, if the recording is whole.
func (t *tape) rewind() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.offset > 0 || t.player.position > t.limit || t.err != nil && !errors.Is(t.err, io.EOF) {
		return false
	}
	t.player.stop()
	return true
}

// finish closes the source, as soon as the last reader is done with it.
func (t *tape) finish() {
	t.mu.Lock()
	t.finished = true
	t.unlockAndTidy()
}

func (t *tape) unlockAndTidy() {
	due := t.finished && t.player.isStopped && !t.closed
	busy := t.filling != nil
	t.closed = t.closed || due
	t.mu.Unlock()
	switch {
	case due && busy:
		go t.source.Close() // some bodies block Close until the read returns
	case due:
		_ = t.source.Close()
	}
}

// fill reads once from the source. The caller has set t.filling.
func (t *tape) fill() {
	n, err := t.source.Read(t.chunk)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data, t.err = append(t.data, t.chunk[:n]...), err
	close(t.filling)
	t.filling = nil
}

// more starts a read of the source unless one is under way, and returns a channel
// that is closed when it ends. The caller locks, and has used up t.data.
func (t *tape) more() <-chan struct{} {
	if t.filling != nil {
		return t.filling
	}
	if t.offset > 0 || len(t.data) > t.limit {
		t.offset, t.data = t.offset+len(t.data), t.data[:0]
	}
	// Most bodies are short, so the buffer starts small.
	if size := min(max(2*(t.offset+len(t.data)), tapeChunk/16), tapeChunk); len(t.chunk) < size {
		t.chunk = make([]byte, size)
	}
	t.filling = make(chan struct{})
	go t.fill()
	return t.filling
}

// A player reads a tape for one attempt.
type player struct {
	t         *tape
	ctx       context.Context
	position  int
	stopped   chan struct{}
	isStopped bool
}

func (p *player) Read(b []byte) (int, error) {
	t := p.t
	t.mu.Lock()
	defer t.mu.Unlock()
	for {
		switch {
		case p.isStopped:
			return 0, errTapeStopped
		case p.position < t.offset+len(t.data) || len(b) == 0:
			n := copy(b, t.data[p.position-t.offset:])
			p.position += n
			return n, nil
		case t.err != nil:
			return 0, t.err
		case p.ctx.Err() != nil:
			return 0, context.Cause(p.ctx)
		}
		more := t.more()
		t.mu.Unlock()
		select {
		case <-more:
		case <-p.stopped:
		case <-p.ctx.Done():
		}
		t.mu.Lock()
	}
}

func (p *player) Close() error {
	p.t.mu.Lock()
	p.stop()
	p.t.unlockAndTidy()
	return nil
}

func (p *player) stop() {
	if !p.isStopped {
		p.isStopped = true
		close(p.stopped)
	}
}
