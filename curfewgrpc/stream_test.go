package curfewgrpc_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"pgregory.net/rapid"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewgrpc"
	"github.com/curfew-go/curfew/internal/adaptertest"
)

var (
	errDown  = status.Error(codes.Unavailable, "down")
	anything = new(pb.StreamingOutputCallRequest)
)

// ticking sends n dots, each after a pause.
func ticking(n int, pause time.Duration) func(int, download) error {
	return func(_ int, s download) error {
		for range n {
			if err := errors.Join(sleep(s.Context(), pause), s.Send(line("."))); err != nil {
				return err
			}
		}
		return nil
	}
}

func counting(_ int, s upload) error {
	for total := 0; ; {
		m, err := s.Recv()
		if err == io.EOF {
			return s.SendAndClose(&pb.StreamingInputCallResponse{AggregatedPayloadSize: int32(total)})
		} else if err != nil {
			return err
		}
		total += len(m.Payload.Body)
	}
}

func echoing(_ int, s chat) error {
	for {
		m, err := s.Recv()
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		if err = s.Send(line(string(m.Payload.Body))); err != nil {
			return err
		}
	}
}

// Cases C22 and C43.
func TestTimeoutsDoNotCutAHealthyStream(t *testing.T) {
	inWorld(t, func(w world) {
		s := &service{download: ticking(40, 50*ms), upload: counting, chat: echoing}
		w.serve("stock", s, curfewgrpc.ServerOptions(curfew.Admission{Timeout: 100 * ms})...)
		d := curfew.NewDependency("stock", curfew.Policy{AttemptTimeout: 100 * ms, Timeout: 300 * ms})
		c := pb.NewTestServiceClient(w.dial("stock", curfewgrpc.DialOptionsFor(d)...))
		dots := strings.Repeat(".", 40)
		if got, err := receiveAll(c.StreamingOutputCall(w.Context(), anything)); got != dots || err != nil {
			w.Errorf("the download gave %q, %v", got, err)
		}

		up, err := c.StreamingInputCall(w.Context())
		must(w, err)
		both, err := c.FullDuplexCall(w.Context())
		must(w, err)
		for range 40 {
			time.Sleep(time.Second)
			must(w, up.Send(&pb.StreamingInputCallRequest{Payload: payload(".")}))
			must(w, both.Send(&pb.StreamingOutputCallRequest{Payload: payload(".")}))
		}
		if got, err := up.CloseAndRecv(); got.GetAggregatedPayloadSize() != 40 {
			w.Errorf("the upload gave %v, %v", got, err)
		}
		if got, err := receiveAll(both, both.CloseSend()); got != dots || err != nil {
			w.Errorf("the chat gave %q, %v", got, err)
		}
		s.wantRuns(w.T, 3)
		w.wantIdle(d)
	})
}

func TestAQuietStreamIsNotCutByDefault(t *testing.T) {
	inWorld(t, func(w world) {
		w.serve("stock", &service{download: ticking(2, 10*time.Minute)}, curfewgrpc.ServerOptions(curfew.Admission{})...)
		c := pb.NewTestServiceClient(w.dial("stock", curfewgrpc.DialOptions(curfew.Policy{})...))
		start := time.Now()
		stream, err := c.StreamingOutputCall(w.Context(), anything)
		w.wantElapsed(start, 0)
		if got, err := receiveAll(stream, err); got != ".." || err != nil {
			w.Errorf("got %q, %v", got, err)
		}
	})
}

func TestLeavingQuietStreamsDoesNotOpenTheBreaker(t *testing.T) {
	inWorld(t, func(w world) {
		c, d := w.client(&service{download: ticking(1, time.Hour)}, curfew.Policy{})
		for range 30 {
			ctx, cancel := context.WithCancel(w.Context())
			time.AfterFunc(time.Minute, cancel)
			_, err := receiveAll(c.StreamingOutputCall(ctx, anything))
			wantCode(w, err, codes.Canceled)
		}
		w.wantIdle(d)
	})
}

