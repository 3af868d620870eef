package curfewgrpc_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewgrpc"
	"github.com/curfew-go/curfew/internal/adaptertest"
	"github.com/curfew-go/curfew/internal/wire"
)

var (
	safe    = curfewgrpc.Idempotent()
	noPause = curfew.Retry{NoPause: true}
)

// retryInServiceConfig makes grpc-go itself retry every method.
var retryInServiceConfig = grpc.WithDefaultServiceConfig(`{"methodConfig": [{"name": [{}], "retryPolicy": {
	"maxAttempts": 4, "initialBackoff": "0.01s", "maxBackoff": "0.01s", "backoffMultiplier": 1, "retryableStatusCodes": ["UNAVAILABLE"]}}]}`)

func TestWireOutcomesAreTheEngines(t *testing.T) {
	for got, want := range map[uint8]curfew.Outcome{
		wire.GRPCAnswered: curfew.OutcomeAnswered, wire.GRPCNotRun: curfew.OutcomeNotRun,
		wire.GRPCRefused: curfew.OutcomeRefused, wire.GRPCFailed: curfew.OutcomeFailed,
	} {
		if curfew.Outcome(got) != want {
			t.Errorf("package wire has %d for the outcome %v", got, want)
		}
	}
}

func TestOnlyFailuresOfSafeCallsAreRepeated(t *testing.T) {
	repeated := []codes.Code{codes.Canceled, codes.Unknown, codes.DeadlineExceeded, codes.Internal, codes.Unavailable}
	for code := codes.Canceled; code <= codes.Unauthenticated; code++ {
		inWorld(t, func(w world) {
			s := failing(code)
			c, _ := w.client(s, curfew.Policy{}, retryInServiceConfig)
			wantCode(w, call(w.Context(), c), code, "as asked")
			s.wantRuns(w.T, 1)

			wantCode(w, call(w.Context(), c, safe), code, "as asked")
			if slices.Contains(repeated, code) {
				s.wantRuns(w.T, 1+3)
			} else {
				s.wantRuns(w.T, 1+1)
			}
		})
	}
}

// registerLevels registers a service with a method named after each idempotency level.
var registerLevels = sync.OnceValue(func() error {
	service := &descriptorpb.ServiceDescriptorProto{Name: new("Levels")}
	for name, level := range descriptorpb.MethodOptions_IdempotencyLevel_value {
		service.Method = append(service.Method, &descriptorpb.MethodDescriptorProto{
			Name: new(name), InputType: new("M"), OutputType: new("M"),
			Options: &descriptorpb.MethodOptions{IdempotencyLevel: new(descriptorpb.MethodOptions_IdempotencyLevel(level))},
		})
	}
	file, err := protodesc.NewFile(&descriptorpb.FileDescriptorProto{
		Name: new("levels.proto"), Package: new("curfew.test"),
		MessageType: []*descriptorpb.DescriptorProto{{Name: new("M")}}, Service: []*descriptorpb.ServiceDescriptorProto{service},
	}, nil)
	if err != nil {
		return err
	}
	return protoregistry.GlobalFiles.RegisterFile(file)
})

func TestIdempotencyLevelMakesAMethodSafe(t *testing.T) {
	must(t, registerLevels())
	for method, want := range map[string]int{"NO_SIDE_EFFECTS": 3, "IDEMPOTENT": 3, "IDEMPOTENCY_UNKNOWN": 1, "Unregistered": 1} {
		inWorld(t, func(w world) {
			w.serve("stock", new(service), grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error { return status.Error(codes.Unavailable, "") }))
			conn := w.dial("stock", curfewgrpc.DialOptions(curfew.Policy{})...)
			for range 2 { // the second time from memory
				err := conn.Invoke(w.Context(), "/curfew.test.Levels/"+method, new(request), new(reply))
				adaptertest.WantError(w, err, curfew.ReasonFailed, fmt.Sprintf("; %d attempt", want))
			}
		})
	}
}

