package lab

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"

	"github.com/curfew-go/curfew/curfewtest"
)

// sockets runs services on loopback ports, under the names that they would
// have in memory. It asks no resolver, so it can dial nothing but them.
type sockets struct {
	fallback *curfewtest.Network // for every other name
	ports    sync.Map            // from "name:80" to "127.0.0.1:port"
	servers  []*http.Server
	serving  sync.WaitGroup
}

func (s *sockets) serve(ctx context.Context, name string, h http.Handler) error {
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return fmt.Errorf("starting service %s: %w", name, err)
	}
	server := &http.Server{
		Handler:     h,
		BaseContext: func(net.Listener) context.Context { return ctx },
		// Running out of descriptors is one of the things that overload does.
		ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
	s.route(name, l.Addr().String())
	s.servers = append(s.servers, server)
	s.serving.Go(func() { _ = server.Serve(l) }) // fails only once closed
	return nil
}

func (s *sockets) route(name, addr string) { s.ports.Store(name+":80", addr) }

// addr returns where the named service listens, or "" if it does not.
func (s *sockets) addr(name string) string { return s.lookup(name + ":80") }

func (s *sockets) lookup(hostPort string) string {
	value, _ := s.ports.Load(hostPort)
	addr, _ := value.(string)
	return addr
}

func (s *sockets) dial(ctx context.Context, network, hostPort string) (net.Conn, error) {
	if addr := s.lookup(hostPort); addr != "" {
		return new(net.Dialer).DialContext(ctx, network, addr)
	}
	return s.fallback.DialContext(ctx, network, hostPort)
}

func (s *sockets) close() {
	for _, server := range s.servers {
		_ = server.Close() // the trial is over, whatever the listener says
	}
	s.serving.Wait()
}
