package lab

import (
	"slices"
	"time"
)

// A Report is the outcome of one scenario.
type Report struct {
	Scenario Scenario
	Clock    Clock
	Took     time.Duration // real time, on either clock
	Cases    []Comparison
}

// Met reports whether every target was met.
func (r Report) Met() bool {
	return !slices.ContainsFunc(r.Cases, func(c Comparison) bool { return !c.Met() })
}

// A Comparison sets the two trials of a case side by side.
type Comparison struct {
	Name  string
	Rows  []Row
	Quote string // what a caller was told in the protected trial, if that teaches

	PlainQuote    string // the same, in the unprotected trial
	Without, With Timeline
}

// Met reports whether every target was met.
func (c Comparison) Met() bool {
	return !slices.ContainsFunc(c.Rows, func(r Row) bool { return !r.Met() })
}

// A Row is one figure, without and with protection.
type Row struct {
	Label         string
	Unit          Unit
	Without, With float64
	Target        Target
}

// Met reports whether the protected trial met the target, if there is one.
func (r Row) Met() bool { return r.Target.MetBy(r.With) }

// Compare pairs the results of a case's two trials.
func Compare(name string, without, with Result) Comparison {
	c := Comparison{Name: name, Quote: with.Quote, PlainQuote: without.Quote, Without: without.Timeline, With: with.Timeline}
	for i, f := range with.Figures {
		row := Row{Label: f.Label, Unit: f.Unit, Without: without.Figures[i].Value, With: f.Value, Target: f.Target}
		if f.Factor != 0 { // 0 × NaN would spoil a fixed limit
			row.Target.Limit += f.Factor * row.Without
		}
		c.Rows = append(c.Rows, row)
	}
	return c
}
