package proxy_test

import (
	"context"
	"net"
	"net/http"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/internal/proxy"
)

// pingPong answers each message of a stream.
type pingPong struct {
	testpb.UnimplementedTestServiceServer
}

func (pingPong) FullDuplexCall(stream testpb.TestService_FullDuplexCallServer) error {
	for {
		if _, err := stream.Recv(); err != nil {
			return err
		}
		if err := stream.Send(new(testpb.StreamingOutputCallResponse)); err != nil {
			return err
		}
	}
}

func (r *rig) serveGRPC(addr string) *health.Server {
	l, err := r.options.Listen(addr)
	r.check(err)
	server, state := grpc.NewServer(), health.NewServer()
	healthpb.RegisterHealthServer(server, state)
	testpb.RegisterTestServiceServer(server, pingPong{})
	go server.Serve(l) //nolint:errcheck // It ends with Stop.
	r.Cleanup(server.Stop)
	return state
}

func (r *rig) dialGRPC(addr string) *grpc.ClientConn {
	conn, err := grpc.NewClient("passthrough:///"+addr, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) { return r.options.Dial(ctx, "tcp", addr) }))
	r.check(err)
	r.Cleanup(func() { _ = conn.Close() })
	return conn
}

// looped is a sidecar whose dependency is its own inbound listener.
func looped() proxy.Config {
	c := sidecar(zeroPolicy)
	c.Dependencies[0].Target = target(front)
	return c
}

func TestGRPCNeedsNoSetting(t *testing.T) {
	for _, door := range []string{front, stockDoor} {
		virtual(t, func(r *rig) {
			r.start(looped())
			client := healthpb.NewHealthClient(r.dialGRPC(door))
			_, err := client.Check(r.Context(), new(healthpb.HealthCheckRequest))
			equal(r, "while the application is down", status.Code(err), codes.Unavailable)

			r.serveGRPC(app)
			_, err = client.Check(r.Context(), new(healthpb.HealthCheckRequest))
			r.check(err)
			_, err = client.Check(r.Context(), &healthpb.HealthCheckRequest{Service: "other"})
			equal(r, "an error of the application", status.Code(err), codes.NotFound)
		})
	}
}

func TestASilentGRPCStreamIsNotCut(t *testing.T) {
	for _, door := range []string{front, stockDoor} {
		virtual(t, func(r *rig) {
			state := r.serveGRPC(app)
			r.start(looped())
			conn := r.dialGRPC(door)
			watch, err := healthpb.NewHealthClient(conn).Watch(r.Context(), new(healthpb.HealthCheckRequest))
			r.check(err)
			duplex, err := testpb.NewTestServiceClient(conn).FullDuplexCall(r.Context())
			r.check(err)
			for _, next := range []healthpb.HealthCheckResponse_ServingStatus{2, 1, 2} {
				_, err = watch.Recv()
				r.check(err)
				r.check(duplex.Send(new(testpb.StreamingOutputCallRequest)))
				_, err = duplex.Recv()
				r.check(err)
				time.Sleep(10 * time.Minute)
				state.SetServingStatus("", next)
			}
		})
	}
}

// Case C56.
func TestAFailureInTheTrailersIsForwardedAndCounted(t *testing.T) {
	virtual(t, func(r *rig) {
		r.handle(stock, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/grpc")
			w.(http.Flusher).Flush()
			w.Header().Set(http.TrailerPrefix+"Grpc-Status", "14")
			w.Header().Set(http.TrailerPrefix+"Grpc-Message", "down")
		})
		p := r.start(sidecar(curfew.Policy{Breaker: curfew.Breaker{FailuresInARow: 1}}))
		r.client = r.newClient((*http.Protocols).SetUnencryptedHTTP2)
		a := r.post(stockDoor, "message", "Content-Type", "application/grpc", "Te", "trailers")
		r.want(a, http.StatusOK, "Grpc-Status", "")
		r.wantHeaders(a.trailer, "Grpc-Status", "14", "Grpc-Message", "down")
		s := p.Status().Dependencies[0]
		equal(r, "failed calls", s.Failed, 1)
		equal(r, "breaker", s.Breaker, "open")
	})
}
