package curfewgrpc_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewgrpc"
	"github.com/curfew-go/curfew/curfewtest"
	"github.com/curfew-go/curfew/internal/testserver"
)

const ms = time.Millisecond

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(testserver.Wrap(m))
}

type (
	request  = pb.SimpleRequest
	reply    = pb.SimpleResponse
	download = grpc.ServerStreamingServer[pb.StreamingOutputCallResponse]
	upload   = grpc.ClientStreamingServer[pb.StreamingInputCallRequest, pb.StreamingInputCallResponse]
	chat     = grpc.BidiStreamingServer[pb.StreamingOutputCallRequest, pb.StreamingOutputCallResponse]
)

// A service answers with its functions, and tells each the number of its run.
type service struct {
	pb.UnimplementedTestServiceServer
	unary    func(ctx context.Context, run int, r *request) (*reply, error)
	download func(run int, s download) error
	upload   func(run int, s upload) error
	chat     func(run int, s chat) error
	runs     atomic.Int64
}

func (s *service) next() int { return int(s.runs.Add(1)) }

func (s *service) UnaryCall(ctx context.Context, r *request) (*reply, error) {
	return s.unary(ctx, s.next(), r)
}

func (s *service) StreamingOutputCall(_ *pb.StreamingOutputCallRequest, stream download) error {
	return s.download(s.next(), stream)
}

func (s *service) StreamingInputCall(stream upload) error { return s.upload(s.next(), stream) }
func (s *service) FullDuplexCall(stream chat) error       { return s.chat(s.next(), stream) }

func (s *service) wantRuns(t *testing.T, want int64) {
	t.Helper()
	if got := s.runs.Load(); got != want {
		t.Errorf("the server ran %d times, want %d", got, want)
	}
}

// answering returns a service whose unary method gives what f does.
func answering(f func(ctx context.Context, run int) error) *service {
	return &service{unary: func(ctx context.Context, run int, _ *request) (*reply, error) { return new(reply), f(ctx, run) }}
}

// failing returns a service that always gives code, with the trailers in pairs.
func failing(code codes.Code, pairs ...string) *service {
	return answering(func(ctx context.Context, _ int) error {
		return errors.Join(grpc.SetTrailer(ctx, metadata.Pairs(pairs...)), status.Error(code, "as asked"))
	})
}

func succeed(context.Context, int) error { return nil }

func hang(ctx context.Context, _ int) error {
	<-ctx.Done()
	return ctx.Err()
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// A world is a network in virtual time.
type world struct {
	*testing.T
	network *curfewtest.Network
}

func inWorld(t *testing.T, test func(world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := world{t, curfewtest.NewNetwork()}
		t.Cleanup(w.network.Close)
		test(w)
	})
}

func (w world) serve(host string, s *service, opts ...grpc.ServerOption) {
	listener, err := w.network.Listen(host)
	must(w, err)
	serveOn(w, listener, s, opts...)
}

func (w world) dial(host string, opts ...grpc.DialOption) *grpc.ClientConn {
	return dial(w, host, append(opts, grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) {
		return w.network.DialContext(ctx, "tcp", addr)
	}))...)
}

// client serves s plainly, and returns a client for it under p.
func (w world) client(s *service, p curfew.Policy, opts ...grpc.DialOption) (pb.TestServiceClient, *curfew.Dependency) {
	w.serve("stock", s)
	d := curfew.NewDependency("stock", p)
	return pb.NewTestServiceClient(w.dial("stock", append(curfewgrpc.DialOptionsFor(d), opts...)...)), d
}

// server serves s under a, and returns a plain client for it.
func (w world) server(s *service, a curfew.Admission) (pb.TestServiceClient, *curfewgrpc.Server) {
	server := curfewgrpc.NewServer(a)
	w.serve("stock", s, server.Options()...)
	return pb.NewTestServiceClient(w.dial("stock")), server
}

func (w world) within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(w.Context(), d)
	w.Cleanup(cancel)
	return ctx
}

func (w world) wantElapsed(start time.Time, want time.Duration) {
	w.Helper()
	if got := time.Since(start); got != want {
		w.Errorf("took %v, want %v", got, want)
	}
}

func (w world) wantIdle(d *curfew.Dependency) {
	w.Helper()
	if synctest.Wait(); d.Stats().InFlight != 0 {
		w.Errorf("stats = %+v, want no slot taken", d.Stats())
	}
}

func serveOn(t testing.TB, listener net.Listener, s *service, opts ...grpc.ServerOption) {
	server := grpc.NewServer(append(opts, grpc.WaitForHandlers(true))...)
	pb.RegisterTestServiceServer(server, s)
	healthpb.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
}

// serveLoopback serves s on a real socket, and returns its address.
func serveLoopback(t testing.TB, s *service, opts ...grpc.ServerOption) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	serveOn(t, listener, s, opts...)
	return listener.Addr().String()
}

func dial(t testing.TB, addr string, opts ...grpc.DialOption) *grpc.ClientConn {
	conn, err := grpc.NewClient("passthrough:///"+addr, append(opts, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func call(ctx context.Context, c pb.TestServiceClient, opts ...grpc.CallOption) error {
	_, err := c.UnaryCall(ctx, new(request), opts...)
	return err
}

func payload(text string) *pb.Payload { return &pb.Payload{Body: []byte(text)} }

func line(text string) *pb.StreamingOutputCallResponse {
	return &pb.StreamingOutputCallResponse{Payload: payload(text)}
}

// receiveAll returns the texts of a stream run together, and its error, which
// is nil for a proper end.
func receiveAll(s interface {
	Recv() (*pb.StreamingOutputCallResponse, error)
}, err error) (text string, _ error) {
	for err == nil {
		var m *pb.StreamingOutputCallResponse
		m, err = s.Recv()
		text += string(m.GetPayload().GetBody())
	}
	if err == io.EOF {
		err = nil
	}
	return text, err
}

func incoming(ctx context.Context, key string) string {
	return strings.Join(metadata.ValueFromIncomingContext(ctx, key), ",")
}

func left(ctx context.Context) time.Duration {
	deadline, ok := ctx.Deadline()
	if !ok {
		return -1
	}
	return time.Until(deadline)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantCode ends the test unless err is a status with code, whose text has each
// of the phrases.
func wantCode(t testing.TB, err error, code codes.Code, phrases ...string) {
	t.Helper()
	if s, ok := status.FromError(err); !ok || s.Code() != code {
		t.Fatalf("got error %v, want a status with the code %v", err, code)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Fatalf("got error %v, want it to say %q", err, phrase)
		}
	}
}
