package check_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/curfew-go/curfew/internal/check"
)

func try(text string, paths ...string) (*check.Result, error) {
	if paths == nil {
		paths = []string{"-"}
	}
	return check.Run(paths, strings.NewReader(text))
}

// run checks the paths or, with none, the text.
func run(t testing.TB, text string, paths ...string) *check.Result {
	t.Helper()
	r, err := try(text, paths...)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func service(t *testing.T, r *check.Result, name string) *check.Service {
	t.Helper()
	for _, s := range r.Services {
		if s.Name == name {
			return s
		}
	}
	t.Fatalf("no service %s", name)
	return nil
}

func findings(r *check.Result, rule string) (found []check.Finding) {
	for _, f := range r.Findings {
		if f.Rule == rule {
			found = append(found, f)
		}
	}
	return found
}

// settings writes what a layer does in one line.
func settings(l *check.Layer) string {
	text := fmt.Sprintf("%s, each %s, connect %s, %d attempts after %v", check.Brief(l.Timeout.Value),
		check.Brief(l.AttemptTimeout.Value), check.Brief(l.ConnectTimeout.Value), l.Attempts.Value, l.Repeats)
	if l.Pause.Written {
		text += ", pause " + check.Brief(l.Pause.Value)
	}
	if l.Budget.Value > 0 {
		text += ", budget " + check.Count(l.Budget.Value)
	}
	return text
}

func wantError(t *testing.T, text string, parts ...string) {
	t.Helper()
	_, err := try(text)
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("%s\ngot %v, want %q", text, err, part)
		}
	}
}

func wantNoFinding(t *testing.T, text string) {
	t.Helper()
	if got := run(t, text).Findings; len(got) > 0 {
		t.Fatalf("%.2000s\ngot %d findings, the first %+v", text, len(got), got[0])
	}
}
