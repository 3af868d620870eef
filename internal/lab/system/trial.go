package system

import (
	"cmp"
	"context"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewconfig"
	"github.com/curfew-go/curfew/internal/lab"
)

var silent = slog.New(slog.DiscardHandler)

// A trial is a System that runs one experiment, without or with curfew.
type trial struct {
	*System
	Experiment
	phases

	ctx     context.Context // ends with the trial
	stop    context.CancelCauseFunc
	start   time.Time
	servers []*server
	crew    *lab.Crew
	load    *lab.Meter // of all services

	calls, inFlight atomic.Int64
}

// phases are the spans of a trial.
type phases struct {
	before, fault, after lab.Span

	// counted leaves out the end of the fault, up to half, in which a request
	// could succeed just by waiting for that end.
	counted lab.Span
}

func (s *System) phasesOf(e Experiment) phases {
	var p phases
	p.before = lab.Span{To: s.Duration / 2}
	p.fault = p.before.Then(s.Duration)
	var longest time.Duration
	for _, service := range s.Services {
		if service.Rate > 0 {
			longest = max(longest, min(service.Patience, cmp.Or(service.Admission.Timeout, forever)))
		}
	}
	p.counted = p.before.Then(s.Duration - min(longest, s.Duration/2))
	p.after = p.fault.Then(s.Duration)
	if limit := e.Expect.Recovery; limit != nil {
		p.after.To += *limit // so that a recovery at the limit can be seen to last
	}
	return p
}

// run builds the system in w, and sends it the experiment's traffic.
func (s *System) run(w *lab.World, e Experiment) *outcome {
	t := s.newTrial(w, e)
	defer t.crew.Close()
	defer t.stop(nil)

	plan := w.Plan(t.traffic()...)
	named := make(map[string]*server, len(t.servers))
	for _, server := range t.servers {
		named[server.Name] = server
	}
	degraded := make([]bool, len(plan))
	calls := lab.Send(t.ctx, t.start, plan, func(ctx context.Context, r lab.Request) bool {
		if !t.enter() {
			return false
		}
		defer t.leave()
		got := named[r.URL].receive(ctx, message{}) // outside callers send no deadline, and just hang up
		degraded[r.ID] = got.degraded
		return got.ok() && ctx.Err() == nil
	})

	o := &outcome{trial: t, calls: calls, degraded: degraded, cut: context.Cause(t.ctx)}
	o.record(w)
	return o
}

func (s *System) newTrial(w *lab.World, e Experiment) *trial {
	t := &trial{System: s, Experiment: e, phases: s.phasesOf(e), start: time.Now(), crew: lab.NewCrew(), load: lab.NewMeter()}
	t.ctx, t.stop = context.WithCancelCause(w.Context())

	t.servers = make([]*server, len(s.Services))
	for i := len(s.Services) - 1; i >= 0; i-- { // callees first
		t.servers[i] = t.newServer(&s.Services[i], w.Protected() && !s.Services[i].Plain, w.Seed())
	}
	for _, f := range e.Faults {
		server := t.servers[f.Service]
		server.faults, server.load = append(server.faults, f), lab.NewMeter()
	}
	return t
}

func (t *trial) newServer(service *Service, protected bool, seed uint64) *server {
	s := &server{Service: service, trial: t, random: rand.New(rand.NewPCG(seed, 0))}
	if service.Workers > 0 {
		s.workers = make(chan struct{}, service.Workers)
	}
	if protected {
		a := service.Admission.Admission
		a.Logger = silent
		s.gate = curfew.NewGate(a)
	}
	for _, stage := range service.Stages {
		clients := make([]*client, len(stage))
		for i := range stage {
			clients[i] = newClient(&stage[i], s, t.servers[stage[i].To])
		}
		s.stages = append(s.stages, clients)
	}
	return s
}

// extra is the Method of the requests that make an overload. They are not measured.
const extra = "EXTRA"

// traffic names each request's service in its URL.
func (t *trial) traffic() (streams []lab.Traffic) {
	stream := func(s Service, during lab.Span, rate float64) lab.Traffic {
		return lab.Traffic{URL: s.Name, During: during, Rate: rate, Deadline: lab.Fixed(s.Patience)}
	}
	for _, s := range t.Services {
		if s.Rate > 0 {
			streams = append(streams, stream(s, lab.Span{To: t.after.To}, s.Rate))
		}
	}
	for i, rate := range t.extraRates(t.Experiment) {
		if rate > 0 {
			surge := stream(t.Services[i], t.fault, rate)
			surge.Method = extra
			streams = append(streams, surge)
		}
	}
	return streams
}

// extraRates returns the requests a second that e's overloads add at each service.
func (s *System) extraRates(e Experiment) []float64 {
	normal, rates := s.flow(s.rates()), make([]float64, len(s.Services))
	for _, f := range e.Faults {
		if f.Kind == curfewconfig.Overload {
			rates[f.Service] += (f.Factor - 1) * normal[f.Service]
		}
	}
	return rates
}

// faulty reports whether the faults are in force.
func (t *trial) faulty() bool {
	now := time.Since(t.start)
	return t.fault.From <= now && now < t.fault.To
}

// atOnce calls f(0) to f(n-1) concurrently, waits for all, and fails if any does.
func (t *trial) atOnce(n int, f func(int) reply) reply {
	if n == 1 {
		return f(0)
	}
	var all struct {
		failed, degraded atomic.Bool
		left             atomic.Int64
	}
	all.left.Store(int64(n))
	done := make(chan struct{})
	finish := func(r reply) {
		all.failed.CompareAndSwap(false, !r.ok())
		all.degraded.CompareAndSwap(false, r.degraded)
		if all.left.Add(-1) == 0 {
			close(done)
		}
	}
	for i := range n - 1 {
		if !t.spawn(func() { finish(f(i)) }) {
			return failure()
		}
	}
	finish(f(n - 1))
	if <-done; all.failed.Load() {
		return failure()
	}
	return reply{degraded: all.degraded.Load()}
}
