package main

import (
	"math"
	"time"

	"github.com/curfew-go/curfew/internal/check"
)

// These types are the schema in docs/check.md, kept apart from the checker's so
// that those can change.
type jsonCheck struct {
	Passed   bool             `json:"passed"`
	Findings []jsonFinding    `json:"findings"`
	Services []jsonPrediction `json:"services"`
	Routes   []jsonRoute      `json:"routes"`
	Notes    []string         `json:"notes"`
}

type jsonPosition struct {
	File   string `json:"file"`
	Line   int    `json:"line"`
	Column int    `json:"column"`
}

type jsonFinding struct {
	Rule     string `json:"rule"`
	Severity string `json:"severity"`
	jsonPosition
	Path       []string `json:"path"`
	Message    string   `json:"message"`
	Arithmetic string   `json:"arithmetic"`
	Fix        string   `json:"fix"`
	Waived     string   `json:"waived,omitempty"`
}

type jsonPrediction struct {
	Name          string     `json:"name"`
	Load          float64    `json:"load"`
	BudgetMs      jsonNumber `json:"budgetMs"`
	Amplification float64    `json:"amplification"`
	MedianMs      jsonNumber `json:"medianMs"`
	P99Ms         jsonNumber `json:"p99Ms"`
	MissShare     *float64   `json:"missShare,omitempty"`
}

type jsonRoute struct {
	Resource string `json:"resource"`
	Name     string `json:"name,omitempty"`
	Match    string `json:"match,omitempty"`
	jsonPosition
	Backends         []string   `json:"backends"`
	TimeoutMs        jsonNumber `json:"timeoutMs"`
	AttemptTimeoutMs jsonNumber `json:"attemptTimeoutMs"`
	ConnectTimeoutMs jsonNumber `json:"connectTimeoutMs"`
	Attempts         int        `json:"attempts"`
	Repeats          string     `json:"repeats"`
	PauseMs          jsonNumber `json:"pauseMs"`
	Budgeted         bool       `json:"budgeted"`
}

func findingsJSON(r *check.Result) string {
	out := jsonCheck{!r.Tally().Failed(), []jsonFinding{}, []jsonPrediction{}, []jsonRoute{}, append([]string{}, r.Notes...)}
	for _, f := range r.Findings {
		out.Findings = append(out.Findings, jsonFinding{
			f.Rule, f.Severity.String(), jsonPosition(f.At), f.Path, f.Message, f.Arithmetic, f.Fix, f.Waiver,
		})
	}
	for _, s := range r.Services {
		p := jsonPrediction{s.Name, s.Load, jsonMs(s.Budget), s.Amplification, jsonMs(s.Median), jsonMs(s.P99), nil}
		if s.Config.Goal.Latency > 0 {
			p.MissShare = &s.MissShare
		}
		out.Services = append(out.Services, p)
	}
	for _, route := range r.Routes {
		out.Routes = append(out.Routes, newJSONRoute(route))
	}
	return indented(out)
}

func newJSONRoute(r *check.Route) jsonRoute {
	route := jsonRoute{
		Resource: r.Resource, Name: r.Name, jsonPosition: jsonPosition(r.At),
		TimeoutMs: jsonMs(r.Timeout.Value), AttemptTimeoutMs: jsonMs(r.AttemptTimeout.Value), ConnectTimeoutMs: jsonMs(r.ConnectTimeout.Value),
		Attempts: r.Attempts.Value, Repeats: r.Repeats.String(), PauseMs: jsonMs(r.Pause.Value), Budgeted: r.Budget.Value > 0,
	}
	if len(r.Matches) > 0 {
		route.Match = r.Matches[0].Path
	}
	for _, backend := range r.Backends {
		route.Backends = append(route.Backends, backend.String())
	}
	return route
}

// jsonMs is null for no limit.
func jsonMs(d time.Duration) jsonNumber {
	if d == check.Forever {
		return jsonNumber(math.Inf(1))
	}
	return jsonNumber(d) / jsonNumber(time.Millisecond)
}
