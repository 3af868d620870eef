package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/curfew-go/curfew/internal/check"
	"github.com/curfew-go/curfew/internal/report"
)

// These keep a page small enough for a browser. Paths can be exponentially many.
const (
	maxPageSteps    = 5000
	maxPageFindings = 2000
)

// checkPage puts the graph, the findings and the time budgets on a page.
func checkPage(title string, r *check.Result) report.Page {
	page := report.Page{Title: title, Summary: checkSummary(r), Failed: r.Tally().Failed(), Notes: slices.Clone(r.Notes)}
	for _, s := range r.Services {
		page.Services = append(page.Services, report.Service{Name: s.Name, Detail: serviceDetail(s), Entry: s.Entry, Plain: s.Config.Plain})
	}
	for _, c := range r.Calls {
		page.Calls = append(page.Calls, report.Call{From: c.From.Name, To: c.To.Name, Detail: callDetail(c), Optional: c.Config.Optional})
	}
	if len(r.Findings) > maxPageFindings {
		page.Notes = append(page.Notes, fmt.Sprintf("Only the %s gravest findings are shown; curfew check prints them all.", check.Count(maxPageFindings)))
	}
	for _, f := range r.Findings[:min(len(r.Findings), maxPageFindings)] {
		severity := report.Severity(f.Severity.String())
		if f.Waiver != "" {
			severity = report.Waived
		}
		page.Findings = append(page.Findings, report.Finding{
			Severity: severity, Rule: f.Rule, Place: f.At.String(), Path: f.Path,
			Message: f.Message, Arithmetic: f.Arithmetic, Fix: f.Fix, Waiver: f.Waiver,
		})
	}
	paths, all := r.Paths(maxPageSteps)
	for _, path := range paths {
		page.Paths = append(page.Paths, waterfall(path))
	}
	if !all {
		page.Notes = append(page.Notes, fmt.Sprintf("There are too many paths to draw; these are %d of the tightest.", len(paths)))
	}
	return page
}

func waterfall(path check.Path) (p report.Path) {
	finite := func(d time.Duration) time.Duration { // on a page, zero is no limit
		if d == check.Forever {
			return 0
		}
		return max(d, 1)
	}
	for _, step := range path {
		attempts := 1
		if step.Call != nil {
			attempts = step.Call.Attempts()
		}
		p.Steps = append(p.Steps, report.Step{
			Service: step.Service.Name, Start: step.Start, Budget: finite(step.Budget), Timeout: finite(step.Timeout),
			Needs: step.Service.Median, Attempts: attempts,
		})
	}
	return p
}

func serviceDetail(s *check.Service) string {
	var parts []string
	if s.Config.Timeout > 0 {
		parts = append(parts, check.Brief(s.Config.Timeout))
	}
	if s.Config.Workers > 0 {
		parts = append(parts, counted([]noun{{s.Config.Workers, "worker", "workers"}}))
	}
	return strings.Join(parts, " · ")
}

func callDetail(c *check.Call) string {
	var parts []string
	if timeout := c.Timeout(); timeout != check.Forever {
		parts = append(parts, check.Brief(timeout))
	}
	if c.Attempts() > 1 && (c.Own.Attempts.Written || c.Route != nil) {
		parts = append(parts, fmt.Sprintf("%d attempts", c.Attempts()))
	}
	if c.FanOut > 1 {
		parts = append(parts, fmt.Sprintf("%d at once", c.FanOut))
	}
	if c.Times > 1 {
		parts = append(parts, fmt.Sprintf("%d in turn", c.Times))
	}
	return strings.Join(parts, " · ")
}
