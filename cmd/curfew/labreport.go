package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/curfew-go/curfew/internal/lab"
	"github.com/curfew-go/curfew/internal/lab/system"
	"github.com/curfew-go/curfew/internal/report"
)

// checkReportPath finds the likely mistakes in --report before a long run.
func checkReportPath(path string, inputs []string) error {
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return fmt.Errorf("--report: %w", err)
	}
	target, err := os.Stat(path)
	if err != nil {
		return nil // a new file
	}
	if target.IsDir() {
		return fmt.Errorf("--report: %s is a directory", path)
	}
	for _, input := range inputs {
		if source, err := os.Stat(input); err == nil && os.SameFile(source, target) {
			return fmt.Errorf("--report would overwrite %s", input)
		}
	}
	return nil
}

func scenariosPage(reports []lab.Report, seed uint64) report.Page {
	page := report.Page{
		Title:   "The lab's scenarios",
		Summary: strings.TrimSpace(labText{}.summary(reports, seed)),
		Failed:  len(missed(reports)) > 0,
	}
	for _, r := range reports {
		s := r.Scenario
		study := report.Study{Name: s.Name + ": " + s.Summary, About: s.System + " Without curfew: " + s.Without + " With it: " + s.With}
		for _, c := range r.Cases {
			e := experimentOf(c)
			e.Note = c.Quote
			study.Experiments = append(study.Experiments, e)
		}
		page.Studies = append(page.Studies, study)
	}
	return page
}

// page adds the run to the checker's page on the same file.
func (r systemRun) page(page report.Page) report.Page {
	page.Notes = slices.Concat([]string{"The checker: " + page.Summary}, page.Notes, r.system.Notes)
	page.Summary, page.Failed = r.verdict(), !r.report.Met()
	add := func(name, about string, results []system.Result) {
		study := report.Study{Name: name, About: about}
		for _, result := range results {
			e := experimentOf(result.Comparison)
			e.Services, e.Note, e.LoadOn = result.Services, result.Note(), "all services"
			if len(result.Services) > 0 {
				e.LoadOn = result.Services[0]
			}
			study.Experiments = append(study.Experiments, e)
		}
		if len(results) > 0 {
			page.Studies = append(page.Studies, study)
		}
	}
	add("Experiments in the file", r.method(), r.written)
	add("Each fault on each service", sweepOrder+" "+r.method(), r.swept)
	return page
}

func experimentOf(c lab.Comparison) report.Experiment {
	e := report.Experiment{
		Name:      c.Name,
		FaultFrom: c.With.Fault.From, FaultTo: c.With.Fault.To,
		Without: timelineOf(c.Without), With: timelineOf(c.With),
	}
	for _, r := range c.Rows {
		e.Figures = append(e.Figures, report.Figure{
			Label: r.Label, Without: value(r.Without, r.Unit), With: value(r.With, r.Unit), Target: target(r), Missed: !r.Met(),
		})
	}
	return e
}

func timelineOf(t lab.Timeline) report.Timeline {
	return report.Timeline{Step: t.Step, Offered: t.Offered, Load: t.Load, Goodput: t.Goodput, P50: t.P50, P99: t.P99}
}
