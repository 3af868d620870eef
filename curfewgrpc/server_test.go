package curfewgrpc_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewgrpc"
	"github.com/curfew-go/curfew/internal/adaptertest"
)

const (
	testService = "/grpc.testing.TestService/"
	unaryMethod = pb.TestService_UnaryCall_FullMethodName
)

var loopback = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}

// Case C20.
func TestWhatAHandlerGets(t *testing.T) {
	routes := map[string]curfew.Route{testService: {Timeout: time.Minute}}
	for _, tc := range []struct {
		admission curfew.Admission
		deadline  time.Duration
		metadata  []string
		want      string
	}{
		{curfew.Admission{}, 0, nil, "15s normal"},
		{curfew.Admission{}, time.Second, []string{"curfew-priority", "LOW"}, "1s low"},
		{curfew.Admission{}, time.Hour, []string{"curfew-priority", "critical"}, "15s normal"},
		{curfew.Admission{Trusted: loopback}, time.Hour, []string{"curfew-priority", "critical"}, "1h0m0s critical"},
		{curfew.Admission{Timeout: 2 * time.Second}, time.Hour, []string{"curfew-timeout-ms", "abc"}, "2s normal"},
		{curfew.Admission{}, time.Second, []string{"x-envoy-expected-rq-timeout-ms", "300"}, "300ms normal"},
		{curfew.Admission{Routes: routes}, 0, nil, "1m0s normal"},
		{curfew.Admission{Routes: map[string]curfew.Route{testService: {Timeout: time.Minute}, unaryMethod: {Timeout: ms}}}, 0, nil, "1ms normal"},
	} {
		inWorld(t, func(w world) {
			c, _ := w.server(&service{unary: func(ctx context.Context, _ int, _ *request) (*reply, error) {
				return &reply{Username: fmt.Sprint(left(ctx), curfew.PriorityOf(ctx))}, nil
			}}, tc.admission)
			ctx := w.Context()
			if tc.deadline > 0 {
				ctx = w.within(tc.deadline)
			}
			got, err := c.UnaryCall(metadata.AppendToOutgoingContext(ctx, tc.metadata...), new(request))
			if must(w, err); got.Username != tc.want {
				w.Errorf("deadline %v and %q gave %q, want %q", tc.deadline, tc.metadata, got.Username, tc.want)
			}
		})
	}
}

func TestAHandlerThatRunsOutOfTimeNamesTheOption(t *testing.T) {
	inWorld(t, func(w world) {
		c, server := w.server(answering(hang), curfew.Admission{Timeout: time.Second})
		wantCode(w, call(w.Context(), c), codes.DeadlineExceeded, "Admission.Timeout: 1s", "may have run")
		if s := server.Stats(); s.TimedOut != 1 || s.InFlight != 0 {
			w.Errorf("stats = %+v, want one timeout", s)
		}
	})
}

func TestRouteKeysAreChecked(t *testing.T) {
	server := curfewgrpc.NewServer(curfew.Admission{})
	for _, key := range []string{"", "Export", "GET /export", "shop.Stock/Export", "/shop.Stock", "/shop.Stock/*"} {
		err := server.SetAdmission(curfew.Admission{Routes: map[string]curfew.Route{key: {}}})
		if err == nil || !strings.Contains(err.Error(), fmt.Sprintf("Routes[%q]", key)) {
			t.Errorf("route %q: got %v, want an error that names it", key, err)
		}
	}
}

func TestTooLittleTimeIsRefusedUnstarted(t *testing.T) {
	inWorld(t, func(w world) {
		s := answering(succeed)
		w.serve("stock", s, curfewgrpc.ServerOptions(curfew.Admission{MinTime: 100 * ms})...)
		c := pb.NewTestServiceClient(w.dial("stock", curfewgrpc.DialOptions(curfew.Policy{})...))
		start := time.Now()
		wantCode(w, call(w.within(50*ms), c, safe), codes.DeadlineExceeded, "lack of time", "did not run", "1 attempt", "Admission.MinTime")
		w.wantElapsed(start, 0)
		s.wantRuns(w.T, 0)
	})
}

