// Package system runs the services of a curfew.yaml in the lab: on the engine's
// gates and dependencies, in virtual time, with no protocol between them.
//
// [New] turns the checker's graph into a [System], whose experiments are the cases of a
// [lab.Scenario] like any other.
package system

import (
	"encoding/json"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewconfig"
	"github.com/curfew-go/curfew/internal/lab"
)

// A System is a graph of services, and the experiments to run on it. It is
// plain data, since it travels to the lab's child processes.
type System struct {
	Services    []Service // callers before what they call
	Experiments []Experiment

	Duration time.Duration // of each fault
	Manner   lab.Manner
	Stop     Stop

	// Notes say what was assumed where the file is silent.
	Notes []string `json:"-"`
}

// A Service is one node of a [System].
type Service struct {
	Name      string
	Admission admission

	// A plain service runs without curfew in both trials. Unless it passes the
	// deadline on, it does not notice that its caller has left.
	Plain, PassesDeadline bool

	Rate      float64       // requests a second from outside
	Patience  time.Duration // how long those wait
	Latency   curfewconfig.Latency
	ErrorRate float64
	Workers   int // zero means no limit

	Stages [][]Call // in turn, while the calls of a stage run at once
}

// A Call is one edge of a [System].
type Call struct {
	To     int // an index of Services
	Policy policy
	Habit  Habit  // in place of Policy, where the caller has no curfew
	Mesh   *Habit // what a manifest does to each attempt, in both trials

	Times, FanOut        int // at least 1
	Idempotent, Fallback bool
}

// A Habit is how something other than curfew makes a call. What is zero is not there.
type Habit struct {
	Timeout, AttemptTimeout time.Duration
	SendsDeadline           bool
	MaxConcurrent           int

	Retries         int
	Pause, MaxPause time.Duration
	Jitter          bool    // pauses are drawn from a window that starts at Pause and doubles
	Budget          float64 // the retries that a call earns
	MaxRetrying     int     // the most retries in flight
}

// An Experiment is some faults at once.
type Experiment struct {
	Name   string
	Swept  bool // it is part of the sweep, and not written in the file
	Faults []Fault
	Entry  string // whose callers are measured; empty for all
	Expect curfewconfig.Expect
}

// A Fault is a [curfewconfig.Fault] with its defaults filled in.
type Fault struct {
	Service       int // an index of Services
	Kind          curfewconfig.FaultKind
	Share, Factor float64
	Delay         time.Duration
}

// policy and admission hide the engine's hooks, which JSON cannot carry and a
// file cannot set.
type (
	policy struct {
		curfew.Policy
		Classify, OnEvent struct{}
	}
	admission struct {
		curfew.Admission
		OnEvent struct{}
	}
)

// Template returns the scenario to give to [lab.RunIfChild], so that a child
// can run any system.
func Template() lab.Scenario {
	return lab.Scenario{Name: "system", Needs: lab.Room, Build: func(input []byte) ([]lab.Case, error) {
		var s System
		err := json.Unmarshal(input, &s)
		return s.cases(), err
	}}
}

// Scenario returns a scenario with a case for each experiment, in their order.
// It runs in virtual time only.
func (s *System) Scenario() (lab.Scenario, error) {
	scenario := Template()
	scenario.Cases = s.cases()
	var err error
	scenario.Input, err = json.Marshal(s)
	return scenario, err
}

func (s *System) cases() []lab.Case {
	cases := make([]lab.Case, len(s.Experiments))
	for i, e := range s.Experiments {
		cases[i] = lab.Case{Name: e.Name, Run: func(w *lab.World) []lab.Figure { return s.run(w, e).figures() }}
	}
	return cases
}

// flow returns how many requests reach each service on a normal day, given how
// many come to each from outside.
func (s *System) flow(outside []float64) []float64 {
	total := make([]float64, len(s.Services))
	for i, service := range s.Services {
		total[i] += outside[i]
		for _, stage := range service.Stages {
			for _, c := range stage {
				total[c.To] += total[i] * float64(c.Times) * float64(c.FanOut)
			}
		}
	}
	return total
}

// rates returns the requests a second that come to each service from outside.
func (s *System) rates() []float64 {
	rates := make([]float64, len(s.Services))
	for i, service := range s.Services {
		rates[i] = service.Rate
	}
	return rates
}

func sum(values []float64) (total float64) {
	for _, v := range values {
		total += v
	}
	return total
}
