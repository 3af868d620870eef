package curfewgrpc_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewgrpc"
	"github.com/curfew-go/curfew/idempotency"
	"github.com/curfew-go/curfew/internal/testserver"
)

func guarded(store idempotency.Store, o idempotency.Options, k curfewgrpc.KeyOptions) []grpc.ServerOption {
	return append(curfewgrpc.ServerOptions(curfew.Admission{}), grpc.ChainUnaryInterceptor(curfewgrpc.KeyInterceptor(idempotency.New(store, o), k)))
}

// keyed serves s behind keys, and returns a plain client for it.
func (w world) keyed(s *service, k curfewgrpc.KeyOptions) pb.TestServiceClient {
	w.serve("pay", s, guarded(new(idempotency.MemoryStore), idempotency.Options{}, k)...)
	return pb.NewTestServiceClient(w.dial("pay"))
}

func withKey(ctx context.Context, key string, pairs ...string) context.Context {
	return metadata.AppendToOutgoingContext(ctx, append(pairs, "idempotency-key", key)...)
}

func taking(d time.Duration) func(context.Context, int) error {
	return func(ctx context.Context, _ int) error { return sleep(ctx, d) }
}

func TestALostReplyIsFetchedAgainWithoutASecondRun(t *testing.T) {
	s := stamping(succeed)
	proxy := testserver.NewProxy(t, "grpc://"+serveLoopback(t, s, guarded(new(idempotency.MemoryStore), idempotency.Options{}, curfewgrpc.KeyOptions{})...))
	c := pb.NewTestServiceClient(dial(t, proxy.Addr(), curfewgrpc.DialOptions(curfew.Policy{HonorsKeys: true, Retry: curfew.Retry{Pause: ms}})...))
	must(t, call(t.Context(), c))

	proxy.Once(testserver.LoseReply, "order-7")
	got, err := c.UnaryCall(t.Context(), &request{Payload: payload("order-7")})
	if must(t, err); got.Username != "2" || proxy.Accepted() != 2 {
		t.Errorf("got the reply of run %s on connection %d, want 2 and 2", got.Username, proxy.Accepted())
	}
	s.wantRuns(t, 2)
}

func TestAKeyAloneDoesNotMakeACallSafe(t *testing.T) {
	inWorld(t, func(w world) {
		s := failing(codes.Unavailable)
		c, _ := w.client(s, curfew.Policy{})
		wantCode(w, call(withKey(w.Context(), "k1"), c), codes.Unavailable, "not safe to repeat")
		s.wantRuns(w.T, 1)
	})
}

// Case C41.
func TestSimultaneousDuplicatesShareOneRun(t *testing.T) {
	inWorld(t, func(w world) {
		s := stamping(taking(100 * ms))
		c := w.keyed(s, curfewgrpc.KeyOptions{})
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() { stampedCall(withKey(w.Context(), "k1"), w, c) })
		}
		callers.Wait()
		s.wantRuns(w.T, 1)
	})
}

// Case C39.
func TestKeyedWorkOutlivesItsCaller(t *testing.T) {
	inWorld(t, func(w world) {
		s := answering(func(ctx context.Context, _ int) error {
			return errors.Join(sleep(ctx, 100*ms), grpc.SendHeader(ctx, metadata.Pairs("receipt-bin", "\x00\xff")))
		})
		c := w.keyed(s, curfewgrpc.KeyOptions{})
		wantCode(w, call(withKey(w.within(50*ms), "k1"), c), codes.DeadlineExceeded)
		var header metadata.MD
		must(w, call(withKey(w.Context(), `"k1"`), c, grpc.Header(&header)))
		if !slices.Equal(header["receipt-bin"], []string{"\x00\xff"}) || !slices.Equal(header["idempotent-replayed"], []string{"true"}) {
			w.Errorf("the replay has the header %q", header)
		}
		s.wantRuns(w.T, 1)
	})
}

func TestARetryThatFindsTheFirstRunComesBack(t *testing.T) {
	inWorld(t, func(w world) {
		s := stamping(taking(500 * ms))
		w.serve("pay", s, guarded(new(idempotency.MemoryStore), idempotency.Options{NoWait: true}, curfewgrpc.KeyOptions{})...)
		var outcomes []curfew.Outcome
		c := pb.NewTestServiceClient(w.dial("pay", curfewgrpc.DialOptions(curfew.Policy{
			HonorsKeys: true, AttemptTimeout: 100 * ms, Retry: noPause,
			OnEvent: func(_ context.Context, e curfew.Event) {
				if e.Kind == curfew.EventAttempt {
					outcomes = append(outcomes, e.Outcome)
				}
			},
		})...))
		stampedCall(w.Context(), w, c)
		if want := []curfew.Outcome{curfew.OutcomeUnknown, curfew.OutcomeRefused, curfew.OutcomeAnswered}; !slices.Equal(outcomes, want) {
			w.Errorf("the attempts ended as %v, want %v", outcomes, want)
		}
		s.wantRuns(w.T, 1)
	})
}