// Case C21.
func TestAFullServerRefusesAllButHealthChecks(t *testing.T) {
	inWorld(t, func(w world) {
		server := curfewgrpc.NewServer(curfew.Admission{MaxConcurrent: 10})
		w.serve("stock", answering(hang), server.Options()...)
		plain := w.dial("stock", retryInServiceConfig)
		for range 10 {
			go func() { _ = call(w.Context(), pb.NewTestServiceClient(plain)) }()
		}
		synctest.Wait()

		wantCode(w, call(w.Context(), pb.NewTestServiceClient(plain)), codes.Unavailable, "overloaded")
		ours := pb.NewTestServiceClient(w.dial("stock", curfewgrpc.DialOptions(curfew.Policy{})...))
		err := call(w.Context(), ours, safe)
		adaptertest.WantError(w, err, curfew.ReasonRefused, "did not run")
		if failure, _ := errors.AsType[*curfew.Error](err); failure.RetryAfter != time.Second {
			w.Errorf("RetryAfter = %v, want 1s", failure.RetryAfter)
		}
		_, err = receiveAll(ours.StreamingOutputCall(w.Context(), anything, safe))
		adaptertest.WantError(w, err, curfew.ReasonRefused, "did not run")
		if s := server.Stats(); s.Overloaded != 3 {
			w.Errorf("stats = %+v, want 3 refusals, since no client may retry", s)
		}

		_, err = healthpb.NewHealthClient(plain).Check(w.Context(), new(healthpb.HealthCheckRequest))
		must(w, err)
	})
}

func TestDrainSendsWritesElsewhere(t *testing.T) {
	inWorld(t, func(w world) {
		slow := func(ctx context.Context, _ int) error { return sleep(ctx, time.Second) }
		leaving, staying, server := answering(slow), answering(succeed), curfewgrpc.NewServer(curfew.Admission{})
		staying.upload = counting
		w.serve("a", leaving, server.Options()...)
		w.serve("b", staying)

		direct := w.dial("a")
		watch, err := healthpb.NewHealthClient(direct).Watch(w.Context(), new(healthpb.HealthCheckRequest))
		must(w, err)
		_, err = watch.Recv()
		must(w, err)
		go func() { _ = call(w.Context(), pb.NewTestServiceClient(direct)) }()
		synctest.Wait()
		start := time.Now()
		must(w, server.Drain(w.within(time.Minute)))
		w.wantElapsed(start, time.Second)

		c := w.balanced(curfew.Policy{}, "a", "b")
		for range 3 {
			must(w, call(w.Context(), c))
			stream, err := c.StreamingInputCall(w.Context())
			must(w, err)
			must(w, stream.Send(&pb.StreamingInputCallRequest{Payload: payload("12345")}))
			if got, err := stream.CloseAndRecv(); got.GetAggregatedPayloadSize() != 5 {
				w.Errorf("the upload gave %v, %v", got, err)
			}
		}
		leaving.wantRuns(w.T, 1)
		staying.wantRuns(w.T, 6)
		if s := server.Stats(); s.Drained < 5 {
			w.Errorf("stats = %+v, want calls to have met the drain", s)
		}
	})
}

