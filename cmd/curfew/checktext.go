package main

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/curfew-go/curfew/internal/check"
)

// findingsText starts each finding as a compiler would, so that editors can jump
// to it. Each part has one line, so that a build's log can be searched.
func findingsText(r *check.Result) string {
	var b strings.Builder
	line := func(parts ...string) {
		for _, part := range parts {
			b.WriteString(printable(part))
		}
		b.WriteByte('\n')
	}
	for _, f := range r.Findings {
		if f.Waiver != "" {
			line(f.At.String(), ": waived: ", f.Rule)
			line("  reason: ", f.Waiver)
		} else {
			line(f.At.String(), ": ", f.Severity.String(), ": ", f.Rule)
			line("  ", f.Message)
			line("  path: ", strings.Join(f.Path, " → "))
			line("  why:  ", f.Arithmetic)
			line("  fix:  ", f.Fix)
		}
		line()
	}
	for _, note := range r.Notes {
		line(note)
	}
	line(checkSummary(r))
	return b.String()
}

// printable keeps a name from a file from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

func checkSummary(r *check.Result) string {
	t := r.Tally()
	found := counted([]noun{{t.Errors, "error", "errors"}, {t.Warnings, "warning", "warnings"}, {t.Advice, "piece of advice", "pieces of advice"}})
	if found == "" {
		found = "No findings"
	}
	read := counted([]noun{{len(r.Services), "service", "services"}, {len(r.Calls), "call", "calls"}, {len(r.Routes), "route", "routes"}})
	switch {
	case read == "":
		return found + ": the manifests hold no HTTP routes."
	case t.Waived > 0:
		return fmt.Sprintf("%s in %s; %d waived.", found, read, t.Waived)
	}
	return fmt.Sprintf("%s in %s.", found, read)
}

type noun struct {
	count     int
	one, many string
}

// counted lists the nouns of which there are any: "1 error and 2 warnings".
func counted(nouns []noun) string {
	var parts []string
	for _, n := range nouns {
		if n.count == 1 {
			parts = append(parts, "1 "+n.one)
		} else if n.count > 1 {
			parts = append(parts, check.Count(float64(n.count))+" "+n.many)
		}
	}
	if last := len(parts) - 1; last > 0 {
		return strings.Join(parts[:last], ", ") + " and " + parts[last]
	}
	return strings.Join(parts, "")
}
