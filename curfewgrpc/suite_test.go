package curfewgrpc_test

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewgrpc"
	"github.com/curfew-go/curfew/internal/adaptertest"
)

func TestSharedBehaviour(t *testing.T) {
	adaptertest.Run(t, adaptertest.Adapter{Serve: serveCounters, Dial: dialCounters})
}

// The suite's proxy takes whatever follows a request for its reply. A fixed
// window spares it the pings with which gRPC sizes one, and a politeListener the
// settings that a server sends unasked.
const window = 1 << 16

type politeListener struct{ net.Listener }

func (l politeListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &politeConn{Conn: conn, reader: bufio.NewReader(conn)}, nil
}

// A politeConn does not write before the client has.
type politeConn struct {
	net.Conn
	reader *bufio.Reader
	spoken sync.Once
}

func (c *politeConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

func (c *politeConn) Write(p []byte) (int, error) {
	c.spoken.Do(func() { _, _ = c.reader.Peek(1) }) // an error shows in the next read too
	return c.Conn.Write(p)
}

// droppingHungConnections closes the connection under an attempt that got no
// answer. The suite hangs a whole connection and expects the next call to use
// another, while gRPC shares one until its keepalive fails, minutes later.
func droppingHungConnections() []grpc.DialOption {
	var latest atomic.Pointer[net.Conn]
	return []grpc.DialOption{
		grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
			if err == nil {
				latest.Store(&conn)
			}
			return conn, err
		}),
		grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, in, out any, cc *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
			err := next(ctx, method, in, out, cc, opts...)
			if code := status.Code(err); (code == codes.DeadlineExceeded || code == codes.Canceled) && cc.GetState() == connectivity.Ready {
				_ = (*latest.Load()).Close()
				cc.WaitForStateChange(context.WithoutCancel(ctx), connectivity.Ready)
			}
			return err
		}),
	}
}

var errMissing = status.Error(codes.NotFound, "no such counter")

// serveCounters serves a counter for each payload, and adds the response size to it.
func serveCounters(t *testing.T) (string, func(string) int) {
	var (
		mu   sync.Mutex
		runs = map[string]int{}
	)
	add := func(id string, n int32) int {
		mu.Lock()
		defer mu.Unlock()
		runs[id] += int(n)
		return runs[id]
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	serveOn(t, politeListener{listener}, &service{unary: func(_ context.Context, _ int, r *request) (*reply, error) {
		if r.Payload == nil {
			return nil, errMissing
		}
		add(string(r.Payload.Body), r.ResponseSize)
		return new(reply), nil
	}}, grpc.StaticConnWindowSize(window))
	return "grpc://" + listener.Addr().String(), func(id string) int { return add(id, 0) }
}

func dialCounters(t *testing.T, url string, p curfew.Policy) adaptertest.Client {
	d := curfew.NewDependency("counters", p)
	c := pb.NewTestServiceClient(dial(t, strings.TrimPrefix(url, "grpc://"),
		slices.Concat(curfewgrpc.DialOptionsFor(d), droppingHungConnections(), []grpc.DialOption{grpc.WithStaticConnWindowSize(window)})...))
	return adaptertest.Client{
		Dependency: d,
		Read: func(ctx context.Context, id string) error {
			_, err := c.UnaryCall(ctx, &request{Payload: payload(id)}, curfewgrpc.Idempotent())
			return err
		},
		Write: func(ctx context.Context, id string) error {
			_, err := c.UnaryCall(ctx, &request{Payload: payload(id), ResponseSize: 1})
			return err
		},
		Miss: func(ctx context.Context) error {
			if got, want := fmt.Sprintf("%T %[1]v", call(ctx, c)), fmt.Sprintf("%T %[1]v", errMissing); got != want {
				return fmt.Errorf("got %s, want %s", got, want)
			}
			return nil
		},
	}
}