// balanced returns a client under p that takes the hosts in turn.
func (w world) balanced(p curfew.Policy, hosts ...string) pb.TestServiceClient {
	var state resolver.State
	for _, host := range hosts {
		state.Addresses = append(state.Addresses, resolver.Address{Addr: host})
	}
	replicas := manual.NewBuilderWithScheme("passthrough")
	replicas.InitialState(state)
	conn := w.dial("replicas", append(curfewgrpc.DialOptions(p), grpc.WithResolvers(replicas),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`))...)
	conn.Connect()
	synctest.Wait()
	return pb.NewTestServiceClient(conn)
}

func TestNotRunIsNeverCopiedUp(t *testing.T) {
	inWorld(t, func(w world) {
		s := failing(codes.Unavailable, "curfew-outcome", "not-run")
		w.serve("stock", s, curfewgrpc.ServerOptions(curfew.Admission{})...)
		wantCode(w, call(w.Context(), pb.NewTestServiceClient(w.dial("stock", curfewgrpc.DialOptions(curfew.Policy{})...))), codes.Unavailable, "may have run")
		s.wantRuns(w.T, 1)
	})
}

func TestAPlainClientsRetriesDoNotMultiplyOurs(t *testing.T) {
	inWorld(t, func(w world) {
		var attempts []int
		below := curfew.NewDependency("below", curfew.Policy{Retry: noPause})
		s := answering(func(ctx context.Context, run int) error {
			attempts = append(attempts, 0)
			if run == 1 {
				return errDown // its own failure, which the client may repeat
			}
			_, err := curfew.DoIdempotent(ctx, below, func(context.Context) (any, error) {
				attempts[run-1]++
				return nil, errors.New("broken")
			})
			return err
		})
		w.serve("stock", s, curfewgrpc.ServerOptions(curfew.Admission{})...)
		c := pb.NewTestServiceClient(w.dial("stock", retryInServiceConfig))
		for range 2 {
			wantCode(w, call(w.Context(), c), codes.Unavailable, "call to below")
		}
		// A repeat makes one attempt below, and a first call three. Neither is repeated after that.
		if want := []int{0, 1, 3}; !slices.Equal(attempts, want) {
			w.Errorf("the runs made %v attempts below, want %v", attempts, want)
		}
	})
}

func TestARoutesTimeoutEndsItsStreams(t *testing.T) {
	inWorld(t, func(w world) {
		c, server := w.server(&service{upload: counting, download: func(_ int, s download) error {
			<-s.Context().Done()
			return nil
		}, chat: func(_ int, s chat) error {
			for {
				if err := s.Send(line(strings.Repeat("x", 1<<10))); err != nil {
					return err
				}
			}
		}}, curfew.Admission{Routes: map[string]curfew.Route{testService: {Timeout: time.Second}}})

		_, err := receiveAll(c.StreamingOutputCall(w.Context(), anything))
		wantCode(w, err, codes.DeadlineExceeded, "Route.Timeout")

		// One caller stops sending, and the other stops reading.
		up, err := c.StreamingInputCall(w.Context())
		must(w, err)
		both, err := c.FullDuplexCall(w.Context())
		must(w, err)
		time.Sleep(time.Second)
		if synctest.Wait(); server.Stats().InFlight != 0 {
			w.Errorf("stats = %+v, want the handlers to have returned", server.Stats())
		}
		_, err = up.CloseAndRecv()
		wantCode(w, err, codes.DeadlineExceeded, "Route.Timeout")
		_, err = receiveAll(both, nil)
		wantCode(w, err, codes.DeadlineExceeded, "Route.Timeout")
	})
}

// A server with 10 workers and 50ms of work can answer 200 calls a second.
func TestOverloadKeepsGoodputAndHealth(t *testing.T) {
	if testing.Short() {
		t.Skip("it makes 12,000 calls")
	}
	const capacity, seconds = 200, 10
	goodput := func(opts ...grpc.ServerOption) (share float64) {
		inWorld(t, func(w world) {
			workers := make(chan struct{}, 10)
			w.serve("stock", answering(func(ctx context.Context, _ int) error {
				select {
				case workers <- struct{}{}:
					defer func() { <-workers }()
					return sleep(ctx, 50*ms)
				case <-ctx.Done():
					return ctx.Err()
				}
			}), opts...)
			conn := w.dial("stock")
			var (
				callers  sync.WaitGroup
				answered atomic.Int64
				arrivals = rand.New(rand.NewPCG(1, 2))
			)
			for end := time.Now().Add(seconds * time.Second); time.Now().Before(end); {
				time.Sleep(time.Duration(arrivals.ExpFloat64() * float64(time.Second) / (3 * capacity)))
				callers.Go(func() {
					if call(w.within(500*ms), pb.NewTestServiceClient(conn)) == nil {
						answered.Add(1)
					}
				})
			}
			_, err := healthpb.NewHealthClient(conn).Check(w.within(ms), new(healthpb.HealthCheckRequest))
			must(w, err)
			callers.Wait()
			share = float64(answered.Load()) / (capacity * seconds)
		})
		return share
	}
	bare, ours := goodput(), goodput(curfewgrpc.ServerOptions(curfew.Admission{})...)
	t.Logf("at 3 times capacity, answered in time: %.0f%% of capacity bare, %.0f%% with admission", 100*bare, 100*ours)
	if bare > 0.3 || ours < 0.9 {
		t.Error("want a bare server to collapse, and admission to keep 90% of capacity")
	}
}
