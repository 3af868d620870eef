package curfew

import (
	"cmp"
	"context"
	"crypto/rand"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/curfew-go/curfew/internal/clock"
	"github.com/curfew-go/curfew/internal/limiter"
	"github.com/curfew-go/curfew/internal/timebox"
)

// A Ticket is an admitted request. Its methods are safe for concurrent use.
type Ticket struct {
	ctx     timebox.Context
	movable timebox.Movable
	parent  context.Context
	gate    *Gate
	s       *gateSettings
	route   *route
	name    string
	place   limiter.Request

	arrived  clock.Instant
	initial  clock.Instant // the deadline on arrival
	reported clock.Instant // what ctx.Deadline says, or Never
	priority Priority
	repeat   bool
	wanted   bool        // the caller asked for a stream
	spared   bool        // it would have been refused
	spent    atomic.Bool // a call made with ctx has used up the retries

	mu       sync.Mutex
	firm     limit         // runs to the last byte
	soft     limit         // bounds waiting only
	given    limit         // the deadline of the context that Admit was given
	lastRead clock.Instant // the upload's latest progress
	voucher  string
	inRoute  bool
	capped   bool
	paused   bool
	ended    bool
}

func (t *Ticket) start(ctx context.Context, r Request, trusted bool) {
	now := t.arrived
	t.firm, t.soft, t.given = noLimit, noLimit, noLimit
	switch {
	case t.route.Timeout > 0:
		t.firm = limitAfter(now, t.route.Timeout, t.route.timeoutOption)
	case !trusted || !r.HasTimeout:
		t.soft = limitAfter(now, defaultTimeout, optionAdmission)
	}
	if r.HasTimeout {
		// A caller who meant it to the last byte will hang up.
		t.soft = t.soft.earlier(limitAfter(now, r.Timeout, optionCaller))
	}
	t.soft.soft = true
	around := scopeOf(ctx) // there may be another gate further out
	t.repeat = t.repeat || around.repeats()
	switch l := callersLimit(ctx, around.request, now); {
	case l.soft:
		t.soft = t.soft.earlier(l)
	case l.option == optionCaller:
		t.given = l
	default:
		t.firm = t.firm.earlier(l)
	}

	// Deadline never moves, so it leaves out a limit that is expected to.
	t.initial = t.limit().at
	t.reported = t.initial
	switch {
	case r.Stream:
		t.reported = t.given.at
	case r.Upload && t.soft.span > defaultTimeout*2/3:
		t.reported = min(t.firm.at, t.given.at)
	}
	visible := t.reported != clock.Never
	deadline := t.initial
	if visible {
		deadline = t.reported
	}
	t.movable.Start(ctx, &t.ctx, (*ticketOwner)(t), t.initial, deadline, visible)
}

func (t *Ticket) timeOnArrival() time.Duration { return t.initial.Sub(t.arrived) }

func (t *Ticket) limit() limit { return t.given.earlier(t.firm).earlier(t.soft) }

func (t *Ticket) currentLimit() limit {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.limit()
}

// callerSet reports whether a deadline is the one that the request's caller gave.
func (t *Ticket) callerSet(deadline clock.Instant) bool {
	l := t.currentLimit()
	return l.option == optionCaller && deadline >= l.at
}

func (t *Ticket) outlivesDeadline() bool { return t.ctx.Expiry() > t.reported }

// postpone sets later limits, unless the request has expired.
func (t *Ticket) postpone(now, firm, soft clock.Instant) {
	if t.movable.Move(now, min(t.given.at, firm, soft)) {
		t.firm.at, t.soft.at = firm, soft
	}
}

// Context returns the context under which the request is served. It ends at the
// deadline, when the caller leaves, and with the ticket.
func (t *Ticket) Context() context.Context { return &t.ctx }

// Spent reports whether a call made for this request has failed after this
// hop's retries, or met overload. An error response should then tell the
// caller not to retry.
func (t *Ticket) Spent() bool { return t.spent.Load() }

// Left returns the time until the request expires, as things stand.
func (t *Ticket) Left() time.Duration {
	if expiry := t.ctx.Expiry(); expiry != clock.Never {
		return expiry.Sub(clock.Now())
	}
	return math.MaxInt64
}

// Received reports that the request's body is being read: call it before the
// first read, and after each that gave data. Unless the timeout was set by
// hand, the clock stands still from one such call to the next.
func (t *Ticket) Received() {
	now := clock.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.postpone(now, t.firm.at, t.soft.at.Add(now.Sub(cmp.Or(t.lastRead, now))))
	t.lastRead = now
}

