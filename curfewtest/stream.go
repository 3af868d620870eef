package curfewtest

import (
	"bytes"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

// streamBuffer is how far a writer may run ahead of its reader.
const streamBuffer = 64 << 10

// A stream carries bytes in one direction. It blocks only on a sync.Cond,
// which lets a synctest bubble's clock advance where a held mutex would not.
type stream struct {
	mu      sync.Mutex
	changed sync.Cond
	buf     bytes.Buffer

	readBy, writeBy time.Time // zero means no deadline
	writing         bool      // a write is under way, and others must not interleave
	readClosed      bool
	writeClosed     bool
	reset           bool // the end that is still open gets an error, not an EOF
}

func newStream() *stream {
	s := new(stream)
	s.changed.L = &s.mu
	return s
}

func (s *stream) read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		switch {
		case s.readClosed:
			return 0, net.ErrClosed
		case passed(s.readBy):
			return 0, os.ErrDeadlineExceeded
		case s.buf.Len() > 0 || len(p) == 0:
			s.changed.Broadcast()
			return s.buf.Read(p)
		case s.reset:
			return 0, sysError("read", syscall.ECONNRESET)
		case s.writeClosed:
			return 0, io.EOF
		}
		s.wait(s.readBy)
	}
}

func (s *stream) write(p []byte) (n int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.writing {
		s.changed.Wait() // the write ahead shares our deadline
	}
	s.writing = true
	defer func() {
		s.writing = false
		s.changed.Broadcast()
	}()

	for {
		switch {
		case s.writeClosed:
			return n, net.ErrClosed
		case passed(s.writeBy):
			return n, os.ErrDeadlineExceeded
		case s.reset:
			return n, sysError("write", syscall.EPIPE)
		case s.readClosed:
			// A writer learns that its peer has gone only from the reset
			// that answers its next write.
			s.reset = true
			return len(p), nil
		}
		fits := min(len(p)-n, streamBuffer-s.buf.Len())
		s.buf.Write(p[n : n+fits])
		if n += fits; n == len(p) {
			return n, nil
		}
		if fits > 0 {
			s.changed.Broadcast()
		}
		s.wait(s.writeBy)
	}
}

// closeRead drops unread data, and reports whether the stream was reset, on
// request or by that loss.
func (s *stream) closeRead(reset bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.readClosed = true
	s.reset = reset || s.buf.Len() > 0
	s.buf = bytes.Buffer{}
	s.changed.Broadcast()
	return s.reset
}

func (s *stream) closeWrite(reset bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writeClosed = true
	s.reset = s.reset || reset
	s.changed.Broadcast()
}

// setDeadline sets s.readBy or s.writeBy, also for a call that is waiting.
func (s *stream) setDeadline(field *time.Time, t time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*field = t
	s.changed.Broadcast()
}

// wait blocks until the stream changes or the deadline passes. The timer lives
// only for the wait, so that a deadline nobody meets costs nothing.
func (s *stream) wait(deadline time.Time) {
	if !deadline.IsZero() {
		defer time.AfterFunc(time.Until(deadline), s.wake).Stop()
	}
	s.changed.Wait()
}

func (s *stream) wake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changed.Broadcast()
}

func passed(deadline time.Time) bool {
	return !deadline.IsZero() && time.Until(deadline) <= 0
}
