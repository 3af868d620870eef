package system

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/curfew-go/curfew/curfewconfig"
)

// NormalDay names an experiment with no fault.
const NormalDay = "no fault"

const (
	defaultSlowFactor     = 10
	defaultOverloadFactor = 5
)

// A planner makes the experiments of a system whose services are known.
type planner struct {
	*System
	index   map[string]int
	flows   []float64 // on a normal day
	ignored []string  // plain services with settings that only the engine has
}

// written adds an experiment from the file.
func (p *planner) written(e curfewconfig.Experiment) error {
	if e.Entry != "" && p.Services[p.index[e.Entry]].Rate == 0 {
		return errorAt(e.Source.At("entry"), `%s has no callers from outside to measure; give it a "rate"`, e.Entry)
	}
	for _, f := range e.Faults {
		if p.flows[p.index[f.Service]] == 0 {
			return errorAt(f.Source, `no traffic reaches %s, so a fault there shows nothing; give it or a caller a "rate"`, f.Service)
		}
	}
	experiment := p.experiment(e.Faults...)
	experiment.Name, experiment.Entry, experiment.Expect = cmp.Or(e.Name, experiment.Name), e.Entry, e.Expect
	p.Experiments = append(p.Experiments, experiment)
	return nil
}

// sweep adds a normal day, and each fault on each of the named services, or on
// all if there are no names.
func (p *planner) sweep(names []string) {
	add := func(e Experiment) {
		e.Swept = true
		p.Experiments = append(p.Experiments, e)
	}
	add(p.experiment())
	var idle []string
	for i, s := range p.Services {
		switch {
		case len(names) > 0 && !slices.Contains(names, s.Name):
		case p.flows[i] == 0:
			idle = append(idle, s.Name)
		default:
			for _, kind := range curfewconfig.FaultKinds() {
				add(p.experiment(curfewconfig.Fault{Service: s.Name, Kind: kind}))
			}
		}
	}
	p.note(idle, `No traffic reaches %s, which the sweep leaves out; "rate" sends some.`)
}

func (p *planner) experiment(faults ...curfewconfig.Fault) Experiment {
	var e Experiment
	var names []string
	for _, f := range faults {
		fault := Fault{Service: p.index[f.Service], Kind: f.Kind, Share: cmp.Or(f.Share, 1), Factor: f.Factor, Delay: f.Delay}
		var name string
		switch {
		case f.Kind == curfewconfig.Overload:
			fault.Factor = cmp.Or(f.Factor, defaultOverloadFactor)
			name = fmt.Sprintf("%s at %g× load", f.Service, fault.Factor)
		case f.Kind == curfewconfig.Slow && f.Delay > 0:
			fault.Factor = 1
			name = fmt.Sprintf("%s %v slower", f.Service, f.Delay)
		case f.Kind == curfewconfig.Slow:
			fault.Factor = cmp.Or(f.Factor, defaultSlowFactor)
			name = fmt.Sprintf("%s %g× slower", f.Service, fault.Factor)
		default:
			name = fmt.Sprintf("%s %ss", f.Service, f.Kind)
		}
		if fault.Share < 1 {
			name += fmt.Sprintf(" (%.4g%%)", 100*fault.Share)
		}
		e.Faults, names = append(e.Faults, fault), append(names, name)
	}
	e.Name = cmp.Or(strings.Join(names, ", "), NormalDay)
	return e
}

// note adds a note about the named services, if there are any.
func (s *System) note(names []string, format string) {
	const most = 5
	list := strings.Join(names[:min(len(names), most)], ", ")
	if len(names) > most {
		list += fmt.Sprintf(" and %d more", len(names)-most)
	}
	if list != "" {
		s.Notes = append(s.Notes, fmt.Sprintf(format, list))
	}
}

func errorAt(at curfewconfig.Source, format string, args ...any) error {
	return &curfewconfig.Error{Position: at.Position(), Message: fmt.Sprintf(format, args...)}
}
