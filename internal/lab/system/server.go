package system

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewconfig"
	"github.com/curfew-go/curfew/internal/clock"
	"github.com/curfew-go/curfew/internal/lab"
)

// A message is a request on its way: what its headers would say.
type message struct {
	curfew.Request
	started func() // tells a tied caller that work has begun; may be nil
	fickle  bool   // the caller may hang up before its deadline
}

// A reply is an answer, in the engine's terms. The zero value is a success.
type reply struct {
	curfew.Verdict
	degraded bool // a fallback stood in, here or below
}

var errFailed = errors.New("the request failed")

func failure() reply { return reply{Err: errFailed} }

func (r reply) ok() bool { return r.Err == nil }

// A server is a Service that runs.
type server struct {
	*Service
	trial   *trial
	gate    *curfew.Gate  // nil without curfew
	workers chan struct{} // nil without a limit
	stages  [][]*client

	faults []Fault
	load   *lab.Meter // nil unless it has faults

	mu     sync.Mutex
	random *rand.Rand
}

// receive takes a request from the network. caller is the context of the attempt.
//
// Where it can, the request is served on the caller's goroutine, which a server
// that heeds its context gives back at the instant that the caller leaves.
func (s *server) receive(caller context.Context, m message) reply {
	s.trial.load.Mark()
	if s.load != nil {
		s.load.Mark()
	}
	if s.strikes(curfewconfig.Hang) != nil {
		<-caller.Done() // as in a frozen process, not even its gate answers
		return failure()
	}
	deaf := s.Plain && !s.PassesDeadline
	ctx := &connection{caller: caller}
	switch {
	case deaf:
		ctx.caller, ctx.holds = s.trial.ctx, clock.Never
	case !m.fickle:
		ctx.holds = holdsUntil(caller)
	}
	if deaf || s.trial.Manner == lab.Ignores {
		return s.admitApart(caller, ctx, m)
	}
	return s.admit(ctx, m)
}

// admitApart serves a request that may outlive its caller's interest in it.
func (s *server) admitApart(caller, ctx context.Context, m message) reply {
	done := make(chan reply, 1)
	if !s.trial.spawn(func() { done <- s.admit(ctx, m) }) {
		return failure()
	}
	select {
	case r := <-done:
		return r
	case <-caller.Done():
		return failure()
	}
}

// admit does what an adapter does around a handler.
func (s *server) admit(ctx context.Context, m message) reply {
	if s.gate == nil {
		return s.admitPlainly(ctx, m)
	}
	ticket, err := s.gate.Admit(ctx, m.Request)
	if refusal, ok := errors.AsType[*curfew.Error](err); ok {
		overloaded := refusal.Reason == curfew.ReasonOverloaded
		return reply{
			Err: err, Outcome: curfew.OutcomeRefused, Unsent: true, Spent: overloaded, Late: !overloaded, RetryAfter: refusal.RetryAfter,
		}
	}
	r := s.handle(ticket.Context(), m)
	r.Spent = !r.ok() && ticket.Spent()
	ticket.End(r.ok())
	return r
}

func (s *server) admitPlainly(ctx context.Context, m message) reply {
	timeout := s.Admission.Timeout
	if s.PassesDeadline && m.HasTimeout && (timeout == 0 || m.Timeout < timeout) {
		timeout = max(m.Timeout, 1)
	}
	return within(ctx, timeout, func(ctx context.Context) reply { return s.handle(ctx, m) })
}

// handle is the service's own code: it takes a worker, works, and makes its calls.
func (s *server) handle(ctx context.Context, m message) reply {
	if s.strikes(curfewconfig.Fail) != nil {
		return failure()
	}
	busy := ctx
	if s.trial.Manner == lab.Ignores {
		busy = s.trial.ctx
	}
	if s.workers != nil {
		if !s.awaitWorker(busy) {
			return failure()
		}
		defer func() { <-s.workers }()
	}
	if m.started != nil {
		m.started()
	}
	if !sleep(busy, s.work()) || s.chance(s.ErrorRate) {
		return failure()
	}

	var r reply
	for _, stage := range s.stages {
		got := s.trial.atOnce(len(stage), func(i int) reply { return stage[i].step(ctx) })
		if !got.ok() {
			return failure()
		}
		r.degraded = r.degraded || got.degraded
	}
	return r
}

// awaitWorker queues for a worker, in order of arrival.
func (s *server) awaitWorker(ctx context.Context) bool {
	select {
	case s.workers <- struct{}{}:
		return true
	default: // only a wait is worth a call to Done; see sleep
	}
	select {
	case s.workers <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

// strikes returns the fault of the given kind that befalls a request now, if any.
func (s *server) strikes(kind curfewconfig.FaultKind) *Fault {
	for i := range s.faults {
		if f := &s.faults[i]; f.Kind == kind && s.trial.faulty() && s.chance(f.Share) {
			return f
		}
	}
	return nil
}

func (s *server) chance(share float64) bool {
	return share > 0 && s.draw((*rand.Rand).Float64) < share
}

func (s *server) draw(from func(*rand.Rand) float64) float64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return from(s.random)
}

// work draws the time that one request takes.
func (s *server) work() time.Duration {
	const z99 = 2.3263478740408408 // the 99th percentile of the normal distribution
	l := s.Latency
	work := float64(l.Median)
	switch {
	case s.chance(l.SlowShare):
		work = float64(l.Slow)
	case l.P99 > l.Median:
		work *= math.Pow(lab.Ratio(l.P99, l.Median), s.draw((*rand.Rand).NormFloat64)/z99)
	}
	if f := s.strikes(curfewconfig.Slow); f != nil {
		work = work*f.Factor + float64(f.Delay)
	}
	return time.Duration(min(work, float64(forever)))
}
