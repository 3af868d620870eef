package system

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/internal/check"
	"github.com/curfew-go/curfew/internal/lab"
)

// What is assumed where the file is silent.
const (
	defaultRate     = 100
	defaultPatience = 15 * time.Second
	defaultLatency  = time.Millisecond
	defaultDuration = 10 * time.Second
	enoughRequests  = 500 // for a default duration
	longestDuration = time.Hour
)

// New returns the system of the checker's graph. If services are named, the sweep
// is of those, whatever the file says. It refuses a system that is too large.
func New(g *check.Graph, sweep ...string) (*System, error) {
	f := g.Config
	order, err := callersFirst(g)
	if err != nil {
		return nil, err
	}
	for _, name := range sweep {
		if _, err := f.Service(name); err != nil {
			return nil, err
		}
	}
	p := planner{System: &System{Manner: lab.Heeds}, index: make(map[string]int, len(order))}
	if f.Lab.IgnoreContext {
		p.Manner = lab.Ignores
	}
	for i, s := range order {
		p.index[s.Name] = i
	}
	for _, s := range order {
		if s.Config.Deadline > maxPatience {
			return nil, errorAt(s.Config.Source.At("deadline"), `the lab's callers wait 1h at most; give %s a shorter "deadline"`, s.Name)
		}
		p.Services = append(p.Services, p.service(s))
	}
	p.assume()
	p.note(p.ignored, "Admission, breakers, rate limits and hedges are not simulated for %s, where curfew does not run.")
	if err := p.setDuration(f.Lab.Duration); err != nil {
		return nil, err
	}

	p.flows = p.flow(p.rates())
	for _, e := range f.Lab.Experiments[:min(len(f.Lab.Experiments), maxExperiments+1)] {
		if err := p.written(e); err != nil {
			return nil, err
		}
	}
	switch {
	case len(sweep) > 0:
		p.sweep(sweep)
	case !f.Lab.Sweep.Off:
		p.sweep(f.Lab.Sweep.Services)
	case len(p.Experiments) == 0:
		return nil, errors.New("there is nothing to run: the sweep is off, and lab.experiments is empty")
	}
	if err := p.checkSize(); err != nil {
		return nil, err
	}
	p.Stop = stopFor(len(p.Experiments))
	return p.System, nil
}

// callersFirst orders the services so that each precedes those that it calls.
func callersFirst(g *check.Graph) (order []*check.Service, _ error) {
	if len(g.Services) == 0 {
		return nil, errors.New(`there are no services to run; manifests need a curfew.yaml with "services" beside them`)
	}
	if i := slices.IndexFunc(g.Calls, (*check.Call).ClosesCycle); i >= 0 {
		c := g.Calls[i]
		return nil, errorAt(c.Config.Source, "the call from %s to %s closes a cycle, so no request would end; describe the inner visit as a service of its own",
			c.From.Name, c.To.Name)
	}
	waiting := make(map[*check.Service]int) // its callers that are not yet placed
	for _, s := range g.Services {
		if waiting[s] = len(s.Callers); waiting[s] == 0 {
			order = append(order, s)
		}
	}
	for i := 0; i < len(order); i++ {
		for _, c := range order[i].Calls {
			if waiting[c.To]--; waiting[c.To] == 0 {
				order = append(order, c.To)
			}
		}
	}
	return order, nil
}

func (p *planner) service(node *check.Service) Service {
	s := node.Config
	service := Service{
		Name: s.Name, Admission: admission{Admission: s.Admission}, Plain: s.Plain, PassesDeadline: s.PassesDeadline,
		Rate: s.Rate, Patience: s.Deadline, Latency: s.Latency, ErrorRate: s.ErrorRate, Workers: s.Workers,
	}
	if !node.Entry { // an overload's callers are like its usual ones
		service.Patience = min(node.Budget, defaultPatience)
	}
	ignored := s.MaxConcurrent > 0 || s.MinTime > 0
	for _, edge := range node.Calls {
		c := edge.Config
		call := Call{
			To: p.index[c.To], Policy: policy{Policy: c.Policy}, Habit: habitOf(edge.Own), Times: edge.Times, FanOut: edge.FanOut,
			Idempotent: c.Idempotent == nil || *c.Idempotent, Fallback: c.Fallback,
		}
		call.Habit.SendsDeadline = s.PassesDeadline
		if edge.Route != nil {
			call.Mesh = new(habitOf(&edge.Route.Layer))
		}
		ignored = ignored || c.Breaker != curfew.Breaker{} || c.RateLimit != nil || c.Hedge != nil
		if !c.Parallel {
			service.Stages = append(service.Stages, nil)
		}
		stage := &service.Stages[len(service.Stages)-1]
		*stage = append(*stage, call)
	}
	if s.Plain && ignored {
		p.ignored = append(p.ignored, s.Name)
	}
	return service
}

// habitOf returns what l does without curfew. Of curfew's own settings that
// leaves what a team would write by hand: the timeouts, attempts and pauses in
// the file.
func habitOf(l *check.Layer) Habit {
	timeout := func(limit check.Limit) time.Duration {
		if limit.Value > forever {
			return 0
		}
		return limit.Value
	}
	h := Habit{
		Timeout: timeout(l.Timeout), AttemptTimeout: timeout(l.AttemptTimeout),
		Pause: l.Pause.Value, MaxPause: l.MaxPause, Jitter: l.Backoff == check.Jittered,
	}
	// The lab's failures are 500s and timeouts, which narrower rules do not repeat.
	if l.Repeats == check.Failures && (l.System != check.Curfew || l.Attempts.Written) {
		h.Retries = l.Attempts.Value - 1
	}
	if l.System != check.Curfew {
		h.Budget, h.MaxRetrying, h.MaxConcurrent = l.Budget.Value, l.MaxRetries, l.MaxConcurrent
	}
	return h
}

// assume fills in what the lab needs and the file does not say, and notes it.
func (s *System) assume() {
	var loaded, patient, quick []string
	unloaded, called := sum(s.rates()) == 0, make([]bool, len(s.Services))
	for i := range s.Services {
		service := &s.Services[i]
		if unloaded && !called[i] {
			service.Rate, loaded = defaultRate, append(loaded, service.Name)
		}
		for _, c := range slices.Concat(service.Stages...) {
			called[c.To] = true
		}
		if service.Patience == 0 {
			service.Patience = min(max(defaultPatience, service.Admission.Timeout), maxPatience)
			if service.Rate > 0 {
				patient = append(patient, service.Name)
			}
		}
		if service.Latency.Median == 0 {
			service.Latency.Median, quick = defaultLatency, append(quick, service.Name)
		}
	}
	s.note(loaded, `No "rate" is given, so 100 requests a second go to %s.`)
	s.note(patient, `No "deadline" is given for %s, so callers wait 15 s, or for a longer timeout.`)
	s.note(quick, `No "latency" is given for %s, so it is taken as 1 ms.`)
}

func (s *System) setDuration(written time.Duration) error {
	rate := sum(s.rates())
	enough := min(math.Ceil(enoughRequests/rate), longestDuration.Seconds())
	s.Duration = cmp.Or(written, max(defaultDuration, time.Duration(enough)*time.Second))
	if requests := rate * s.Duration.Seconds(); requests < minRequestsToTell {
		return fmt.Errorf("only %.2g requests would arrive in the %v of a fault, and the lab needs %d; raise the rates or lab.duration",
			requests, s.Duration, minRequestsToTell)
	}
	return nil
}
