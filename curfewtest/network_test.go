package curfewtest_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/curfew-go/curfew/curfewtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// inBubble runs f on a new network in virtual time. The bubble fails the test
// if closing the network leaves a goroutine.
func inBubble(t *testing.T, f func(*testing.T, *curfewtest.Network)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		n := curfewtest.NewNetwork()
		defer n.Close()
		f(t, n)
	})
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got error %v, want %v", what, got, want)
	}
}

func errOf[T any](_ T, err error) error { return err }

// tcpConn is what the network's connections share with net.TCPConn.
type tcpConn interface {
	net.Conn
	CloseWrite() error
	SetLinger(int) error
}

func connect(t *testing.T, n *curfewtest.Network) (client, server tcpConn) {
	t.Helper()
	l := must(n.Listen("db:0"))
	client = must(n.DialContext(t.Context(), "tcp", l.Addr().String())).(tcpConn)
	return client, must(l.Accept()).(tcpConn)
}

func TestBothEndsAgreeOnTheirAddresses(t *testing.T) {
	inBubble(t, func(t *testing.T, n *curfewtest.Network) {
		client, server := connect(t, n)
		from, to := server.RemoteAddr().(*net.TCPAddr), server.LocalAddr().(*net.TCPAddr)
		if from.String() != client.LocalAddr().String() || to.String() != client.RemoteAddr().String() {
			t.Errorf("server sees %v to %v, client %v to %v", from, to, client.LocalAddr(), client.RemoteAddr())
		}
		if from.IP.String() != "127.0.0.1" || to.Port == 0 {
			t.Errorf("connection from %v to %v, want from 127.0.0.1 to a chosen port", from, to)
		}
	})
}

func TestAWriterRunsAheadOnlyByTheBuffer(t *testing.T) {
	inBubble(t, func(t *testing.T, n *curfewtest.Network) {
		client, _ := connect(t, n)
		start := time.Now()
		check(t, "SetDeadline", client.SetDeadline(start.Add(time.Second)), nil)
		written, err := client.Write(make([]byte, 1<<20))
		check(t, "Write", err, os.ErrDeadlineExceeded)
		if written != 64<<10 || time.Since(start) != time.Second {
			t.Errorf("wrote %d bytes in %v, want 64 KiB in 1s", written, time.Since(start))
		}
	})
}

func TestConcurrentWritesArriveWhole(t *testing.T) {
	inBubble(t, func(t *testing.T, n *curfewtest.Network) {
		client, server := connect(t, n)
		const size = 200 << 10
		for _, letter := range []string{"a", "b", "c"} {
			go func() { must(io.WriteString(client, strings.Repeat(letter, size))) }()
		}
		got := must(io.ReadAll(io.LimitReader(server, 3*size)))
		for write := range slices.Chunk(got, size) {
			if bytes.Count(write, write[:1]) != size {
				t.Fatal("writes were interleaved")
			}
		}
	})
}

func TestADeadlineReachesAReadThatIsWaiting(t *testing.T) {
	inBubble(t, func(t *testing.T, n *curfewtest.Network) {
		client, server := connect(t, n)
		start := time.Now()
		time.AfterFunc(time.Second, func() {
			check(t, "SetReadDeadline", client.SetReadDeadline(start.Add(3*time.Second)), nil)
		})
		_, err := client.Read(make([]byte, 1))
		if !os.IsTimeout(err) || time.Since(start) != 3*time.Second {
			t.Errorf("Read = %v after %v, want a timeout after 3s", err, time.Since(start))
		}

		check(t, "clearing the deadline", client.SetReadDeadline(time.Time{}), nil)
		must(io.WriteString(server, "x"))
		check(t, "the next Read", errOf(client.Read(make([]byte, 1))), nil)
	})
}

func TestHowAPeerSeesAClose(t *testing.T) {
	tests := []struct {
		name             string
		before           func(client, server tcpConn) error
		read, firstWrite error
	}{
		{"orderly", func(_, _ tcpConn) error { return nil }, nil, nil},
		{"with unread data", func(client, _ tcpConn) error { return errOf(io.WriteString(client, "lost")) }, syscall.ECONNRESET, syscall.EPIPE},
		{"without linger", func(_, server tcpConn) error { return server.SetLinger(0) }, syscall.ECONNRESET, syscall.EPIPE},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, n *curfewtest.Network) {
				client, server := connect(t, n)
				must(io.WriteString(server, "bye"))
				check(t, "setting up", tt.before(client, server), nil)
				check(t, "Close", server.Close(), nil)

				got, err := io.ReadAll(client)
				if string(got) != "bye" {
					t.Errorf("read %q, want what was sent before the close", got)
				}
				check(t, "Read", err, tt.read)
				check(t, "first Write", errOf(io.WriteString(client, "x")), tt.firstWrite)
				check(t, "second Write", errOf(io.WriteString(client, "x")), syscall.EPIPE)
			})
		})
	}
}

func TestAClosedConnectionRefusesEverything(t *testing.T) {
	inBubble(t, func(t *testing.T, n *curfewtest.Network) {
		client, _ := connect(t, n)
		time.AfterFunc(time.Second, func() { check(t, "Close", client.Close(), nil) })
		check(t, "waiting Read", errOf(client.Read(make([]byte, 1))), net.ErrClosed)
		check(t, "Write", errOf(io.WriteString(client, "x")), net.ErrClosed)
		check(t, "SetDeadline", client.SetDeadline(time.Now()), net.ErrClosed)
		check(t, "second Close", client.Close(), net.ErrClosed)
	})
}