func TestTheLastStatusKeepsItsMessageAndDetails(t *testing.T) {
	sent, err := status.New(codes.Unavailable, "the shelf fell").WithDetails(payload("aisle 7"))
	must(t, err)
	inWorld(t, func(w world) {
		c, _ := w.client(answering(func(context.Context, int) error { return sent.Err() }), curfew.Policy{})
		err := call(w.Context(), c, safe)
		adaptertest.WantError(w, err, curfew.ReasonFailed, "code = Unavailable", "call to stock", "may have run", "3 attempts", "the shelf fell")
		if got := status.Convert(err); !proto.Equal(got.Proto(), sent.Proto()) || !errors.Is(err, sent.Err()) {
			w.Errorf("got status %v, want %v", got.Proto(), sent.Proto())
		}
	})
}

func TestTheEnginesRefusalsAreStatuses(t *testing.T) {
	inWorld(t, func(w world) {
		c, d := w.client(answering(succeed), curfew.Policy{})
		wantCode(w, call(w.within(0), c), codes.DeadlineExceeded, "did not run")
		ctx, cancel := context.WithCancel(w.Context())
		cancel()
		wantCode(w, call(ctx, c), codes.Canceled, "did not run")
		wantCode(w, call(w.Context(), c, curfewgrpc.WithPolicy(curfew.Policy{Timeout: -1})), codes.Unknown, "Policy.Timeout")
		d.ForceOpen()
		wantCode(w, call(w.Context(), c), codes.Unavailable, "open breaker", "did not run")
	})
}

// Case C4.
func TestAttemptsAnnounceTheirTimeAndNumber(t *testing.T) {
	inWorld(t, func(w world) {
		seen := make(chan string, 3)
		c, _ := w.client(answering(func(ctx context.Context, run int) error {
			seen <- fmt.Sprint(left(ctx), " ", incoming(ctx, "grpc-previous-rpc-attempts"), "/", incoming(ctx, "curfew-attempt"))
			return hang(ctx, run)
		}), curfew.Policy{Timeout: 250 * ms, AttemptTimeout: 100 * ms, Retry: noPause})
		start := time.Now()
		err := call(w.Context(), c, safe)
		w.wantElapsed(start, 250*ms)
		wantCode(w, err, codes.DeadlineExceeded)
		adaptertest.WantError(w, err, curfew.ReasonTimeout, "Policy.Timeout: 250ms", "3 attempts")
		if got, want := []string{<-seen, <-seen, <-seen}, []string{"98ms /", "98ms 1/2", "49ms 2/3"}; !slices.Equal(got, want) {
			w.Errorf("the server saw %q, want %q", got, want)
		}
	})
}

func TestTimeoutsOfAHungServer(t *testing.T) {
	for _, tc := range []struct {
		own  curfew.Policy
		want time.Duration
	}{
		{curfew.Policy{}, 15 * time.Second},
		{curfew.Policy{Timeout: time.Minute}, time.Minute},
		{curfew.Policy{FirstByteTimeout: 3 * time.Second}, 3 * time.Second},
	} {
		inWorld(t, func(w world) {
			c, _ := w.client(answering(hang), curfew.Policy{})
			for range 2 { // the first call has to connect
				start := time.Now()
				adaptertest.WantError(w, call(w.Context(), c, curfewgrpc.WithPolicy(tc.own)), curfew.ReasonTimeout, "awaiting the first byte", "may have run")
				w.wantElapsed(start, tc.want)
			}
		})
	}
}

func TestPushbackFromAPlainServer(t *testing.T) {
	for _, tc := range []struct {
		code     codes.Code
		pushback string
		runs     int64
		took     time.Duration
	}{
		{codes.Unavailable, "700", 3, 1400 * ms},
		{codes.ResourceExhausted, "700", 3, 1400 * ms},
		{codes.Unavailable, "60000", 1, 0},
		{codes.Unavailable, "-1", 1, 0},
		{codes.Unavailable, "never", 1, 0},
	} {
		inWorld(t, func(w world) {
			s := failing(tc.code, "grpc-retry-pushback-ms", tc.pushback)
			c, _ := w.client(s, curfew.Policy{Retry: noPause})
			start := time.Now()
			wantCode(w, call(w.Context(), c, safe), tc.code)
			w.wantElapsed(start, tc.took)
			s.wantRuns(w.T, tc.runs)
		})
	}
}

