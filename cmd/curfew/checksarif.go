package main

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/curfew-go/curfew/internal/check"
)

// These types are the part of SARIF 2.1.0 that code scanning services read.
type sarifLog struct {
	Schema  string     `json:"$schema"`
	Version string     `json:"version"`
	Runs    []sarifRun `json:"runs"`
}

type sarifRun struct {
	Tool struct {
		Driver struct {
			Name  string      `json:"name"`
			Rules []sarifRule `json:"rules"`
		} `json:"driver"`
	} `json:"tool"`
	Invocations []sarifInvocation `json:"invocations"`
	ColumnKind  string            `json:"columnKind"`
	Results     []sarifResult     `json:"results"`
}

type sarifText struct {
	Text string `json:"text"`
}

type sarifRule struct {
	ID               string    `json:"id"`
	ShortDescription sarifText `json:"shortDescription"`
}

type sarifInvocation struct {
	Successful bool        `json:"executionSuccessful"`
	Notes      []sarifNote `json:"toolExecutionNotifications,omitempty"`
}

type sarifNote struct {
	Level   string    `json:"level"`
	Message sarifText `json:"message"`
}

type sarifResult struct {
	RuleID string `json:"ruleId"`
	sarifNote
	Locations    [1]sarifLocation   `json:"locations"`
	Suppressions []sarifSuppression `json:"suppressions,omitempty"`
}

type sarifLocation struct {
	Physical struct {
		Artifact struct {
			URI string `json:"uri"`
		} `json:"artifactLocation"`
		Region struct {
			StartLine   int `json:"startLine"`
			StartColumn int `json:"startColumn"`
		} `json:"region"`
	} `json:"physicalLocation"`
}

type sarifSuppression struct {
	Kind          string `json:"kind"`
	Justification string `json:"justification"`
}

var (
	sarifLevels = map[check.Severity]string{check.Error: "error", check.Warning: "warning", check.Advice: "note"}

	// In a message, brackets would make a link and braces a placeholder.
	sarifEscapes = strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`, "{", "{{", "}", "}}")
)

func findingsSARIF(r *check.Result) string {
	run := sarifRun{Invocations: []sarifInvocation{{Successful: true}}, ColumnKind: "unicodeCodePoints", Results: []sarifResult{}}
	run.Tool.Driver.Name = "curfew"
	for _, rule := range check.Rules() {
		run.Tool.Driver.Rules = append(run.Tool.Driver.Rules, sarifRule{rule.Name, sarifText{rule.Summary}})
	}
	for _, note := range r.Notes {
		run.Invocations[0].Notes = append(run.Invocations[0].Notes, sarifNote{"note", sarifText{sarifEscapes.Replace(note)}})
	}
	here, _ := os.Getwd() // without it, absolute paths stay absolute
	for _, f := range r.Findings {
		text := fmt.Sprintf("%s\nPath: %s\nWhy: %s\nFix: %s", f.Message, strings.Join(f.Path, " → "), f.Arithmetic, f.Fix)
		result := sarifResult{RuleID: f.Rule, sarifNote: sarifNote{sarifLevels[f.Severity], sarifText{sarifEscapes.Replace(text)}}}
		place := &result.Locations[0].Physical
		place.Artifact.URI, place.Region.StartLine, place.Region.StartColumn = sarifURI(here, f.At.File), f.At.Line, f.At.Column
		if f.Waiver != "" {
			result.Suppressions = []sarifSuppression{{"inSource", f.Waiver}}
		}
		run.Results = append(run.Results, result)
	}
	return indented(sarifLog{"https://json.schemastore.org/sarif-2.1.0.json", "2.1.0", []sarifRun{run}})
}

// sarifURI names a file relative to the working directory if it lies there,
// since that is how a service finds it in the repository.
func sarifURI(here, file string) string {
	if relative, err := filepath.Rel(here, file); err == nil && filepath.IsLocal(relative) {
		file = relative
	}
	u := url.URL{Path: filepath.ToSlash(filepath.Clean(file))}
	if filepath.IsAbs(file) {
		u.Scheme, u.Path = "file", "/"+strings.TrimPrefix(u.Path, "/")
	}
	return u.String()
}
