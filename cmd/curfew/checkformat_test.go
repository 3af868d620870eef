package main

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/curfew-go/curfew/internal/check"
)

func checked(t *testing.T) *check.Result {
	r, err := check.Run([]string{"-"}, strings.NewReader(`services:
  "a[0]":
    plain: true
    rate: 10
    calls:
      - {to: b, retry: {attempts: 2, pause: 1ms}, waive: [{rule: no-retry-budget, reason: "rare\e[2J"}]}
  b: {}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: site}
spec: {rules: [{backendRefs: [{name: c}], timeouts: {request: 1500ms}}]}
`))
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// wantInJSON compares values in a document, each named by a path such as "runs.0.tool".
func wantInJSON(t *testing.T, document string, want map[string]any) {
	t.Helper()
	var root any
	if err := json.Unmarshal([]byte(document), &root); err != nil {
		t.Fatal(err)
	}
	got := make(map[string]any)
	var flatten func(string, any)
	flatten = func(path string, v any) {
		got[strings.TrimPrefix(path, ".")] = v
		switch v := v.(type) {
		case map[string]any:
			for key, inner := range v {
				flatten(path+"."+key, inner)
			}
		case []any:
			for i, inner := range v {
				flatten(fmt.Sprint(path, ".", i), inner)
			}
		}
	}
	flatten("", root)
	for path, value := range want {
		if v, ok := got[path]; !ok || fmt.Sprint(v) != fmt.Sprint(value) {
			t.Errorf("%s = %v, want %v", path, v, value)
		}
	}
}

func TestFindingsAsJSON(t *testing.T) {
	wantInJSON(t, findingsJSON(checked(t)), map[string]any{
		"passed": false, "notes": []any{},
		"findings.0.rule": "no-timeout", "findings.0.severity": "error", "findings.0.path": []string{"a[0]", "b"},
		"findings.0.file": "<stdin>", "findings.0.line": 6, "findings.0.column": 9,
		"findings.1.waived":   "rare\x1b[2J",
		"services.0.budgetMs": nil, "services.1.budgetMs": 15000, "services.1.load": 10, "services.1.amplification": 2,
		"routes.0.timeoutMs": 1500, "routes.0.attemptTimeoutMs": nil, "routes.0.attempts": 1,
	})
}

func TestFindingsAsSARIF(t *testing.T) {
	const first, second = "runs.0.results.0.", "runs.0.results.1."
	sarif := findingsSARIF(checked(t))
	wantInJSON(t, sarif, map[string]any{
		"version": "2.1.0", "runs.0.tool.driver.name": "curfew", "runs.0.tool.driver.rules.0.id": "no-timeout",
		first + "ruleId": "no-timeout", first + "level": "error",
		first + "locations.0.physicalLocation.region.startLine": 6,
		second + "suppressions.0.kind":                          "inSource",
	})
	if !strings.Contains(sarif, `Path: a\\[0\\] → b`) {
		t.Error("the brackets in a name would be read as a link")
	}
}

func TestSARIFNamesFilesAsTheRepositoryDoes(t *testing.T) {
	here := t.TempDir()
	for file, want := range map[string]string{
		"./my files/é.yaml":             "my%20files/%C3%A9.yaml",
		filepath.Join(here, "a/b.yaml"): "a/b.yaml",
	} {
		if got := sarifURI(here, file); got != want {
			t.Errorf("%s is %s, want %s", file, got, want)
		}
	}
	if got := sarifURI(here, filepath.Dir(here)); !strings.HasPrefix(got, "file:///") {
		t.Errorf("a file outside is %s", got)
	}
}

func TestAFileCannotSteerTheTerminal(t *testing.T) {
	if text := findingsText(checked(t)); strings.Contains(text, "\x1b") || !strings.Contains(text, "rare [2J") {
		t.Errorf("got %q", text)
	}
}

func TestAPageShowsOnlyTheGravestOfTooManyFindings(t *testing.T) {
	r := checked(t)
	r.Findings = slices.Repeat(r.Findings, maxPageFindings)
	if page := checkPage("f", r); len(page.Findings) != maxPageFindings || len(page.Notes) != 1 {
		t.Errorf("%d findings, and the notes %q", len(page.Findings), page.Notes)
	}
}
