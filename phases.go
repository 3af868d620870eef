package curfew

import (
	"cmp"
	"sync"
	"time"

	"github.com/curfew-go/curfew/internal/clock"
	"github.com/curfew-go/curfew/internal/timebox"
)

// phases is the part of an Attempt that moves its expiry from phase to phase,
// and keeps it alive while its value is read.
type phases struct {
	a       *Attempt
	movable timebox.Movable

	mu       sync.Mutex
	phase    Phase
	firm     limit // the call's
	soft     limit // the call's
	given    limit // the call's
	own      limit // Policy.AttemptTimeout
	step     limit // the phase's
	active   limit // the earliest of them that applies
	moved    clock.Instant
	mayRetry bool
	wanted   bool // the caller asked for a stream
	endless  bool // and this is one
	silent   bool // gaps in the answer are not stalls

	held     bool // the function has returned an open value
	waiting  bool // its reader is blocked
	recorded bool
	ended    bool
	took     time.Duration // until the function returned
}

func (p *phases) start(a *Attempt, c *call, own limit) {
	p.a, p.firm, p.soft, p.own, p.step, p.active = a, c.firm, c.soft, own, noLimit, a.limit
	p.mayRetry, p.wanted, p.given = c.mayRetry(), c.stream, c.given
	deadline := c.firm.earlier(own)
	if c.stream {
		deadline = c.given
	}
	p.movable.Start(c.ctx, &a.ctx, (*attemptOwner)(a), p.expiry(), deadline.at, true)
}

// expiry leaves the caller's deadline to the caller's context, so that the
// caller finds that context ended when the call returns.
func (p *phases) expiry() clock.Instant {
	if p.active.option == optionCaller && !p.active.soft {
		return clock.Never
	}
	return p.active.at
}

// update works out which limit applies now, unless one has been hit.
func (p *phases) update(now clock.Instant, phase Phase, step limit) {
	if now >= p.active.at {
		return
	}
	before := p.active
	p.active = p.firm.earlier(p.own)
	if phase != PhaseBody {
		p.active = p.active.earlier(p.soft)
	}
	p.active = p.active.earlier(step)
	if p.movable.Move(now, p.expiry()) {
		p.phase, p.step = phase, step
	} else {
		p.active = before
	}
}

func (p *phases) current() (Phase, limit) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.phase, p.active
}

func (p *phases) callLimits() (firm, soft limit) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.firm, p.soft
}

// limitOf returns the limit of a phase that begins now.
func (p *phases) limitOf(phase Phase, now clock.Instant) limit {
	s, left := p.a.s, min(p.firm.at, p.soft.at).Sub(now)
	switch {
	case phase == PhasePool:
		return limitAfter(now, cmp.Or(s.PoolTimeout, min(defaultPoolTimeout, left/2)), optionPool)
	case phase == PhaseConnect && s.ConnectTimeout == 0 && p.mayRetry:
		return limitAfter(now, min(defaultConnect, left/3), optionConnect)
	case phase == PhaseConnect:
		return limitAfter(now, cmp.Or(s.ConnectTimeout, defaultConnect), optionConnect)
	case phase == PhaseFirstByte && s.FirstByteTimeout > 0:
		return limitAfter(now, s.FirstByteTimeout, optionFirstByte)
	case phase == PhaseSend, phase == PhaseBody && (!p.silent || s.StallTimeout > 0):
		return limitAfter(now, cmp.Or(s.StallTimeout, defaultStall), optionStall)
	default:
		return noLimit
	}
}

// Enter starts the limit of a phase from [PhasePool] to [PhaseFirstByte]. It
// has no effect once Try has returned.
func (a *Attempt) Enter(phase Phase) {
	p, now := a.phases, clock.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.held {
		p.moved = now
		p.update(now, phase, p.limitOf(phase, now))
	}
}

// Sent reports that more of the request has gone out. It renews the stall
// limit, and the default timeout does not count the time that it took.
func (a *Attempt) Sent() {
	p, now := a.phases, clock.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case now >= p.active.at:
	case p.waiting:
		p.update(now, PhaseBody, p.limitOf(PhaseBody, now))
	case p.phase != PhaseBody:
		p.soft.at = p.soft.at.Add(now.Sub(cmp.Or(p.moved, a.start)))
		p.moved = now
		p.update(now, PhaseSend, p.limitOf(PhaseSend, now))
	}
}

// Reading brackets each read of an open value, with true before and false
// after. Only the time in between can be a stall; a slow reader is not one.
func (a *Attempt) Reading(waiting bool) {
	p, now := a.phases, clock.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiting = waiting
	step := noLimit
	if waiting {
		step = p.limitOf(PhaseBody, now)
	}
	p.update(now, PhaseBody, step)
}

// Stream reports, before Try returns, that the answer has no end, as with an
// event stream. It counts as a success at once, and its silences are not stalls.
func (a *Attempt) Stream() {
	p := a.phases
	p.mu.Lock()
	defer p.mu.Unlock()
	p.endless, p.silent = true, true
	if p.wanted {
		p.own, p.firm = noLimit, p.given
	}
}

// AllowSilence reports, before Try returns, that the answer may be a stream. Its
// silences are not stalls, but it is judged by how it ends.
func (a *Attempt) AllowSilence() {
	p := a.phases
	p.mu.Lock()
	defer p.mu.Unlock()
	p.silent = true
}

// hold keeps the attempt alive after its function has returned r.
func (p *phases) hold(r *result) {
	a := p.a
	p.mu.Lock()
	p.held, p.took = true, r.at.Sub(a.start)
	// An ordinary answer is judged by its last byte. A probe cannot wait for that.
	p.recorded = r.Outcome != OutcomeAnswered || p.endless || a.probe
	recorded, took := p.recorded, p.took
	if p.endless && r.Outcome == OutcomeAnswered {
		took = noLatency
	}
	p.update(r.at, PhaseBody, noLimit)
	p.mu.Unlock()

	if recorded {
		a.record(r, took)
	}
	if a.ctx.Err() != nil {
		p.interrupted()
	}
}

// interrupted frees an attempt whose context has ended while nobody reads its
// value, since its holder may never come back.
func (p *phases) interrupted() {
	p.mu.Lock()
	idle := p.held && !p.waiting
	p.mu.Unlock()
	if idle {
		_ = p.a.End(Verdict{})
	}
}

// End ends an attempt whose verdict was Open. v says how the reading went; if
// it went wrong, End returns the error for the reader. Only the first call
// counts, but each returns its error.
func (a *Attempt) End(v Verdict) error {
	p := a.phases
	if p == nil {
		return nil
	}
	r := result{Verdict: v}
	a.judge(&r)
	p.mu.Lock()
	first, recorded, took := p.held && !p.ended, p.recorded, p.took
	p.ended = p.held
	p.mu.Unlock()

	if first {
		a.release(r.at)
		if !recorded {
			a.record(&r, took)
		}
	}
	if r.Outcome == OutcomeAnswered {
		return r.Err
	}
	err := a.errorOf(&r)
	if first && !recorded && !a.lost.Load() {
		if a.request != nil && a.s.retries() && r.reason != ReasonCanceled {
			a.request.spent.Store(true)
		}
		a.d.callFailed(&a.ctx, a.s, r.at, err)
	}
	return err
}
