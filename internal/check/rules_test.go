package check_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/curfew-go/curfew/internal/check"
)

// expectation marks the line of a finding, with a part of its arithmetic.
var expectation = regexp.MustCompile(`# (error|warning|advice): (.*)`)

func TestEachRuleTripsWhereItsFileSays(t *testing.T) {
	for _, rule := range check.Rules() {
		t.Run(rule.Name, func(t *testing.T) {
			path := "testdata/rules/" + rule.Name + ".trips.yaml"
			want := expectations(t, path)
			for _, f := range run(t, "", path).Findings {
				if f.Waiver != "" {
					continue
				}
				w, expected := want[f.At.Line]
				if !expected || f.Rule != rule.Name || f.Severity.String() != w[1] || !strings.Contains(f.Arithmetic, w[2]) {
					t.Errorf("%v: got %v %s: %s\nwant %q", f.At, f.Severity, f.Rule, f.Arithmetic, w)
				}
				if f.At.File != path || f.At.Column == 0 || len(f.Path) == 0 || f.Message == "" || f.Fix == "" {
					t.Errorf("a finding lacks a part: %+v", f)
				}
				delete(want, f.At.Line)
			}
			for line, w := range want {
				t.Errorf("%s:%d: no finding, want %s", path, line, w[0])
			}
		})
	}
}

func expectations(t *testing.T, path string) map[int][]string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	want := make(map[int][]string)
	for i, line := range strings.Split(string(text), "\n") {
		if m := expectation.FindStringSubmatch(line); m != nil {
			want[i+1] = m
		}
	}
	if len(want) == 0 {
		t.Fatalf("%s expects nothing", path)
	}
	return want
}

func TestNearMissesAndTheExampleGetNoFinding(t *testing.T) {
	paths := []string{"../../examples/curfew.yaml"}
	for _, rule := range check.Rules() {
		paths = append(paths, "testdata/rules/"+rule.Name+".near-miss.yaml")
	}
	for _, path := range paths {
		for _, f := range run(t, "", path).Findings {
			if f.Waiver == "" {
				t.Errorf("%v: %v %s: %s", f.At, f.Severity, f.Rule, f.Arithmetic)
			}
		}
	}
}

func TestFindingsShowTheirPath(t *testing.T) {
	for rule, want := range map[string][]string{
		"retry-amplification": {"edge", "shop", "stock", "db"},
		"dropped-deadline":    {"shop", "legacy", "db"},
		"cycle":               {"orders", "users", "orders"},
	} {
		got := findings(run(t, "", "testdata/rules/"+rule+".trips.yaml"), rule)[0].Path
		if !slices.Equal(got, want) {
			t.Errorf("%s: path %v, want %v", rule, got, want)
		}
	}
}
