package curfew

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/curfew-go/curfew/internal/bulkhead"
	"github.com/curfew-go/curfew/internal/clock"
	"github.com/curfew-go/curfew/internal/limiter"
)

// A Gate lets requests into a service under an [Admission], whatever their
// protocol. It is safe for concurrent use, and needs no closing.
type Gate struct {
	settings atomic.Pointer[gateSettings]
	updating sync.Mutex

	capped   bulkhead.Bulkhead // for Admission.MaxConcurrent
	inFlight atomic.Int64
	admitted atomic.Uint64

	timedOut, tooLate, overloaded, drained, wouldRefuse atomic.Uint64

	lanes    limiter.Table
	vouchers sync.Map // of the strings that running tickets have given out
	draining atomic.Pointer[drain]
	log      throttle
}

// gateSettings is a valid Admission with its routes resolved. It is immutable.
type gateSettings struct {
	Admission
	routes map[string]*route
	other  *route
}

type route struct {
	Route
	timeoutOption option
	minTimeOption string
	inFlight      *atomic.Int64 // outlives a change of settings
}

// NewGate returns a Gate. It panics if a is not valid.
func NewGate(a Admission) *Gate {
	g := new(Gate)
	if err := g.SetAdmission(a); err != nil {
		panic(err)
	}
	return g
}

// Admission returns the admission in force, as it was given.
func (g *Gate) Admission() Admission { return g.settings.Load().clone() }

func (a Admission) clone() Admission {
	a.Routes, a.Trusted = maps.Clone(a.Routes), slices.Clone(a.Trusted)
	return a
}

// SetAdmission replaces the admission, or leaves it and returns an error if a is
// not valid. Running requests keep their deadlines, and their slots stay taken.
func (g *Gate) SetAdmission(a Admission) error {
	if err := a.Validate(); err != nil {
		return err
	}
	g.updating.Lock()
	defer g.updating.Unlock()
	old := g.settings.Load()
	s := &gateSettings{Admission: a.clone(), routes: map[string]*route{}, other: a.resolve(Route{})}
	for key, r := range a.Routes {
		s.routes[key] = a.resolve(r)
		if old != nil && old.routes[key] != nil {
			s.routes[key].inFlight = old.routes[key].inFlight
		}
	}
	g.capped.Resize(cmp.Or(a.MaxConcurrent, math.MaxInt))
	g.settings.Store(s)
	return nil
}

func (a Admission) resolve(r Route) *route {
	resolved := &route{Route: a.inherit(r), timeoutOption: optionAdmission, minTimeOption: "Admission.MinTime", inFlight: new(atomic.Int64)}
	if r.Timeout > 0 {
		resolved.timeoutOption = optionRoute
	}
	if r.MinTime > 0 {
		resolved.minTimeOption = "Route.MinTime"
	}
	return resolved
}

// A Request is what an adapter has read from an incoming request. The zero
// value is an ordinary request from a stranger who sent no deadline.
type Request struct {
	// Route is the key in [Admission].Routes that matches, if one does.
	Route string

	// Method and Kind group the requests that do the same work, and so share an
	// adaptive limit: "GET" and "/users/{id}", say. They may come from strangers.
	Method, Kind string

	// Timeout is the time that the caller has announced, if HasTimeout.
	Timeout    time.Duration
	HasTimeout bool

	// Priority is the one that the caller asks for.
	Priority Priority

	// Repeat says that a hop above is retrying.
	Repeat bool

	// Voucher is what [Attempt.Voucher] gave the caller, if anything.
	Voucher string

	// Peer is the caller's address and port, for [Admission].Trusted.
	Peer string

	// Upload says that a long or open-ended body follows.
	Upload bool

	// Stream says that the caller asks for an answer with no end.
	Stream bool
}

