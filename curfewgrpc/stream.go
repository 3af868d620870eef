package curfewgrpc

import (
	"cmp"
	"context"
	"io"
	"math"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/curfew-go/curfew"
)

// A clientStream is a stream on its way through the engine. An attempt is judged
// by the start of the server's answer, which may need messages that the caller
// has yet to send, so the engine runs on a goroutine of its own until then.
type clientStream struct {
	call
	desc     *grpc.StreamDesc
	streamer grpc.Streamer
	ctx      context.Context // ends with the stream
	cancel   context.CancelFunc

	awaitsAnswer bool // the policy limits the wait for the answer to begin

	// turn is held to send, and by the engine from the end of one attempt until
	// the next has caught up. It guards the fields below it.
	turn       chan struct{}
	engineTurn bool // for the engine's goroutine alone
	tape       tape
	sendErr    error // grpc-go would not send a message

	current  atomic.Pointer[streamAttempt]
	opened   chan struct{} // closed once an attempt has reached a connection
	settled  chan struct{} // closed once no other attempt can follow
	answered *streamAttempt
	panicked any // what an interceptor or a hook gave on the engine's goroutine

	receiving atomic.Bool
	result    atomic.Pointer[error] // what RecvMsg gives once the stream has ended
}

// A streamAttempt is an attempt with the stream that it has opened.
type streamAttempt struct {
	*curfew.Attempt
	grpc.ClientStream
	ended atomic.Pointer[error] // what grpc-go has finished it with
}

// defaultReplyWait is the default of Policy.Timeout, for the reply to a stream
// whose caller has finished sending.
const defaultReplyWait = 15 * time.Second

func (c client) newStream(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, streamer grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	s := &clientStream{
		call: newCall(cc, method, opts), desc: desc, streamer: streamer,
		turn: make(chan struct{}, 1), opened: make(chan struct{}), settled: make(chan struct{}),
	}
	s.ctx, s.cancel = context.WithCancel(ctx)
	d := c(cc)
	s.chooseLimits(d.Policy())
	s.takeTurn()
	go s.run(ctx, d)

	select {
	case <-s.opened:
	case <-s.settled:
	}
	if s.current.Load() == nil {
		s.awaitSettled()
		return nil, *s.result.Load()
	}
	return s, nil
}

// chooseLimits decides what bounds the wait for the start of the answer. gRPC
// sends no headers before the first message, so a quiet stream is not cut by
// default, and none is while its caller is still sending.
func (s *clientStream) chooseLimits(p curfew.Policy) {
	own := *s.override()
	wait := cmp.Or(own.FirstByteTimeout, p.FirstByteTimeout, own.AttemptTimeout, p.AttemptTimeout, own.Timeout, p.Timeout)
	if _, limited := s.ctx.Deadline(); wait == 0 && !limited && !s.desc.ServerStreams {
		wait = defaultReplyWait
	}
	s.traits.Stream, s.awaitsAnswer = true, wait > 0
	if s.awaitsAnswer && s.desc.ClientStreams {
		own.FirstByteTimeout = wait
		s.traits.Policy = &own
	}
}

func (s *clientStream) run(ctx context.Context, d *curfew.Dependency) {
	defer s.settle()
	last, held, err := curfew.Begin(ctx, d, curfew.Operation[*streamAttempt]{Traits: s.traits, Try: s.try, Rewind: s.rewind})
	if held != nil {
		s.answered = last
	} else {
		s.finish(asStatus(err))
	}
}

// settle hands the stream over to its caller, even after a panic.
func (s *clientStream) settle() {
	s.panicked = recover()
	close(s.settled)
	s.yieldTurn()
	if s.answered != nil {
		s.freeIfEnded(s.answered)
	}
}

// awaitSettled waits for the engine, whose panic belongs to the caller.
func (s *clientStream) awaitSettled() {
	if <-s.settled; s.panicked != nil {
		panic(s.panicked)
	}
}

func (s *clientStream) try(a *curfew.Attempt) (*streamAttempt, curfew.Verdict) {
	sa := &streamAttempt{Attempt: a}
	s.connecting(a)
	cs, err := s.streamer(new(outgoing(a, s.deadline())), s.desc, s.cc, s.method, s.options(sa)...)
	if err != nil {
		return nil, unsentVerdict(err)
	}
	sa.ClientStream = cs
	s.catchUp(sa)

	if header, _ := cs.Header(); header != nil { // an error would come from RecvMsg too
		a.Stream()
		return sa, curfew.Verdict{Open: true}
	}
	if err = cs.RecvMsg(new(emptypb.Empty)); err == io.EOF { // no message comes without headers
		err = nil
	}
	s.takeTurn()
	if s.sendErr != nil {
		return sa, curfew.Verdict{Err: s.sendErr, Outcome: curfew.OutcomeAbandoned}
	}
	return sa, verdictOf(err, cs.Trailer())
}

