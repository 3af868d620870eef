package curfewredis

import (
	"context"
	"crypto/tls"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
)

// A dialError proves that the command which met it did not run.
type dialError struct{ error }

func (e dialError) Unwrap() error { return e.error }

// dialer returns a function that dials as options says, and gives sockets.
func (r *registry) dialer(options redis.Options) func(context.Context, string, string) (net.Conn, error) {
	dial := options.Dialer
	if dial == nil {
		dial = redis.NewDialer(&options)
	}
	// go-redis's cache would miss invalidations if it took TLS for a plain socket.
	caches := options.ClientSideCache != nil || options.ClientSideCacheConfig != nil

	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, dialError{err}
		}
		s := &socket{Conn: conn, calls: r}
		if raw, ok := conn.(syscall.Conn); ok {
			return rawSocket{s, raw}, nil
		}
		if secure, ok := conn.(*tls.Conn); ok && !caches {
			if raw, ok := secure.NetConn().(syscall.Conn); ok {
				return &tlsSocket{socket: s, raw: raw}, nil
			}
		}
		return s, nil
	}
}

// A rawSocket lets go-redis peek whether an idle connection is still alive.
type rawSocket struct {
	*socket
	syscall.Conn
}

// A tlsSocket is a [rawSocket] for TLS. go-redis alone does not peek there, and
// relies on repeating whatever meets a connection that the server has closed.
type tlsSocket struct {
	*socket
	raw      syscall.Conn
	answered atomic.Bool // before that, session tickets lie unread
	checking atomic.Bool // go-redis has peeked, and not yet set a deadline
}

// maxCheck limits the read with which go-redis follows up a peek. What it saw
// may be TLS's own, with no data behind it.
const maxCheck = 10 * time.Millisecond

func (s *tlsSocket) SyscallConn() (syscall.RawConn, error) {
	raw, err := s.raw.SyscallConn()
	if !s.answered.Load() {
		return unpeeked{raw}, err
	}
	return raw, err
}

type unpeeked struct{ syscall.RawConn }

func (unpeeked) Read(func(uintptr) bool) error { return nil }

func (s *tlsSocket) SetDeadline(t time.Time) error {
	s.checking.Store(t.IsZero())
	return s.socket.SetDeadline(t)
}

func (s *tlsSocket) SetReadDeadline(t time.Time) error {
	s.checking.Store(false)
	return s.socket.SetReadDeadline(t)
}

func (s *tlsSocket) Read(p []byte) (int, error) {
	if s.checking.Load() {
		_ = s.SetReadDeadline(time.Now().Add(maxCheck))
	}
	s.answered.Store(true)
	return s.socket.Read(p)
}
