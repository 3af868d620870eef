package curfewconfig

import (
	"fmt"
	"slices"
	"time"
)

// Lab holds the faults and expectations of "curfew lab --config".
type Lab struct {
	// Duration is how long each fault lasts, in virtual time.
	// Zero means 10 seconds, or as long as 500 requests take to arrive.
	Duration time.Duration

	// IgnoreContext makes every service finish its own work even after its
	// caller has left.
	IgnoreContext bool

	// Sweep says which services are hung, failed, slowed and overloaded in turn.
	Sweep Sweep

	// Experiments are run besides the sweep, and can fail a build.
	Experiments []Experiment
}

// A Sweep tries each kind of fault on each service. The zero value leaves none out.
type Sweep struct {
	// Off leaves only the experiments.
	Off bool

	// Services limits the sweep to those named.
	Services []string
}

// An Experiment is some faults at once, and what must hold all the same.
type Experiment struct {
	Source Source `yaml:"-"`

	// Name is shown with the results. Left out, it describes the faults.
	Name string

	// Faults may be empty, to put expectations on a normal day.
	Faults []Fault

	// Entry is the service whose outside callers are measured. Empty means all.
	Entry string

	// Expect holds the limits for the trial with curfew.
	Expect Expect
}

// A Fault is what goes wrong in one service.
type Fault struct {
	Source Source `yaml:"-"`

	Service string
	Kind    FaultKind

	// Share is the share of requests, above 0 and up to 1, that hang, fail or
	// are slow. Left out, it is all of them.
	Share float64

	// Factor multiplies the work of a slow service, or the load of an overloaded
	// one. Left out, it is 10 and 5.
	Factor float64

	// Delay is added to the work of a slow service, in place of a Factor.
	Delay time.Duration
}

// A FaultKind is a way to go wrong.
type FaultKind string

// The kinds of fault.
const (
	Hang     FaultKind = "hang"     // requests are never answered
	Fail     FaultKind = "fail"     // requests get an error at once
	Slow     FaultKind = "slow"     // the service's own work takes longer
	Overload FaultKind = "overload" // other callers add to its load
)

// FaultKinds returns every kind.
func FaultKinds() []FaultKind { return []FaultKind{Hang, Fail, Slow, Overload} }

// UnmarshalText accepts the name of a kind.
func (k *FaultKind) UnmarshalText(text []byte) error {
	if *k = FaultKind(text); !slices.Contains(FaultKinds(), *k) {
		return fmt.Errorf("%q is not a kind of fault; write hang, fail, slow or overload", clip(string(text)))
	}
	return nil
}

// Expect limits what happens to the requests that are sent during a fault.
// What is left out is not checked.
type Expect struct {
	// Success is the least share of them, from 0 to 1, that is answered in time.
	Success *float64

	// Degraded is the largest share, from 0 to 1, whose answer needs a fallback.
	Degraded *float64

	// P99 is the time that 99% of the answers stay within.
	P99 *time.Duration

	// Load is the most calls that reach a faulty service, as a multiple of normal.
	Load *float64

	// Recovery is how soon after the fault success must be back for good.
	Recovery *time.Duration
}

// Bounds that keep the lab's arithmetic and memory in range.
const (
	maxLabTime     = time.Hour
	maxFaultFactor = 1_000_000
	maxFaults      = 100
)

func (l *Lab) validate(v *validator, at Source, f *File) {
	v.require(l.Duration >= time.Second && l.Duration <= maxLabTime || !at.Has("duration"), at, "duration", "must be between 1s and 1h")
	v.require(!l.Sweep.Off || len(l.Sweep.Services) == 0, at.At("sweep"), "services", `has no effect with "off: true"`)
	for i, name := range l.Sweep.Services {
		v.service(at.At("sweep", "services", fmt.Sprint(i)), f, name)
	}
	for _, e := range l.Experiments {
		v.require(e.Name == "" || isName(e.Name), e.Source, "name", "must be 1 to 253 bytes of printable text")
		v.require(len(e.Faults) <= maxFaults, e.Source, "faults", "must not be more than 100")
		if e.Entry != "" {
			v.service(e.Source.At("entry"), f, e.Entry)
		}
		for _, fault := range e.Faults {
			fault.validate(v, f)
		}
		e.Expect.validate(v, e.Source.At("expect"))
		v.require(e.Expect.Recovery == nil || len(e.Faults) > 0, e.Source.At("expect"), "recovery", "needs a fault to recover from")
	}
}

// service notes a name that no service has.
func (v *validator) service(at Source, f *File, name string) {
	if v.full() {
		return // a suggestion looks at every service
	}
	if _, err := f.Service(clip(name)); err != nil && f.Services[name] == nil {
		v.add(at.value(), "%v", err)
	}
}

func (fault Fault) validate(v *validator, f *File) {
	at := fault.Source
	if fault.Service == "" || fault.Kind == "" {
		v.add(at, `a fault needs "service" and "kind", as in {service: stock, kind: hang}`)
		return
	}
	v.service(at.At("service"), f, fault.Service)
	v.require(fault.Share > 0 && fault.Share <= 1 || !at.Has("share"), at, "share", "must be above 0 and at most 1, or 100%")
	v.require(fault.Kind != Overload || !at.Has("share"), at, "share", `is not for an overload; give a "factor"`)
	v.require(fault.Factor > 1 && fault.Factor <= maxFaultFactor || !at.Has("factor"), at, "factor", "must be above 1 and at most 1,000,000")
	v.require(fault.Kind == Slow || fault.Kind == Overload || !at.Has("factor"), at, "factor", "is only for the kinds slow and overload")
	v.require(fault.Delay > 0 && fault.Delay <= maxLabTime || !at.Has("delay"), at, "delay", "must be above 0 and at most 1h")
	v.require(fault.Kind == Slow && !at.Has("factor") || !at.Has("delay"), at, "delay", `is only for the kind slow, in place of "factor"`)
}

func (e Expect) validate(v *validator, at Source) {
	const share = "must be between 0 and 1, or 0% and 100%"
	v.require(e.Success == nil || *e.Success >= 0 && *e.Success <= 1, at, "success", share)
	v.require(e.Degraded == nil || *e.Degraded >= 0 && *e.Degraded <= 1, at, "degraded", share)
	v.require(e.P99 == nil || *e.P99 > 0, at, "p99", "must be above 0")
	v.require(e.Load == nil || *e.Load >= 0, at, "load", "must not be negative")
	v.require(e.Recovery == nil || *e.Recovery >= 0 && *e.Recovery <= maxLabTime, at, "recovery", "must be between 0 and 1h")
}
