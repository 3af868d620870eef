// Package check finds timeouts and retries that are each reasonable, but fail
// as a system.
//
// [Run] joins curfew.yaml and manifests into a [Graph], works out what each
// service gets and causes, and applies the [Rules]. All of it takes time in
// proportion to the calls, however many paths they make.
package check

import (
	"cmp"
	"io"
	"slices"

	"github.com/curfew-go/curfew/curfewconfig"
)

// A Position is a place in a file.
type Position = curfewconfig.Position

// A Result is a system, and what is wrong with it.
type Result struct {
	*Graph
	Routes   []*Route  // every route in the manifests, whether a call takes it or not
	Findings []Finding // the gravest first, and the waived last
	Notes    []string  // what was skipped or assumed
}

// Run judges files, folders and, for "-", stdin. It fails if they hold nothing
// to check, since a build that checks nothing should not pass.
func Run(paths []string, stdin io.Reader) (*Result, error) {
	in, err := read(paths, stdin)
	if err != nil {
		return nil, err
	}
	graph, notes, err := newGraph(in)
	if err != nil {
		return nil, err
	}
	j, err := newJudge(graph, in.routes)
	if err != nil {
		return nil, err
	}
	for _, rule := range rules {
		j.rule = rule.Name
		rule.apply(j)
	}
	slices.SortStableFunc(j.findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.At.File, b.At.File), cmp.Compare(a.At.Line, b.At.Line))
	})
	return &Result{graph, in.routes, j.findings, slices.Concat(in.notes, notes, j.notes)}, nil
}

// A Tally counts findings. A waived one counts only as waived.
type Tally struct{ Errors, Warnings, Advice, Waived int }

// Tally counts the findings.
func (r *Result) Tally() (t Tally) {
	for _, f := range r.Findings {
		switch {
		case f.Waiver != "":
			t.Waived++
		case f.Severity == Error:
			t.Errors++
		case f.Severity == Warning:
			t.Warnings++
		default:
			t.Advice++
		}
	}
	return t
}

// Failed reports whether the findings should fail a build.
func (t Tally) Failed() bool { return t.Errors+t.Warnings > 0 }

// A Severity is how much a finding matters.
type Severity uint8

// The severities. Errors and warnings fail a build.
const (
	Error Severity = iota
	Warning
	Advice
)

func (s Severity) String() string { return [...]string{"error", "warning", "advice"}[s] }

// A Finding is one flaw in the settings.
type Finding struct {
	Rule     string
	Severity Severity
	At       Position
	Path     []string // services, outermost first; "…" stands for the middle of a long one

	Message, Arithmetic, Fix string

	Waiver string // the reason, if the finding is waived
}

func (f Finding) rank() Severity {
	if f.Waiver != "" {
		return Advice + 1
	}
	return f.Severity
}