// Case C45.
func TestAMessageOverTheLimitIsSentOnce(t *testing.T) {
	big := &pb.Payload{Body: make([]byte, 6<<20)}
	addr := serveLoopback(t, &service{unary: func(context.Context, int, *request) (*reply, error) { return &reply{Payload: big}, nil }})
	d := curfew.NewDependency("stock", curfew.Policy{})
	bare, ours := pb.NewTestServiceClient(dial(t, addr)), pb.NewTestServiceClient(dial(t, addr, curfewgrpc.DialOptionsFor(d)...))
	for _, tc := range []struct {
		r     *request
		limit int
	}{{&request{Payload: big}, 8 << 20}, {&request{Payload: big}, 4 << 20}, {new(request), 4 << 20}} {
		_, want := bare.UnaryCall(t.Context(), tc.r, grpc.MaxCallSendMsgSize(tc.limit))
		_, got := ours.UnaryCall(t.Context(), tc.r, grpc.MaxCallSendMsgSize(tc.limit), safe)
		if wantCode(t, got, codes.ResourceExhausted); got.Error() != want.Error() {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	if s := d.Stats(); s.Attempts != 3 {
		t.Errorf("stats = %+v, want one attempt for each of 3 calls", s)
	}
}

func TestTheCallersOwnMistakesDoNotOpenTheBreaker(t *testing.T) {
	inWorld(t, func(w world) {
		s := answering(succeed)
		c, d := w.client(s, curfew.Policy{})
		for range 50 {
			_, err := c.UnaryCall(w.Context(), &request{ResponseStatus: &pb.EchoStatus{Message: "\xff"}}, safe)
			wantCode(w, err, codes.Internal, "did not run")
			wantCode(w, call(metadata.AppendToOutgoingContext(w.Context(), "note", "\n"), c, safe), codes.Internal, "did not run")
		}
		if stats := d.Stats(); stats.Retries != 0 || stats.Breaker != curfew.BreakerClosed {
			w.Errorf("stats = %+v, want no retries and a closed breaker", stats)
		}
		s.wantRuns(w.T, 0)
	})
}

func TestAnInterceptorThatDropsOptionsCannotDoubleAWrite(t *testing.T) {
	inWorld(t, func(w world) {
		s := failing(codes.Unavailable)
		c, _ := w.client(s, curfew.Policy{}, grpc.WithChainUnaryInterceptor(
			func(ctx context.Context, method string, in, out any, cc *grpc.ClientConn, next grpc.UnaryInvoker, _ ...grpc.CallOption) error {
				return next(ctx, method, in, out, cc)
			}))
		wantCode(w, call(w.Context(), c), codes.Unavailable, "may have run")
		s.wantRuns(w.T, 1)
	})
}

// stamping is a service that puts the number of the run in all that it sends.
func stamping(f func(ctx context.Context, run int) error) *service {
	return &service{unary: func(ctx context.Context, run int, _ *request) (*reply, error) {
		stamp := metadata.Pairs("run", strconv.Itoa(run))
		return &reply{Username: strconv.Itoa(run)}, errors.Join(grpc.SetHeader(ctx, stamp), grpc.SetTrailer(ctx, stamp), f(ctx, run))
	}}
}

// stampedCall returns the run that reply, header and trailer all come from.
func stampedCall(ctx context.Context, t testing.TB, c pb.TestServiceClient, opts ...grpc.CallOption) string {
	t.Helper()
	var (
		header, trailer metadata.MD
		from            peer.Peer
		finished        []error
	)
	got, err := c.UnaryCall(ctx, new(request), append(opts,
		grpc.Header(&header), grpc.Trailer(&trailer), grpc.Peer(&from), grpc.OnFinish(func(err error) { finished = append(finished, err) }))...)
	must(t, err)
	if want := []string{got.Username}; !slices.Equal(header["run"], want) || !slices.Equal(trailer["run"], want) || from.Addr == nil {
		t.Errorf("the reply of run %s came with header %v, trailer %v and peer %v", got.Username, header, trailer, from.Addr)
	}
	if !slices.Equal(finished, []error{nil}) {
		t.Errorf("OnFinish got %v, want nil once", finished)
	}
	return got.Username
}

func TestCallOptionsSeeTheLastAttempt(t *testing.T) {
	inWorld(t, func(w world) {
		c, _ := w.client(stamping(func(_ context.Context, run int) error {
			if run < 3 {
				return status.Error(codes.Unavailable, "")
			}
			return nil
		}), curfew.Policy{})
		if got := stampedCall(w.Context(), w, c, safe); got != "3" {
			w.Errorf("got the reply of run %s, want 3", got)
		}
	})
}

// Case C29.
func TestEachTargetIsItsOwnDependency(t *testing.T) {
	inWorld(t, func(w world) {
		w.serve("up", answering(succeed))
		opts := slices.Clip(curfewgrpc.DialOptions(curfew.Policy{Retry: curfew.Retry{Off: true}}))
		up, down := pb.NewTestServiceClient(w.dial("up", opts...)), pb.NewTestServiceClient(w.dial("down", opts...))
		for range 100 {
			wantCode(w, call(w.Context(), down), codes.Unavailable, "did not run")
		}
		adaptertest.WantError(w, call(w.Context(), down), curfew.ReasonBreakerOpen, "passthrough:///down")
		must(w, call(w.Context(), up))
	})
}

func TestRecoveryAfterALongOutageIsNoticedQuickly(t *testing.T) {
	inWorld(t, func(w world) {
		c := pb.NewTestServiceClient(w.dial("stock", curfewgrpc.DialOptions(curfew.Policy{Timeout: time.Second})...))
		for start := time.Now(); time.Since(start) < 5*time.Minute; time.Sleep(time.Second) {
			wantCode(w, call(w.Context(), c), codes.Unavailable, "did not run")
		}
		w.serve("stock", answering(succeed))
		for start := time.Now(); call(w.Context(), c) != nil; time.Sleep(10 * ms) {
			if time.Since(start) > 2*time.Second {
				w.Fatal("calls still fail 2s after the server came back")
			}
		}
	})
}

func TestConnectTimeoutYieldsToWaitForReady(t *testing.T) {
	inWorld(t, func(w world) {
		heal := w.network.Blackhole("stock")
		c, _ := w.client(answering(succeed), curfew.Policy{Retry: curfew.Retry{Off: true}})
		start := time.Now()
		adaptertest.WantError(w, call(w.Context(), c), curfew.ReasonTimeout, "Policy.ConnectTimeout: 2s", "did not run")
		time.AfterFunc(8*time.Second, heal)
		must(w, call(w.Context(), c, grpc.WaitForReady(true)))
		w.wantElapsed(start, 10*time.Second)
	})
}

func TestCopiedMetadataCannotRaiseThePriority(t *testing.T) {
	inWorld(t, func(w world) {
		c, _ := w.client(&service{unary: func(ctx context.Context, _ int, _ *request) (*reply, error) {
			return &reply{Username: incoming(ctx, "curfew-priority")}, nil
		}}, curfew.Policy{})
		for given, want := range map[string]string{"critical": "", "low": "low"} {
			got, err := c.UnaryCall(metadata.AppendToOutgoingContext(w.Context(), "curfew-priority", given), new(request))
			if must(w, err); got.Username != want {
				w.Errorf("priority %q was sent as %q, want %q", given, got.Username, want)
			}
		}
	})
}
