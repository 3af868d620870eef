package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"log"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
)

// The limits on a caller before a request is admitted, and between requests.
// While one is served, admission limits its stalls.
const (
	maxHeaderBytes = 64 << 10
	headerWait     = 10 * time.Second

	// idleTimeout is longer than that of load balancers (60 s) and of Go's client
	// (90 s), since only the caller can close a connection without a race.
	idleTimeout = 2 * time.Minute

	// stuckTimeout closes an HTTP/2 connection that accepts no bytes.
	stuckTimeout = 30 * time.Second
)

// A listener serves one address. A reload can give it another handler.
type listener struct {
	addr    string // as configured
	secure  bool
	socket  net.Listener
	server  *http.Server
	handler atomic.Pointer[http.Handler]
}

// newListener returns a listener whose requests all end with ctx, even those that
// have hijacked their connection.
func newListener(ctx context.Context, addr string, socket net.Listener, logger *slog.Logger) *listener {
	l := &listener{addr: addr, socket: socket}
	l.server = &http.Server{
		Handler:                      l,
		BaseContext:                  func(net.Listener) context.Context { return ctx },
		MaxHeaderBytes:               maxHeaderBytes,
		ReadHeaderTimeout:            headerWait,
		IdleTimeout:                  idleTimeout,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     log.New(serverLog{logger}, "", 0),
		HTTP2:                        &http.HTTP2Config{WriteByteTimeout: stuckTimeout},
		Protocols:                    new(http.Protocols),
	}
	l.server.Protocols.SetHTTP1(true)
	l.server.Protocols.SetHTTP2(true)
	l.server.Protocols.SetUnencryptedHTTP2(true)
	return l
}

// useTLS asks for the certificate at each handshake, so that it can be renewed.
func (l *listener) useTLS(certificate func() *tls.Certificate) {
	l.secure = true
	l.server.TLSConfig = &tls.Config{
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return certificate(), nil },
	}
}

func (l *listener) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	(*l.handler.Load()).ServeHTTP(w, r)
}

// serve returns nil once the listener has been stopped.
func (l *listener) serve() error {
	var err error
	if l.secure {
		err = l.server.ServeTLS(l.socket, "", "")
	} else {
		err = l.server.Serve(l.socket)
	}
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

// stop accepts no more, and lets the requests under way finish until ctx ends.
func (l *listener) stop(ctx context.Context) {
	if l.server.Shutdown(ctx) != nil {
		_ = l.server.Close()
	}
}

// A serverLog takes net/http's lines. Most are about a caller's bad handshake or
// frame, of which any stranger can cause a flood.
type serverLog struct{ logger *slog.Logger }

func (s serverLog) Write(p []byte) (int, error) {
	line, level := strings.TrimSpace(string(p)), slog.LevelDebug
	for _, ours := range [...]string{"http: panic", "http2: panic", "http: Accept error"} {
		if strings.HasPrefix(line, ours) {
			level = slog.LevelError
		}
	}
	s.logger.Log(context.Background(), level, line)
	return len(p), nil
}
