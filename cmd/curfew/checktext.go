package main

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/curfew-go/curfew/internal/check"
)

// findingsText starts each finding as a compiler would, so that editors can jump to it.
func findingsText(r *check.Result) string {
	var b strings.Builder
	field := func(label, text string) { b.WriteString(wrap(label, printable(text))) }
	for _, f := range r.Findings {
		if f.Waiver != "" {
			fmt.Fprintf(&b, "%s: waived: %s\n", printable(f.At.String()), f.Rule)
			field("  reason: ", f.Waiver)
		} else {
			fmt.Fprintf(&b, "%s: %v: %s\n", printable(f.At.String()), f.Severity, f.Rule)
			field("  ", f.Message)
			field("  path: ", strings.Join(f.Path, " → "))
			fmt.Fprintf(&b, "  why:  %s\n", printable(f.Arithmetic)) // a sum reads best on one line
			field("  fix:  ", f.Fix)
		}
		b.WriteString("\n")
	}
	for _, note := range r.Notes {
		b.WriteString(printable(note) + "\n")
	}
	return b.String() + checkSummary(r) + "\n"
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