// Admit returns a ticket for r, which the caller must end, or else an [*Error].
// Under overload it may wait first. A refused request did not run.
func (g *Gate) Admit(ctx context.Context, r Request) (*Ticket, error) {
	s := g.settings.Load()
	t := &Ticket{parent: ctx, gate: g, s: s, route: s.other, name: r.Route, repeat: r.Repeat, wanted: r.Stream, arrived: clock.Now()}
	if route := s.routes[r.Route]; route != nil {
		t.route = route
	}
	claims := r.Priority > PriorityNormal || r.HasTimeout && r.Timeout > defaultTimeout
	trusted := claims && s.trusts(ctx, r.Peer)
	if t.priority = max(r.Priority, PriorityLow); t.priority > PriorityNormal {
		t.priority = PriorityNormal
		if trusted {
			t.priority = PriorityCritical
		}
	}
	t.start(ctx, r, trusted)

	g.inFlight.Add(1) // before the check, so that Drain cannot miss it
	if err := g.check(ctx, t, &r); err != nil {
		t.refuse(ctx, err)
		return nil, err
	}
	g.admitted.Add(1)
	return t, nil
}

// check takes the slots that t needs, or says why it is refused.
func (g *Gate) check(ctx context.Context, t *Ticket, r *Request) *Error {
	if g.draining.Load() != nil {
		return &Error{Reason: ReasonDraining}
	}
	if left := t.timeOnArrival(); (left <= 0 || left < t.route.MinTime) && !t.observing() {
		return t.tooLate(left)
	}
	if most := t.route.MaxConcurrent; most > 0 {
		if t.inRoute = t.take(t.route.inFlight, most); !t.inRoute {
			return overload("Route.MaxConcurrent", most)
		}
	}
	if t.s.MaxConcurrent > 0 && !t.route.Exempt {
		if err := g.cap(ctx, t); err != nil {
			return err
		}
	}
	if t.s.Adaptive.Off || t.route.Exempt || g.hasAdmittedParent(ctx, r) {
		return nil
	}
	return g.queue(ctx, t, limiter.Key{Method: r.Method, Kind: r.Kind})
}

// cap takes a place under Admission.MaxConcurrent.
func (g *Gate) cap(ctx context.Context, t *Ticket) *Error {
	switch t.capped = g.capped.TryAcquire(); {
	case t.capped:
	case t.observing():
		g.capped.Force()
		t.capped = true
	case t.s.MaxWait > 0:
		t.capped = g.capped.Acquire(ctx, min(t.s.MaxWait, t.timeOnArrival()-t.route.MinTime))
		if ctx.Err() == context.Canceled {
			return &Error{Reason: ReasonCanceled, Phase: PhaseQueue}
		}
	}
	if !t.capped {
		return overload("Admission.MaxConcurrent", t.s.MaxConcurrent)
	}
	return nil
}

// queue takes t through the adaptive limit of its route.
func (g *Gate) queue(ctx context.Context, t *Ticket, key limiter.Key) *Error {
	t.place = limiter.Request{
		Priority: int(t.priority - PriorityLow),
		Arrived:  t.arrived,
		Deadline: t.initial,
		Caller:   (*ticketOwner)(t),
	}
	if t.s.MaxWait > 0 {
		t.place.Arrived = clock.Now() // that wait was not inside the service
	}
	if t.s.ObserveOnly {
		if g.lanes.Observe(key, &t.place) {
			t.observing()
		}
		return nil
	}
	limit, ok := g.lanes.Admit(ctx, key, &t.place)
	switch {
	case ctx.Err() == context.Canceled:
		return &Error{Reason: ReasonCanceled, Phase: PhaseQueue}
	case !ok:
		return overload("Admission.Adaptive", limit)
	case t.route.MinTime > 0 && t.Left() < t.route.MinTime && t.place.Limited():
		return t.tooLate(t.Left())
	}
	return nil
}