func TestCloseWriteLeavesTheWayBackOpen(t *testing.T) {
	inBubble(t, func(t *testing.T, n *curfewtest.Network) {
		client, server := connect(t, n)
		must(io.WriteString(client, "echo"))
		check(t, "CloseWrite", client.CloseWrite(), nil)
		must(io.Copy(server, server))
		check(t, "Close", server.Close(), nil)
		if got := must(io.ReadAll(client)); string(got) != "echo" {
			t.Errorf("read %q, want echo", got)
		}
	})
}

func TestADialToNothingIsRefusedAndTraced(t *testing.T) {
	inBubble(t, func(t *testing.T, n *curfewtest.Network) {
		var started bool
		var done error
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
			ConnectStart: func(_, _ string) { started = true },
			ConnectDone:  func(_, _ string, err error) { done = err },
		})
		c, err := n.DialContext(ctx, "tcp", "nobody:80")
		if op, ok := errors.AsType[*net.OpError](err); c != nil || !ok || op.Op != "dial" {
			t.Errorf("DialContext = %v, %v, want a dial error", c, err)
		}
		check(t, "DialContext", err, syscall.ECONNREFUSED)
		check(t, "ConnectDone", done, err)
		if !started {
			t.Error("ConnectStart was not called")
		}
	})
}

func TestBadAddressesAreRejected(t *testing.T) {
	inBubble(t, func(t *testing.T, n *curfewtest.Network) {
		for _, addr := range []string{"db:http", "db:65536", "a:b:c"} {
			for _, err := range []error{errOf(n.Listen(addr)), errOf(n.DialContext(t.Context(), "tcp", addr))} {
				if _, ok := errors.AsType[*net.AddrError](err); !ok {
					t.Errorf("%q: got error %v, want an AddrError", addr, err)
				}
			}
		}
		check(t, "UDP", errOf(n.DialContext(t.Context(), "udp", "db:53")), net.UnknownNetworkError("udp"))
	})
}

func TestAListenerHoldsItsAddressUntilClosed(t *testing.T) {
	inBubble(t, func(t *testing.T, n *curfewtest.Network) {
		l := must(n.Listen("db"))
		check(t, "second Listen", errOf(n.Listen("DB:80")), syscall.EADDRINUSE)
		unaccepted := must(n.DialContext(t.Context(), "tcp", "db:80"))

		check(t, "Close", l.Close(), nil)
		check(t, "Accept", errOf(l.Accept()), net.ErrClosed)
		check(t, "Read from the backlog", errOf(io.ReadAll(unaccepted)), syscall.ECONNRESET)
		check(t, "dial", errOf(n.DialContext(t.Context(), "tcp", "db:80")), syscall.ECONNREFUSED)
		check(t, "Listen again", errOf(n.Listen("db")), nil)
	})
}

func TestABlackholeHoldsDialsUntilItHeals(t *testing.T) {
	inBubble(t, func(t *testing.T, n *curfewtest.Network) {
		must(n.Listen("db"))
		heal := n.Blackhole("db")
		defer heal() // a second call is harmless
		start := time.Now()
		time.AfterFunc(time.Minute, heal)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := n.DialContext(ctx, "tcp", "db:80"); !os.IsTimeout(err) || time.Since(start) != time.Second {
			t.Errorf("impatient dial = %v after %v, want a timeout after 1s", err, time.Since(start))
		}
		if _, err := n.DialContext(t.Context(), "tcp", "db:80"); err != nil || time.Since(start) != time.Minute {
			t.Errorf("patient dial = %v after %v, want success after 1m", err, time.Since(start))
		}
	})
}

func TestCloseEndsEverything(t *testing.T) {
	inBubble(t, func(t *testing.T, n *curfewtest.Network) {
		finished := false
		n.Serve("busy", http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			<-r.Context().Done()
			time.Sleep(time.Hour)
			finished = true
		}))
		n.Blackhole("dark")
		client := &http.Client{Transport: n.Transport()}
		var calls sync.WaitGroup
		for _, url := range []string{"http://busy/", "http://dark/"} {
			calls.Go(func() {
				// The unread body keeps the server from noticing a hang-up.
				if resp, err := client.Post(url, "text/plain", strings.NewReader("unread")); err == nil {
					t.Errorf("POST %s = %s, want an error", url, resp.Status)
					_ = resp.Body.Close()
				}
			})
		}
		synctest.Wait()

		n.Close()
		if !finished {
			t.Error("Close returned before the handler")
		}
		calls.Wait()
		check(t, "Listen", errOf(n.Listen("late")), net.ErrClosed)
	})
}

func BenchmarkRequest(b *testing.B) {
	n := curfewtest.NewNetwork()
	defer n.Close()
	n.Serve("api", curfewtest.Inject(nil))
	client := &http.Client{Transport: n.Transport()}
	for b.Loop() {
		if got := fetch(client, "http://api/"); got.err != nil {
			b.Fatal(got.err)
		}
	}
}