// Sent reports progress in sending the answer, and returns how long the next
// write may block. Unless the timeout was set by hand, it renews the request's
// time, up to 15 seconds.
func (t *Ticket) Sent() time.Duration {
	now := clock.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.postpone(now, t.firm.at, max(t.soft.at, now.Add(min(t.soft.span, defaultStall))))
	if expiry := t.ctx.Expiry(); expiry != clock.Never {
		return expiry.Sub(now)
	}
	return defaultStall
}

// Stream reports that the answer has no end, as with an event stream or a
// WebSocket. The request no longer counts as load, and has no deadline, apart
// from a timeout set by hand if the caller did not ask for a stream.
func (t *Ticket) Stream() {
	now := clock.Now()
	// Unless a stream was asked for, it has been an ordinary request so far.
	t.place.End(now, t.ending(now, !t.wanted))
	t.mu.Lock()
	defer t.mu.Unlock()
	firm := t.firm.at
	if t.wanted {
		firm = clock.Never
	}
	t.postpone(now, firm, clock.Never)
	t.paused = false
	t.uncap()
}

// AwaitsCaller reports that the request is held up by its caller's slow sending
// or reading, or no longer is. Meanwhile it is not load on the service.
func (t *Ticket) AwaitsCaller(waiting bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if waiting {
		t.paused = t.place.End(clock.Now(), limiter.Unrelated) || t.paused
	} else if t.paused && !t.ended {
		t.paused = false
		t.place.Resume(clock.Now())
	}
}

// uncap stops counting t towards Admission.MaxConcurrent. The caller locks.
func (t *Ticket) uncap() {
	if t.capped {
		t.capped = false
		t.gate.capped.Release()
	}
}

// vouch returns a secret that lets a call from t back into the same service
// past the queue, for as long as t lasts. None is needed until there is a queue.
func (t *Ticket) vouch() string {
	if !t.place.Limited() {
		return ""
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.voucher == "" && !t.ended {
		t.voucher = rand.Text()
		t.gate.vouchers.Store(t.voucher, nil)
	}
	return t.voucher
}

// End reports that the request is over, and whether it was served: an error,
// even "not found", does not show how long the work takes. Only the first call
// counts.
func (t *Ticket) End(served bool) {
	now := clock.Now()
	if !t.release(now, served) {
		return
	}
	var err *Error
	switch {
	case now >= t.ctx.Expiry():
		t.gate.timedOut.Add(1)
		err = t.currentLimit().describe(&Error{Reason: ReasonTimeout, MayHaveRun: true})
	case !served && t.s.OnEvent != nil:
		err = &Error{Reason: ReasonFailed, MayHaveRun: true}
	}
	t.announce(&t.ctx, now, err)
}

// release frees what t holds, and reports whether this is the first time.
func (t *Ticket) release(now clock.Instant, served bool) bool {
	t.mu.Lock()
	first := !t.ended
	t.ended = true
	t.uncap()
	t.mu.Unlock()
	if !first {
		return false
	}
	t.place.End(now, t.ending(now, served))
	t.ctx.Close(now)
	if t.voucher != "" {
		t.gate.vouchers.Delete(t.voucher)
	}
	if t.inRoute {
		t.route.inFlight.Add(-1)
	}
	t.gate.noteIfEmpty(t.gate.inFlight.Add(-1))
	return true
}

func (t *Ticket) ending(now clock.Instant, served bool) limiter.Ending {
	switch {
	case t.abandoned(now):
		return limiter.Missed
	case served:
		return limiter.Served
	default:
		return limiter.Unrelated
	}
}

// abandoned reports whether nobody waits for the answer any more.
func (t *Ticket) abandoned(now clock.Instant) bool {
	return now >= t.ctx.Expiry() || t.parent.Err() != nil
}

func (t *Ticket) announce(ctx context.Context, now clock.Instant, err *Error) {
	if hook := t.s.OnEvent; hook != nil {
		hook(context.WithoutCancel(ctx), Event{
			Kind: EventRequest, Name: t.name, Gate: t.gate, Duration: now.Sub(t.arrived), TimeLeft: t.timeOnArrival(), Err: err,
		})
	}
}

// ticketOwner keeps the methods that a timebox and a limiter need out of the public API.
type ticketOwner Ticket

func (o *ticketOwner) Value(key any) any {
	switch key.(type) {
	case scopeKey:
		return (*Ticket)(o)
	case priorityKey:
		return o.priority
	default:
		return nil
	}
}

func (o *ticketOwner) Cause() error { return expiry{(*Ticket)(o).currentLimit()} }

func (o *ticketOwner) Interrupted() {}

func (o *ticketOwner) Abandoned(now clock.Instant) bool { return (*Ticket)(o).abandoned(now) }