func TestLimitsOfAStream(t *testing.T) {
	stalling := func(run int, s download) error { return errors.Join(s.Send(line(".")), hang(s.Context(), run)) }
	for _, tc := range []struct {
		policy   curfew.Policy
		deadline time.Duration
		serve    func(int, download) error
		option   string
	}{
		{curfew.Policy{Timeout: time.Second}, time.Hour, ticking(1, time.Hour), "Policy.Timeout"},
		{curfew.Policy{FirstByteTimeout: time.Second}, time.Hour, ticking(1, time.Hour), "Policy.FirstByteTimeout"},
		{curfew.Policy{StallTimeout: time.Second}, time.Hour, stalling, "Policy.StallTimeout"},
		{curfew.Policy{}, time.Second, ticking(100, 30*ms), "the caller's deadline"},
		{curfew.Policy{Timeout: 100 * ms}, time.Second, ticking(100, 30*ms), "the caller's deadline"},
	} {
		inWorld(t, func(w world) {
			c, d := w.client(&service{download: func(run int, s download) error {
				if got := left(s.Context()); got != tc.deadline {
					w.Errorf("the server has %v, want the caller's %v", got, tc.deadline)
				}
				return tc.serve(run, s)
			}}, tc.policy)
			start := time.Now()
			_, err := receiveAll(c.StreamingOutputCall(w.within(tc.deadline), anything))
			w.wantElapsed(start, time.Second)
			wantCode(w, err, codes.DeadlineExceeded)
			adaptertest.WantError(w, err, curfew.ReasonTimeout, tc.option)
			w.wantIdle(d)
		})
	}
}

func TestTheReplyToAnUploadHasALimit(t *testing.T) {
	inWorld(t, func(w world) {
		c, _ := w.client(&service{upload: func(run int, s upload) error { return hang(s.Context(), run) }}, curfew.Policy{})
		stream, err := c.StreamingInputCall(w.Context())
		must(w, err)
		time.Sleep(time.Minute)
		start := time.Now()
		_, err = stream.CloseAndRecv()
		w.wantElapsed(start, 15*time.Second)
		wantCode(w, err, codes.DeadlineExceeded, "Policy.FirstByteTimeout", "may have run")
	})
}

// Case C44.
func TestAStreamThatHasAnsweredIsNotRepeated(t *testing.T) {
	inWorld(t, func(w world) {
		s := &service{download: func(run int, s download) error { return errors.Join(ticking(3, ms)(run, s), errDown) }}
		c, d := w.client(s, curfew.Policy{}, retryInServiceConfig)
		got, err := receiveAll(c.StreamingOutputCall(w.Context(), anything, safe))
		if wantCode(w, err, codes.Unavailable, "down", "may have run"); got != "..." {
			w.Errorf("got %q, want 3 messages", got)
		}
		s.wantRuns(w.T, 1)
		w.wantIdle(d)
	})
}

func TestAStreamIsRepeatedBeforeItsAnswerIfSafe(t *testing.T) {
	inWorld(t, func(w world) {
		s := &service{download: func(run int, s download) error {
			switch run {
			case 1, 2:
				return errDown
			case 3:
				return hang(s.Context(), run)
			}
			return ticking(3, 50*ms)(run, s)
		}}
		c, _ := w.client(s, curfew.Policy{AttemptTimeout: 100 * ms})
		_, err := receiveAll(c.StreamingOutputCall(w.Context(), anything))
		wantCode(w, err, codes.Unavailable, "not safe to repeat")

		var finished []error
		stream, err := c.StreamingOutputCall(w.Context(), &pb.StreamingOutputCallRequest{Payload: payload(strings.Repeat("x", 1<<20))},
			safe, grpc.OnFinish(func(err error) { finished = append(finished, err) }))
		must(w, err)
		ctx := stream.Context()
		_, err = stream.Header()
		if _, known := peer.FromContext(ctx); err != nil || ctx.Err() != nil || !known {
			w.Errorf("after retries: error %v, context %v, peer known: %v", err, ctx.Err(), known)
		}
		if got, err := receiveAll(stream, nil); got != "..." || err != nil || ctx.Err() == nil || !slices.Equal(finished, []error{nil}) {
			w.Errorf("got %q, %v, with the context %v and OnFinish told %v", got, err, ctx.Err(), finished)
		}
		s.wantRuns(w.T, 4)
	})
}

