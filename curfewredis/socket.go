package curfewredis

import (
	"net"
	"sync"
	"time"
)

// A socket is a connection whose reads and writes end with the call that uses
// it. go-redis alone would sit out a cancellation, and the limit of a phase.
type socket struct {
	net.Conn
	calls *registry

	mu          sync.Mutex
	owner       *call // nil if deadlines are to be taken as given
	interrupted bool
}

// NetConn returns the wrapped connection, as [crypto/tls.Conn] does.
func (s *socket) NetConn() net.Conn { return s.Conn }

// SetWriteDeadline begins each exchange, and so names the socket's owner.
func (s *socket) SetWriteDeadline(t time.Time) error {
	owner := s.calls.find(t)
	if owner != nil {
		owner.uses(s)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.own(owner)
	return s.Conn.SetWriteDeadline(s.effective(t))
}

func (s *socket) SetReadDeadline(t time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.Conn.SetReadDeadline(s.effective(t))
}

// SetDeadline is called when the pool hands the socket out again.
func (s *socket) SetDeadline(t time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.own(nil)
	return s.Conn.SetDeadline(t)
}

var longAgo = time.Unix(1, 0)

// effective returns the deadline to set for t. The owner's own needs no timer,
// since the owner interrupts the socket. The caller locks.
func (s *socket) effective(t time.Time) time.Time {
	switch {
	case s.owner == nil:
		return t
	case s.owner.Err() != nil:
		s.interrupted = true
		return longAgo
	case t.Equal(s.owner.deadline):
		return time.Time{}
	default:
		return t
	}
}

// own changes the owner, and undoes what the last one did. The caller locks.
func (s *socket) own(c *call) {
	if s.owner = c; s.interrupted {
		s.interrupted = false
		_ = s.Conn.SetDeadline(time.Time{})
	}
}

// interrupt ends the reads and writes of c, if it still owns s, which may be nil.
func (s *socket) interrupt(c *call) {
	s.ifOwned(c, func() {
		s.interrupted = true
		_ = s.Conn.SetDeadline(longAgo)
	})
}

func (s *socket) disown(c *call) { s.ifOwned(c, func() { s.own(nil) }) }

func (s *socket) ifOwned(c *call, f func()) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.owner == c {
		f()
	}
}
