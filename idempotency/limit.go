package idempotency

import (
	"context"
	"io"
	"net/netip"
	"time"

	"github.com/curfew-go/curfew"
)

// A detacher returns the context of keyed work, given that of its caller.
type detacher func(caller context.Context) (context.Context, context.CancelFunc)

// detach is the detacher of [Guard.Do].
func (g *Guard) detach(caller context.Context) (context.Context, context.CancelFunc) {
	return curfew.Detach(caller, g.workTimeout(caller))
}

func (g *Guard) workTimeout(caller context.Context) time.Duration {
	if g.options.Timeout > 0 {
		return g.options.Timeout
	}
	if deadline, ok := caller.Deadline(); ok {
		return max(defaultTimeout, time.Until(deadline))
	}
	return defaultTimeout
}

// self is the peer in whose name a guard asks for tickets. What it claims, a
// timeout and a priority, has already been granted further out.
const self = "127.0.0.1:0"

// newTicketGate returns a gate that refuses nothing.
func newTicketGate() *curfew.Gate {
	return curfew.NewGate(curfew.Admission{
		Adaptive:    curfew.Adaptive{Off: true},
		ObserveOnly: true,
		Trusted:     []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")},
	})
}

// A limit is the time that a keyed HTTP request has. It is a ticket apart from
// the caller's, so that the work outlives a hang-up, and yet the default timeout
// spares a transfer that keeps moving, as it does for any other request.
type limit struct {
	g      *Guard
	caller context.Context
	ticket *curfew.Ticket

	ctx     context.Context
	cancel  context.CancelFunc
	unwatch func() bool // set once the answer has no end
}

// start is a detacher.
func (l *limit) start(caller context.Context) (context.Context, context.CancelFunc) {
	parent, release := l.g.detach(caller)
	if l.g.options.Timeout == 0 {
		parent = context.WithoutCancel(parent)
	}
	l.caller = caller
	l.ticket, _ = l.g.tickets.Admit(parent, curfew.Request{
		Peer: self, Priority: curfew.PriorityOf(caller), Timeout: l.g.workTimeout(caller), HasTimeout: true,
	})
	l.ctx, l.cancel = context.WithCancel(l.ticket.Context())
	return l.ctx, func() {
		if l.unwatch != nil {
			l.unwatch()
		}
		l.cancel()
		l.ticket.End(true)
		release()
	}
}

// sent reports progress of the answer, which counts while somebody receives it.
func (l *limit) sent() {
	if l.caller.Err() == nil {
		l.ticket.Sent()
	}
}

// endless reports an event stream, whose time begins when its caller leaves.
func (l *limit) endless() {
	l.ticket.Stream()
	l.unwatch = context.AfterFunc(l.caller, func() {
		if sleep(l.ctx, defaultTimeout, nil) {
			l.cancel()
		}
	})
}

// An upload is a request's body whose reading counts as progress.
type upload struct {
	io.Reader
	ticket *curfew.Ticket // nil before the work begins
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.Reader.Read(p)
	if n > 0 && u.ticket != nil {
		u.ticket.Received()
	}
	return n, err
}

func (*upload) Close() error { return nil }
