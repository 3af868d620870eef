package system

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/curfew-go/curfew/internal/lab"
)

// A Result is an experiment with the figures of its two trials.
type Result struct {
	lab.Comparison
	Faults   []Fault
	Services []string // of each fault
}

// Results sorts a report on s's scenario into the experiments that were written
// in the file, in their order, and those of the sweep. These come worst first:
// by the requests lost with curfew, and then by those lost without it. Ties go
// by degraded answers, and then by load.
func (s *System) Results(report lab.Report) (written, swept []Result) {
	for i, e := range s.Experiments {
		r := Result{Comparison: report.Cases[i], Faults: e.Faults}
		for _, f := range e.Faults {
			r.Services = append(r.Services, s.Services[f.Service].Name)
		}
		if e.Swept {
			swept = append(swept, r)
		} else {
			written = append(written, r)
		}
	}
	// In whole numbers, so that chance does not decide. NaN sorts first.
	whole := math.Round
	slices.SortStableFunc(swept, func(a, b Result) int {
		return cmp.Or(
			cmp.Compare(whole(a.Success().With), whole(b.Success().With)),
			cmp.Compare(whole(a.Success().Without), whole(b.Success().Without)),
			cmp.Compare(whole(b.Rows[degradedFigure].With), whole(a.Rows[degradedFigure].With)),
			cmp.Compare(whole(b.Rows[loadFigure].Without), whole(a.Rows[loadFigure].Without)),
		)
	})
	return written, swept
}

// Success returns the percentage of requests that were answered in time.
func (r Result) Success() lab.Row { return r.Rows[successFigure] }

// Note says which trials were stopped early, and why. It is empty as a rule.
func (r Result) Note() string {
	var note string
	if r.PlainQuote != "" {
		note = "Without curfew " + r.PlainQuote + ". "
	}
	if r.Quote != "" {
		note += "With curfew " + r.Quote + ". "
	}
	return strings.TrimSpace(note)
}
