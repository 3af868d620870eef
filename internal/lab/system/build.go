package system

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/curfew-go/curfew/curfewconfig"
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

// New returns the system that f describes. If services are named, the sweep is
// of those, whatever the file says. It refuses a system that is too large.
func New(f *curfewconfig.File, sweep ...string) (*System, error) {
	for _, name := range sweep {
		if _, err := f.Service(name); err != nil {
			return nil, err
		}
	}
	order, err := callersFirst(f)
	if err != nil {
		return nil, err
	}
	p := planner{System: &System{Manner: lab.Heeds}, index: make(map[string]int, len(order))}
	if f.Lab.IgnoreContext {
		p.Manner = lab.Ignores
	}
	for i, s := range order {
		p.index[s.Name] = i
	}
	for _, s := range order {
		if s.Deadline > maxPatience {
			return nil, errorAt(s.Source.At("deadline"), `the lab's callers wait 1h at most; give %s a shorter "deadline"`, s.Name)
		}
		p.Services = append(p.Services, p.service(s))
	}
	p.assume()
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
	return p.System, nil
}

// callersFirst orders the services so that each precedes those that it calls.
func callersFirst(f *curfewconfig.File) ([]*curfewconfig.Service, error) {
	all := f.All()
	if len(all) == 0 {
		return nil, errors.New("there are no services to run")
	}
	callers := make(map[string]int)
	for _, s := range all {
		for _, c := range s.Calls {
			callers[c.To]++
		}
	}
	order := slices.DeleteFunc(f.All(), func(s *curfewconfig.Service) bool { return callers[s.Name] > 0 })
	for i := 0; i < len(order); i++ {
		for _, c := range order[i].Calls {
			if callers[c.To]--; callers[c.To] == 0 {
				order = append(order, f.Services[c.To])
			}
		}
	}
	if len(order) < len(all) {
		return nil, errors.New("the calls form a cycle, so no request would end; 'curfew check' shows where")
	}
	return order, nil
}

func (p *planner) service(s *curfewconfig.Service) Service {
	service := Service{
		Name: s.Name, Admission: admission{Admission: s.Admission}, Plain: s.Plain, PassesDeadline: s.PassesDeadline,
		Rate: s.Rate, Patience: s.Deadline, Latency: s.Latency, ErrorRate: s.ErrorRate, Workers: s.Workers,
	}
	for _, c := range s.Calls {
		if !c.Parallel {
			service.Stages = append(service.Stages, nil)
		}
		stage := &service.Stages[len(service.Stages)-1]
		*stage = append(*stage, Call{
			To: p.index[c.To], Policy: policy{Policy: c.Policy}, Habit: habitOf(s, c),
			Times: max(c.Times, 1), FanOut: max(c.FanOut, 1),
			Idempotent: c.Idempotent == nil || *c.Idempotent, Fallback: c.Fallback,
		})
	}
	return service
}

func habitOf(s *curfewconfig.Service, c *curfewconfig.Call) Habit {
	h := Habit{Timeout: c.Timeout, AttemptTimeout: c.AttemptTimeout, Pause: c.Retry.Pause, MaxPause: c.Retry.MaxPause, NoJitter: c.NoJitter}
	if !c.Retry.Off && (s.Plain || c.SafeToRepeat()) {
		h.Retries = max(c.Retry.Attempts-1, 0)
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
