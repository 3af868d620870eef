package curfewhttp_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
)

// overSockets runs f against a protected server on loopback, over HTTP/1.1 with
// and without TLS and over HTTP/2. open counts the server's connections.
func overSockets(t *testing.T, p curfew.Policy, h http.HandlerFunc, f func(t *testing.T, c *http.Client, url string, open *sync.WaitGroup)) {
	for _, protocol := range []string{"HTTP1", "TLS", "HTTP2"} {
		t.Run(protocol, func(t *testing.T) {
			var open sync.WaitGroup
			server := httptest.NewUnstartedServer(curfewhttp.Handler(h, curfew.Admission{}))
			server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
				switch state {
				case http.StateNew:
					open.Add(1)
				case http.StateClosed:
					open.Done()
				}
			}
			c := curfewhttp.NewClient(p)
			if server.EnableHTTP2 = protocol == "HTTP2"; protocol == "HTTP1" {
				server.Start()
			} else {
				server.StartTLS()
				c.Transport = curfewhttp.NewTransport(server.Client().Transport, p)
			}
			defer server.Close()
			f(t, c, server.URL, &open)
		})
	}
}

// Case C8. TestMain checks the goroutines.
func TestRetriesLeaveNoConnectionOpen(t *testing.T) {
	var requests atomic.Int32
	policy := curfew.Policy{Retry: curfew.Retry{NoPause: true, Budget: curfew.Budget{Off: true}}}
	overSockets(t, policy, func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1)%3 != 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = io.WriteString(w, r.Header.Get("Curfew-Attempt"))
	}, func(t *testing.T, c *http.Client, url string, open *sync.WaitGroup) {
		for range 50 {
			get(c, url).want(t, 200, "3")
		}
		wantEqual(t, "in flight", transportOf(c).Stats()[0].InFlight, 0)
		closed := make(chan struct{})
		go func() { open.Wait(); close(closed) }()
		// HTTP/2 counts a connection as idle only a moment after its last stream.
		for range 2000 {
			c.CloseIdleConnections()
			select {
			case <-closed:
				return
			case <-time.After(10 * ms):
			}
		}
		t.Error("a connection is still open")
	})
}

// A lockstep source gives a chunk only when the server has all earlier ones.
type lockstep struct {
	chunks   int
	pending  []byte
	received chan struct{}
}

const chunkSize = 1 << 20

func (s *lockstep) Read(p []byte) (int, error) {
	if len(s.pending) == 0 {
		if s.chunks == 0 {
			return 0, io.EOF
		}
		<-s.received
		s.chunks, s.pending = s.chunks-1, make([]byte, chunkSize)
	}
	n := copy(p, s.pending)
	s.pending = s.pending[n:]
	return n, nil
}

// Case C9.
func TestAnUploadStreams(t *testing.T) {
	received := make(chan struct{}, 1)
	received <- struct{}{}
	overSockets(t, curfew.Policy{}, func(w http.ResponseWriter, r *http.Request) {
		chunks := 0
		for ; ; chunks++ {
			if _, err := io.CopyN(io.Discard, r.Body, chunkSize); err != nil {
				break
			}
			received <- struct{}{}
		}
		fmt.Fprint(w, chunks)
	}, func(t *testing.T, c *http.Client, url string, _ *sync.WaitGroup) {
		send(c, request(t.Context(), "PUT", url, &lockstep{chunks: 32, received: received})).want(t, 200, "32")
	})
}

func TestWhatCannotSucceedIsTriedOnce(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(echo))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	for name, got := range map[string]reply{
		"untrusted certificate": get(curfewhttp.NewClient(curfew.Policy{}), server.URL),
		"invalid header":        get(curfewhttp.NewClient(curfew.Policy{}), server.URL, "Bad", "a\nb"),
	} {
		if e := got.wantError(t, curfew.ReasonFailed); e.Attempts != 1 || e.MayHaveRun {
			t.Errorf("%s: %v", name, e)
		}
	}
}

// HTTP/2 frame types and error codes, from RFC 9113.
const (
	frameHeaders, frameReset, frameSettings, frameGoAway = 1, 3, 4, 7
	protocolError, refusedStream                         = 1, 7
)

func frame(kind, flags byte, stream uint32, payload ...byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0, 0, byte(len(payload)), kind, flags}, stream), payload...)
}

// serveFrames answers the first request to host "a" with the frame that first
// returns, and the others with 200. It returns the count of requests.
func (w *world) serveFrames(first func(stream uint32) []byte) *atomic.Int32 {
	listener, err := w.Listen("a")
	if err != nil {
		w.Fatal(err)
	}
	requests := new(atomic.Int32)
	serve := func(conn net.Conn) {
		const preface, endStream, endHeaders, status200 = 24, 1, 4, 0x88
		_, _ = io.CopyN(io.Discard, conn, preface)
		_, _ = conn.Write(frame(frameSettings, 0, 0))
		for head := make([]byte, 9); ; {
			if _, err := io.ReadFull(conn, head); err != nil {
				return
			}
			_, _ = io.CopyN(io.Discard, conn, int64(binary.BigEndian.Uint32(head)>>8))
			switch stream := binary.BigEndian.Uint32(head[5:]); {
			case head[3] > frameHeaders || head[4]&endStream == 0:
			case requests.Add(1) == 1:
				_, _ = conn.Write(first(stream))
			default:
				_, _ = conn.Write(frame(frameHeaders, endStream|endHeaders, stream, status200))
			}
		}
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go serve(conn)
		}
	}()
	return requests
}

func TestHTTP2RepeatsAPostOnlyIfItWasNotProcessed(t *testing.T) {
	reset := func(code byte) func(uint32) []byte {
		return func(stream uint32) []byte { return frame(frameReset, 0, stream, 0, 0, 0, code) }
	}
	goAway := func(uint32) []byte { return frame(frameGoAway, 0, 0, bytes.Repeat([]byte{0}, 8)...) }
	for name, tc := range map[string]struct {
		first    func(uint32) []byte
		body     io.Reader
		requests int32
	}{
		"refused stream":            {reset(refusedStream), strings.NewReader("pay"), 2},
		"refused stream, read once": {reset(refusedStream), once(strings.NewReader("pay")), 2},
		"refused stream, no body":   {reset(refusedStream), nil, 2},
		"going away":                {goAway, strings.NewReader("pay"), 2},
		"going away, read once":     {goAway, once(strings.NewReader("pay")), 2},
		"protocol error":            {reset(protocolError), strings.NewReader("pay"), 1},
		"protocol error, no body":   {reset(protocolError), nil, 1},
	} {
		t.Run(name, func(t *testing.T) {
			over(t, (*http.Protocols).SetUnencryptedHTTP2, func(w *world) {
				requests := w.serveFrames(tc.first)
				got := send(w.client(curfew.Policy{}), request(w.Context(), "POST", "http://a/", tc.body))
				if tc.requests == 1 {
					wantEqual(w, "may have run", got.wantError(w, curfew.ReasonFailed).MayHaveRun, true)
				} else {
					got.want(w, 200, "")
				}
				wantEqual(w, "requests", requests.Load(), tc.requests)
			})
		})
	}
}