// Whenever attempts fail, the server that answers has every message once and in
// order, or else the caller gets the error.
func TestARepeatedUploadIsWhole(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		texts := rapid.SliceOfN(rapid.StringN(0, 200, 200), 0, 12).Draw(rt, "texts")
		failAfter := rapid.SliceOfN(rapid.IntRange(0, 12), 0, 2).Draw(rt, "failAfter")
		gap := time.Duration(rapid.IntRange(0, 5).Draw(rt, "gap")) * ms
		room := rapid.SampledFrom([]int{300, 64 << 10}).Draw(rt, "room")

		var got string
		var err error
		inWorld(t, func(w world) {
			c, d := w.client(&service{chat: func(run int, s chat) error {
				all := ""
				for i := 0; run > len(failAfter) || i < failAfter[run-1]; i++ {
					m, err := s.Recv()
					if err != nil {
						return s.Send(line(all))
					}
					all += string(m.Payload.Body) + "|"
				}
				return errDown
			}}, curfew.Policy{Retry: curfew.Retry{Pause: 4 * ms, MaxBodyBytes: room}})
			stream, openErr := c.FullDuplexCall(w.Context(), safe)
			must(w, openErr)
			reused := new(pb.StreamingOutputCallRequest)
			for _, text := range texts {
				if reused.Payload = payload(text); stream.Send(reused) != nil {
					break
				}
				time.Sleep(gap)
			}
			got, err = receiveAll(stream, stream.CloseSend())
			w.wantIdle(d)
		})
		if err != nil && room < 64<<10 && strings.Contains(err.Error(), "its input cannot be sent again") {
			return
		}
		if want := strings.Join(append(texts, ""), "|"); got != want || err != nil {
			rt.Fatalf("got %q, %v, want %q", got, err, want)
		}
	})
}

func TestFailingStreamsOpenTheBreaker(t *testing.T) {
	inWorld(t, func(w world) {
		c, _ := w.client(&service{download: func(int, download) error { return errDown }}, curfew.Policy{})
		for range 20 {
			_, err := receiveAll(c.StreamingOutputCall(w.Context(), anything))
			wantCode(w, err, codes.Unavailable)
		}
		_, err := c.StreamingOutputCall(w.Context(), anything)
		adaptertest.WantError(w, err, curfew.ReasonBreakerOpen)
	})
}

func TestAStreamWithNoMessages(t *testing.T) {
	inWorld(t, func(w world) {
		c, d := w.client(&service{download: func(run int, _ download) error { return []error{nil, errMissing}[run-1] }}, curfew.Policy{})
		for _, want := range []error{nil, errMissing} {
			if _, err := receiveAll(c.StreamingOutputCall(w.Context(), anything, safe)); !errors.Is(err, want) {
				w.Errorf("got %v, want %v", err, want)
			}
		}
		w.wantIdle(d)
	})
}

// Case C19.
func TestAStreamHoldsItsSlotUntilItEnds(t *testing.T) {
	for _, pause := range []time.Duration{ms, time.Hour} { // answered, or not yet
		for _, ending := range []string{"cancel", "close", "bad message"} {
			inWorld(t, func(w world) {
				w.serve("stock", &service{chat: func(run int, s chat) error {
					return errors.Join(sleep(s.Context(), pause), s.Send(line(".")), hang(s.Context(), run))
				}})
				d := curfew.NewDependency("stock", curfew.Policy{MaxConcurrent: 1})
				conn := w.dial("stock", curfewgrpc.DialOptionsFor(d)...)
				c := pb.NewTestServiceClient(conn)
				ctx, cancel := context.WithCancel(w.Context())
				defer cancel()
				stream, err := c.FullDuplexCall(ctx, safe)
				must(w, err)
				time.Sleep(time.Second)
				adaptertest.WantError(w, call(w.Context(), c), curfew.ReasonBulkheadFull)

				want := codes.Canceled
				switch ending {
				case "cancel":
					cancel()
				case "close":
					must(w, conn.Close())
				default:
					want = codes.Internal
					wantCode(w, stream.Send(&pb.StreamingOutputCallRequest{ResponseStatus: &pb.EchoStatus{Message: "\xff"}}), want)
				}
				w.wantIdle(d)
				_, err = receiveAll(stream, nil)
				if code := status.Code(err); code != want && (ending != "close" || code != codes.Unavailable) {
					w.Errorf("after %s: got %v, want the code %v", ending, err, want)
				}
			})
		}
	}
}

// Case C6.
func TestAPanicInAnInterceptorReachesTheCaller(t *testing.T) {
	inWorld(t, func(w world) {
		c, d := w.client(new(service), curfew.Policy{}, grpc.WithChainStreamInterceptor(
			func(context.Context, *grpc.StreamDesc, *grpc.ClientConn, string, grpc.Streamer, ...grpc.CallOption) (grpc.ClientStream, error) {
				panic("boom")
			}))
		defer func() {
			if got := recover(); got != "boom" {
				w.Errorf("recovered %v", got)
			}
			synctest.Wait()
			w.wantIdle(d)
		}()
		_, _ = c.FullDuplexCall(w.Context())
	})
}