// deadline returns the caller's deadline, the only one that a stream has to its end.
func (s *clientStream) deadline() time.Time {
	// A request whose body is still moving outlives the deadline of its context.
	if deadline, ok := s.ctx.Deadline(); ok && time.Now().Before(deadline) {
		return deadline
	}
	return time.Time{}
}

func (s *clientStream) options(sa *streamAttempt) []grpc.CallOption {
	opts := make([]grpc.CallOption, 0, len(s.opts)+1)
	for _, o := range s.opts {
		if _, once := o.(grpc.OnFinishCallOption); !once {
			opts = append(opts, o)
		}
	}
	return append(opts, grpc.OnFinish(func(err error) {
		sa.ended.Store(&err)
		if s.isSettled() && s.answered == sa {
			s.freeIfEnded(sa)
		}
	}))
}

// catchUp sends on sa what the caller has sent so far, and lets the caller go on.
func (s *clientStream) catchUp(sa *streamAttempt) {
	if s.desc.ClientStreams || !s.awaitsAnswer {
		sa.Stream()
		sa.Reading(false)
	} else {
		sa.Enter(curfew.PhaseFirstByte)
	}
	if first := s.current.Swap(sa) == nil; first {
		if s.tape.room = sa.MaxBodyBytes(); s.tape.room > 0 && !s.desc.ClientStreams {
			s.tape.room = math.MaxInt // a single request, as in a unary call
		}
		close(s.opened)
	}
	if s.tape.play(sa.ClientStream); s.tape.closed {
		s.awaitAnswer(sa)
	}
	s.yieldTurn()
}

func (s *clientStream) awaitAnswer(sa *streamAttempt) {
	if s.awaitsAnswer && s.desc.ClientStreams {
		sa.Enter(curfew.PhaseFirstByte)
	}
}

func (s *clientStream) rewind(*curfew.Attempt, *streamAttempt) bool { return !s.tape.broken }

func (s *clientStream) takeTurn() {
	s.turn <- struct{}{}
	s.engineTurn = true
}

func (s *clientStream) yieldTurn() {
	if s.engineTurn {
		s.engineTurn = false
		<-s.turn
	}
}

func (s *clientStream) isSettled() bool {
	select {
	case <-s.settled:
		return true
	default:
		return false
	}
}

// freeIfEnded frees a stream that has ended with nobody receiving, as when its
// connection is closed.
func (s *clientStream) freeIfEnded(sa *streamAttempt) {
	if ended := sa.ended.Load(); ended != nil && !s.receiving.Load() {
		s.finish(asStatus(sa.End(verdictOf(*ended, nil))))
	}
}

// finish ends the stream with err, which is nil for a success. Only the first
// call counts.
func (s *clientStream) finish(err error) {
	if s.result.CompareAndSwap(nil, new(cmp.Or(err, io.EOF))) {
		s.cancel()
		s.finished(err)
	}
}

// SendMsg implements [grpc.ClientStream].
func (s *clientStream) SendMsg(m any) error {
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	if s.isSettled() {
		s.tape.erase()
	}
	recorded := s.tape.record(m)
	err := s.current.Load().SendMsg(m)
	switch {
	case err == io.EOF && recorded:
		return nil // the next attempt sends it, or else RecvMsg says why there is none
	case err != io.EOF && err != nil:
		s.sendErr = err
	}
	return err
}

// CloseSend implements [grpc.ClientStream].
func (s *clientStream) CloseSend() error {
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	sa := s.current.Load()
	if !s.tape.closed {
		s.tape.closed = true
		s.awaitAnswer(sa)
	}
	return sa.CloseSend()
}

// RecvMsg implements [grpc.ClientStream].
func (s *clientStream) RecvMsg(m any) error {
	s.awaitSettled()
	s.receiving.Store(true)
	if result := s.result.Load(); result != nil {
		return *result
	}
	sa := s.answered
	sa.Reading(true)
	err := sa.RecvMsg(m)
	switch {
	case err == nil && s.desc.ServerStreams:
		sa.Reading(false)
		s.receiving.Store(false)
		s.freeIfEnded(sa)
	case err == nil, err == io.EOF:
		s.finish(sa.End(curfew.Verdict{}))
	default:
		s.finish(asStatus(sa.End(verdictOf(err, sa.Trailer()))))
		err = *s.result.Load()
	}
	return err
}

// Header implements [grpc.ClientStream].
func (s *clientStream) Header() (metadata.MD, error) {
	s.awaitSettled()
	return s.current.Load().Header()
}

// Trailer implements [grpc.ClientStream].
func (s *clientStream) Trailer() metadata.MD {
	sa := s.current.Load()
	trailer := sa.Trailer()
	if sa.RanBefore() {
		delete(trailer, outcomeKey)
	}
	return trailer
}

// Context implements [grpc.ClientStream]. Unlike that of an attempt, it lasts
// through retries.
func (s *clientStream) Context() context.Context {
	if p, ok := peer.FromContext(s.current.Load().ClientStream.Context()); ok {
		return peer.NewContext(s.ctx, p)
	}
	return s.ctx
}