// hasAdmittedParent reports whether r is part of a request that this service is
// already working on. To queue it behind its own parent would be a deadlock.
func (g *Gate) hasAdmittedParent(ctx context.Context, r *Request) bool {
	if r.Voucher == "" {
		parent := scopeOf(ctx).request
		return parent != nil && parent.gate == g
	}
	_, ours := g.vouchers.Load(r.Voucher)
	return ours
}

// take counts t in slots, unless most are taken.
func (t *Ticket) take(slots *atomic.Int64, most int) bool {
	for {
		taken := slots.Load()
		if taken >= int64(most) && !t.observing() {
			return false
		}
		if slots.CompareAndSwap(taken, taken+1) {
			return true
		}
	}
}

// observing reports whether a refusal is only to be counted, and counts it once.
func (t *Ticket) observing() bool {
	if t.s.ObserveOnly && !t.spared {
		t.spared = true
		t.gate.wouldRefuse.Add(1)
	}
	return t.s.ObserveOnly
}

func (t *Ticket) tooLate(left time.Duration) *Error {
	if left <= 0 {
		return &Error{Reason: ReasonNoTime, Option: optionCaller.String(), Limit: "expired"}
	}
	return &Error{Reason: ReasonNoTime, Option: t.route.minTimeOption, Limit: brief(t.route.MinTime) + ", with " + brief(left) + " left"}
}

// overloadPause is what an overloaded service asks of the callers it refuses.
const overloadPause = time.Second

func overload(option string, limit int) *Error {
	return &Error{Reason: ReasonOverloaded, Option: option, Limit: strconv.Itoa(limit), RetryAfter: overloadPause}
}

func (t *Ticket) refuse(ctx context.Context, err *Error) {
	g, now := t.gate, clock.Now()
	t.release(now, false)
	switch err.Reason {
	case ReasonOverloaded:
		g.overloaded.Add(1)
		g.log.warn(ctx, t.s.Logger, now, "curfew: refusing requests", func() []slog.Attr {
			return []slog.Attr{slog.String("error", err.Error())}
		})
	case ReasonDraining:
		g.drained.Add(1)
	default:
		g.tooLate.Add(1)
	}
	t.announce(ctx, now, err)
}

type drain struct {
	once  sync.Once
	empty chan struct{}
}

// Drain refuses all new requests as "not run", so that callers take them
// elsewhere, and waits until the admitted ones have ended or ctx does.
func (g *Gate) Drain(ctx context.Context) error {
	g.draining.CompareAndSwap(nil, &drain{empty: make(chan struct{})})
	g.noteIfEmpty(g.inFlight.Load())
	select {
	case <-g.draining.Load().empty:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (g *Gate) noteIfEmpty(inFlight int64) {
	if d := g.draining.Load(); d != nil && inFlight == 0 {
		d.once.Do(func() { close(d.empty) })
	}
}

// GateStats is a snapshot of a [Gate]. Counts start at its creation.
type GateStats struct {
	InFlight int // admitted or waiting
	Waiting  int
	Limit    int // the sum of the routes' adaptive limits; zero while there is none

	Admitted    uint64
	TimedOut    uint64 // admitted, and still running at the deadline
	TooLate     uint64 // refused for lack of time, or left while waiting
	Overloaded  uint64 // refused for lack of room
	Drained     uint64 // refused after Drain
	WouldRefuse uint64 // admitted by Admission.ObserveOnly
}

// Stats returns the current state and counts.
func (g *Gate) Stats() GateStats {
	limit, waiting := g.lanes.Load()
	return GateStats{
		Waiting:     waiting + g.capped.Waiting(),
		Limit:       limit,
		InFlight:    int(g.inFlight.Load()),
		Admitted:    g.admitted.Load(),
		TimedOut:    g.timedOut.Load(),
		TooLate:     g.tooLate.Load(),
		Overloaded:  g.overloaded.Load(),
		Drained:     g.drained.Load(),
		WouldRefuse: g.wouldRefuse.Load(),
	}
}
