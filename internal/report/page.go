// Package report writes what the checker and the lab found as one HTML page,
// which needs no other file and makes no request.
package report

import "time"

// A Page is the content of a report. A section with nothing in it is left out.
// Every string is shown as text, whatever it holds.
type Page struct {
	Title   string   // such as the name of the file
	Summary string   // the verdict, in a sentence
	Failed  bool     // whether that verdict fails a build
	Notes   []string // what the reader should know, such as assumptions

	Services []Service
	Calls    []Call
	Findings []Finding // the gravest first
	Paths    []Path    // the tightest first
	Studies  []Study
}

// A Service is a node of the call graph.
type Service struct {
	Name   string
	Detail string // a few words, such as "2s · 50 workers"
	Entry  bool   // it takes traffic from outside
	Plain  bool   // it does not run curfew
}

// A Call is an edge of the call graph.
type Call struct {
	From, To string
	Detail   string // a few words, such as "500ms × 3"
	Optional bool
}

// A Severity is how much a finding matters.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Advice  Severity = "advice"
	Waived  Severity = "waived"
)

// A Finding is one flaw in the settings.
type Finding struct {
	Severity Severity
	Rule     string
	Place    string   // file and line
	Path     []string // services, outermost first; the graph marks the last hop

	Message, Arithmetic, Fix string
	Waiver                   string // the reason, for a waived finding
}

// A Path is a chain of calls from an entry point, drawn as a waterfall.
type Path struct {
	Steps []Step // the entry point first
}

// A Step is one service on a [Path]. Its times count from the request's arrival
// at the entry point.
type Step struct {
	Service  string
	Start    time.Duration // when the call to it begins
	Budget   time.Duration // what it really has from then; zero means no limit
	Timeout  time.Duration // what its own settings allow; any excess over Budget is marked
	Needs    time.Duration // what it normally takes; zero means unknown
	Attempts int
}

// A Study is a set of experiments on one system.
type Study struct {
	Name, About string
	Experiments []Experiment
}

// An Experiment is a system under a fault, run without and with curfew.
type Experiment struct {
	Name     string
	Services []string // those at fault, if they are in the graph
	Note     string
	Figures  []Figure

	LoadOn             string        // whose load the timelines give; empty for a study of one service
	FaultFrom, FaultTo time.Duration // shaded in the charts
	Without, With      Timeline
}

// A Figure is one measurement, ready to print.
type Figure struct {
	Label, Without, With string
	Target               string // empty if there is none
	Missed               bool
}

// A Timeline is a trial over time. Each series has a value for every Step, or
// is empty. NaN leaves a gap.
type Timeline struct {
	Step time.Duration

	Offered, Load, Goodput []float64 // a second
	P50, P99               []float64 // in milliseconds
}
