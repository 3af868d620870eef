package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/curfew-go/curfew/internal/lab"
	"github.com/curfew-go/curfew/internal/lab/system"
)

// labText is the format for people.
type labText struct{}

func (labText) list(scenarios []lab.Scenario, clock lab.Clock) string {
	const row = "%-13s  %-7s  %s\n"
	text := fmt.Sprintf(row, "SCENARIO", "CLOCK", "WHAT IT SHOWS")
	for _, s := range scenarios {
		text += fmt.Sprintf(row, s.Name, s.Clock(clock), s.Summary)
	}
	return text
}

func (labText) scenario(r lab.Report) string {
	s := r.Scenario
	ran := fmt.Sprintf("on loopback sockets, in %.1f s.", r.Took.Seconds())
	if r.Clock == lab.Virtual {
		ran = fmt.Sprintf("in virtual time, on a network in memory, in %.1f s.", r.Took.Seconds())
	}
	figures := rowsOf
	if fitsGrid(r.Cases) {
		figures = gridOf
	}
	return s.Name + ": " + s.Summary + "\n" +
		strings.Repeat("─", pageWidth) + "\n" +
		wrap("  System   ", s.System) +
		wrap("  Without  ", s.Without) +
		wrap("  With     ", s.With) +
		wrap("  Ran      ", ran) + "\n" +
		figures(r.Cases) + "\n"
}

func (labText) summary(reports []lab.Report, seed uint64) string {
	names := missed(reports)
	text := fmt.Sprintf("Targets met in %d of %d scenarios (seed %d).\n", len(reports)-len(names), len(reports), seed)
	if len(names) > 0 {
		text += wrap("Missed: ", strings.Join(names, ", "))
	}
	return text
}

func (labText) experiments(s *system.System) (text string) {
	for _, e := range s.Experiments {
		text += e.Name + "\n"
	}
	return text
}

func (labText) system(r systemRun) string {
	text := r.file + "\n" + strings.Repeat("─", pageWidth) + "\n" + wrap("  Ran      ", r.method())
	for _, note := range r.system.Notes {
		text += wrap("  Note     ", note)
	}
	section := func(title string, results []system.Result, figures func([]lab.Comparison) string) {
		var cases []lab.Comparison
		var notes string
		for _, result := range results {
			cases = append(cases, lab.Comparison{Name: result.Name, Rows: result.Rows})
			if note := result.Note(); note != "" {
				notes += wrap("  ! ", result.Name+": "+note)
			}
		}
		if len(cases) > 0 {
			text += "\n" + wrap("", title) + "\n" + figures(cases) + notes
		}
	}
	section("Each fault on each service. "+sweepOrder, r.swept, gridOf)
	section("Experiments in the file.", r.written, rowsOf)
	return text + "\n" + wrap("", r.verdict())
}

// rowsOf gives each figure of each case a row.
func rowsOf(cases []lab.Comparison) string {
	t := table{{"", "without", "with curfew", "target"}}
	for _, c := range cases {
		indent := "  "
		if c.Name != "" {
			t.add(indent + c.Name)
			indent += "  "
		}
		for _, r := range c.Rows {
			t.add(indent+r.Label, value(r.Without, r.Unit), value(r.With, r.Unit), target(r), verdict(r))
		}
		if c.Quote != "" {
			t.add(wrap(indent+"> ", c.Quote))
		}
	}
	return t.String()
}

// fitsGrid reports whether there are many cases that differ only in their values.
func fitsGrid(cases []lab.Comparison) bool {
	alike := func(a, b lab.Row) bool {
		return a.Label == b.Label && (a.Target == b.Target || !b.Target.IsSet())
	}
	return len(cases) > 2 && !slices.ContainsFunc(cases, func(c lab.Comparison) bool {
		return c.Quote != "" || !slices.EqualFunc(cases[0].Rows, c.Rows, alike)
	})
}

// gridOf gives each case a row and each figure a column, in as many grids of
// equal width as the page needs.
func gridOf(cases []lab.Comparison) string {
	const mostColumns = 3
	figures := len(cases[0].Rows)
	count := (figures + mostColumns - 1) / mostColumns
	var grids []string
	for i := range count {
		grids = append(grids, grid(cases, i*figures/count, (i+1)*figures/count))
	}
	return strings.Join(grids, "\n")
}

func grid(cases []lab.Comparison, from, to int) string {
	heads, targets := []string{"  without → with curfew"}, []string{"  target"}
	withWidths := make([]int, to-from) // so that the arrows line up
	for i, r := range cases[0].Rows[from:to] {
		heads, targets = append(heads, r.Label), append(targets, target(r))
		for _, c := range cases {
			withWidths[i] = max(withWidths[i], width(value(c.Rows[from+i].With, r.Unit)))
		}
	}

	t := table{heads}
	for _, c := range cases {
		cells := []string{"  " + c.Name}
		for i, r := range c.Rows[from:to] {
			cells = append(cells, value(r.Without, r.Unit)+" → "+padLeft(value(r.With, r.Unit), withWidths[i]))
		}
		t.add(append(cells, verdict(c.Rows[from:to]...))...)
	}
	if verdict(cases[0].Rows[from:to]...) != "" {
		t.add(targets...)
	}
	return t.String()
}

// verdict is empty for rows without a target.
func verdict(rows ...lab.Row) (text string) {
	for _, r := range rows {
		if !r.Met() {
			return "MISS"
		}
		if r.Target.IsSet() {
			text = "ok"
		}
	}
	return text
}

func target(r lab.Row) string {
	if !r.Target.IsSet() {
		return ""
	}
	sign := map[lab.Relation]string{lab.AtMost: "≤ ", lab.AtLeast: "≥ "}
	return sign[r.Target.Relation] + value(r.Target.Limit, r.Unit)
}

func value(v float64, unit lab.Unit) string {
	switch {
	case math.IsNaN(v):
		return "none"
	case math.IsInf(v, 1):
		return "never"
	}
	switch unit {
	case lab.UnitPercent:
		if 99.8 < v && v < 100 { // one decimal would round a loss away
			return decimal(v, 2) + "%"
		}
		return decimal(v, 1) + "%"
	case lab.UnitMillis:
		return grouped(v) + " ms"
	case lab.UnitTimes:
		if v < 2 {
			return decimal(v, 2) + "×"
		}
		return decimal(v, 1) + "×"
	case lab.UnitYesNo:
		if v == 0 {
			return "no"
		}
		return "yes"
	default:
		return grouped(v)
	}
}

// decimal rounds v to at most the given number of places.
func decimal(v float64, places int) string {
	scale := math.Pow10(places)
	return strconv.FormatFloat(math.Round(v*scale)/scale, 'f', -1, 64)
}

// grouped rounds v, which is not negative, and separates its thousands.
func grouped(v float64) string {
	digits := decimal(v, 0)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}
