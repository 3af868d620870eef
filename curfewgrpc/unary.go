package curfewgrpc

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/internal/clock"
	"github.com/curfew-go/curfew/internal/timebox"
)

// A unaryCall is one unary call on its way through the engine.
type unaryCall struct {
	call
	caller         context.Context
	invoker        grpc.UnaryInvoker
	request, reply any
	hedged         bool     // attempts may run at once, so each needs a reply of its own
	first          response // saves most calls an allocation
}

// A response is what one attempt has received. Attempts never write to the
// caller's call options, so that all which the caller sees comes from one.
type response struct {
	reply           any
	header, trailer metadata.MD
	peer            peer.Peer // set once the attempt has reached a connection
	finished        bool      // grpc-go has seen the options that fill the above

	ctx  announcing
	opts [4]grpc.CallOption // with room for the one that generated code adds
}

func (c client) invoke(ctx context.Context, method string, request, reply any, cc *grpc.ClientConn, invoker grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	d := c(cc)
	u := unaryCall{call: newCall(cc, method, opts), caller: ctx, invoker: invoker, request: request, reply: reply}
	policy, own := d.Policy(), u.override()
	if !u.traits.Idempotent && (policy.HonorsKeys || own.HonorsKeys) {
		ctx, u.traits.Keyed = withKey(ctx), true
	}
	op := curfew.Operation[*response]{Traits: u.traits, Try: u.try}
	if _, copyable := reply.(proto.Message); copyable && (policy.Hedge != nil || own.Hedge != nil) && (op.Idempotent || op.Keyed) {
		u.hedged, op.Discard = true, func(*curfew.Attempt, *response) {} // a response holds only memory
	}

	r, _, err := curfew.Begin(ctx, d, op)
	if r != nil {
		u.deliver(r)
	}
	if err != nil {
		err = asStatus(err)
	}
	u.finished(err)
	return err
}

func (u *unaryCall) try(a *curfew.Attempt) (*response, curfew.Verdict) {
	r := &u.first
	if a.Number() > 1 {
		r = new(response)
	}
	r.reply, r.ctx = u.reply, outgoing(a, time.Now().Add(a.Timeout()))
	if u.hedged {
		r.reply = u.reply.(proto.Message).ProtoReflect().New().Interface()
	} else if message, ok := u.reply.(proto.Message); ok && a.Number() > 1 {
		proto.Reset(message) // some codecs would merge into what a failed attempt has left
	}
	if u.connecting(a) {
		go watchConnection(u.cc, a)
	} else if a.Enter(curfew.PhaseFirstByte); !u.hedged && endsWithCaller(a) {
		r.ctx.ends = u.caller // which spares grpc-go a context in between, and ten allocations
	}
	err := u.invoker(&r.ctx, u.method, u.request, r.reply, u.cc, r.options(u.opts)...)
	if err == nil {
		return r, curfew.Verdict{}
	}

	code := status.Code(err)
	if code == codes.DeadlineExceeded && !time.Now().Before(r.ctx.deadline) {
		awaitExpiry(a.Context())
	}
	v := verdictOf(err, r.trailer)
	switch {
	case r.finished && r.peer.Addr == nil:
		v = unsentVerdict(err)
	case code == codes.Internal && len(r.trailer) == 0 && !encodes(u.request):
		v.Outcome, v.Unsent = curfew.OutcomeAbandoned, true
	}
	if a.RanBefore() {
		delete(r.trailer, outcomeKey) // true of this attempt, but not of the call
	}
	return r, v
}

// endsWithCaller reports whether a has no limit now but its caller's context.
func endsWithCaller(a *curfew.Attempt) bool {
	box, ok := a.Context().(*timebox.Context)
	return ok && box.Expiry() == clock.Never
}

// awaitExpiry waits out the margin of an attempt whose server has reset it at
// the announced deadline. It is then a timeout like any other, whose error names
// the limit, and which the breaker counts as a hang.
func awaitExpiry(ctx context.Context) {
	deadline, _ := ctx.Deadline()
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	}
}

// encodes reports false for a message that cannot be sent, such as one with
// invalid UTF-8. grpc-go calls that INTERNAL, like a fault of the server.
func encodes(request any) bool {
	message, ok := request.(proto.Message)
	if !ok {
		return true
	}
	_, err := proto.Marshal(message)
	return err == nil
}

// options returns the caller's options, with their results bound for r.
func (r *response) options(given []grpc.CallOption) []grpc.CallOption {
	opts := r.opts[:0]
	for _, o := range given {
		switch o.(type) {
		case grpc.HeaderCallOption:
			opts = append(opts, grpc.Header(&r.header))
		case grpc.TrailerCallOption, grpc.PeerCallOption, grpc.OnFinishCallOption:
		default:
			opts = append(opts, o)
		}
	}
	// An interceptor further in may drop options, so a missing peer alone proves nothing.
	return append(opts, grpc.Trailer(&r.trailer), grpc.Peer(&r.peer), grpc.OnFinish(func(error) { r.finished = true }))
}

// deliver gives the caller its reply and what its options ask for, as grpc-go would.
func (u *unaryCall) deliver(r *response) {
	if u.hedged {
		reply := u.reply.(proto.Message)
		proto.Reset(reply)
		proto.Merge(reply, r.reply.(proto.Message))
	}
	if r.peer.Addr == nil && r.header == nil && r.trailer == nil {
		return
	}
	for _, o := range u.opts {
		switch o := o.(type) {
		case grpc.HeaderCallOption:
			*o.HeaderAddr = r.header
		case grpc.TrailerCallOption:
			*o.TrailerAddr = r.trailer
		case grpc.PeerCallOption:
			*o.PeerAddr = r.peer
		}
	}
}