func TestErrorsAreReplayedWhole(t *testing.T) {
	for code, runs := range map[codes.Code]int64{codes.FailedPrecondition: 1, codes.Internal: 1, codes.Unauthenticated: 2} {
		sent, err := status.New(code, "declined").WithDetails(payload("no funds"))
		must(t, err)
		inWorld(t, func(w world) {
			s := answering(func(context.Context, int) error { return sent.Err() })
			c := w.keyed(s, curfewgrpc.KeyOptions{})
			for range 2 {
				if got := status.Convert(call(withKey(w.Context(), "k1"), c)); !proto.Equal(got.Proto(), sent.Proto()) {
					w.Errorf("got %v, want %v", got.Proto(), sent.Proto())
				}
			}
			s.wantRuns(w.T, runs)
		})
	}
}

// Case C42.
func TestAKeyBelongsToItsCallerAndRequest(t *testing.T) {
	inWorld(t, func(w world) {
		s := stamping(succeed)
		c := w.keyed(s, curfewgrpc.KeyOptions{
			Caller:   func(ctx context.Context) string { return incoming(ctx, "account") },
			Required: func(method string) bool { return method == unaryMethod },
		})
		var got []string
		for _, account := range []string{"a", "b", "a"} {
			got = append(got, stampedCall(withKey(w.Context(), "k1", "account", account, "authorization", time.Now().String()), w, c))
			time.Sleep(time.Second)
		}
		if want := []string{"1", "2", "1"}; !slices.Equal(got, want) {
			w.Errorf("got the replies of runs %v, want %v", got, want)
		}

		must(w, call(withKey(w.Context(), "k2", "authorization", "first"), c))
		wantCode(w, call(withKey(w.Context(), "k2", "authorization", "second"), c), codes.FailedPrecondition, "other credentials")
		_, err := c.UnaryCall(withKey(w.Context(), "k2", "authorization", "first"), &request{ResponseSize: 1})
		wantCode(w, err, codes.FailedPrecondition, "different request")
		wantCode(w, call(withKey(w.Context(), strings.Repeat("k", 256)), c), codes.InvalidArgument, "1 to 255")
		wantCode(w, call(withKey(withKey(w.Context(), "k3"), "k4"), c), codes.InvalidArgument)
		wantCode(w, call(w.Context(), c), codes.InvalidArgument, "needs the metadata idempotency-key")
		s.wantRuns(w.T, 3)
	})
}

// Case C38.
func TestAReplyTooLargeToKeepIsNotMadeAgain(t *testing.T) {
	inWorld(t, func(w world) {
		s := &service{unary: func(context.Context, int, *request) (*reply, error) {
			return &reply{Payload: &pb.Payload{Body: make([]byte, 2<<20)}}, nil
		}}
		c := w.keyed(s, curfewgrpc.KeyOptions{})
		must(w, call(withKey(w.Context(), "k1"), c))
		wantCode(w, call(withKey(w.Context(), "k1"), c), codes.AlreadyExists, "already completed")
		s.wantRuns(w.T, 1)
	})
}

type brokenStore struct{ idempotency.Store }

func (brokenStore) Claim(context.Context, string, []byte, time.Duration) ([]byte, error) {
	return nil, errors.New("store.internal:5432 is down")
}

func (brokenStore) Release(context.Context, string, []byte) error { return nil }

func TestACallIsRefusedWhileTheStoreIsDown(t *testing.T) {
	inWorld(t, func(w world) {
		s := answering(succeed)
		w.serve("pay", s, guarded(brokenStore{}, idempotency.Options{}, curfewgrpc.KeyOptions{})...)
		err := call(withKey(w.Context(), "k1"), pb.NewTestServiceClient(w.dial("pay")))
		if wantCode(w, err, codes.Unavailable, "not started"); strings.Contains(err.Error(), "store.internal") {
			w.Errorf("the caller is told of the store: %v", err)
		}
		s.wantRuns(w.T, 0)
		time.Sleep(time.Minute) // for the guard to give up releasing the key
	})
}
