package testserver

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
)

// A TLSFront offers a plain server under TLS, as managed services do.
type TLSFront struct {
	Addr   string
	Config *tls.Config // for a client

	open atomic.Int32
}

// NewTLSFront returns a front on loopback for the server at addr. It closes when
// the test ends, after its clients.
func NewTLSFront(t testing.TB, addr string) *TLSFront {
	t.Helper()
	issuer := httptest.NewTLSServer(nil) // for its certificate
	issuer.Close()
	tcp, err := listen(0)
	check(t, err)
	l := tls.NewListener(tcp, &tls.Config{Certificates: issuer.TLS.Certificates})
	roots := issuer.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	f := &TLSFront{Addr: l.Addr().String(), Config: &tls.Config{RootCAs: roots, ServerName: loopback}}

	var running sync.WaitGroup
	t.Cleanup(func() {
		_ = l.Close()
		running.Wait()
	})
	running.Go(func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			f.open.Add(1)
			running.Go(func() {
				defer f.open.Add(-1)
				defer client.Close()
				server, err := net.DialTimeout("tcp", addr, patience)
				if err != nil {
					return
				}
				running.Go(func() {
					_, _ = io.Copy(server, client)
					_ = server.Close()
				})
				_, _ = io.Copy(client, server)
			})
		}
	})
	return f
}

// Open returns how many connections the front has not yet closed.
func (f *TLSFront) Open() int { return int(f.open.Load()) }
