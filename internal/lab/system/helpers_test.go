package system

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/curfew-go/curfew/internal/check"
	"github.com/curfew-go/curfew/internal/lab"
)

const ms = time.Millisecond

func TestMain(m *testing.M) {
	lab.RunIfChild([]lab.Scenario{Template()}, lab.Curfew())
	goleak.VerifyTestMain(m)
}

func build(yaml string, sweep ...string) (*System, error) {
	s, _, err := checkAndBuild(yaml, sweep...)
	return s, err
}

// checkAndBuild reads a file as the program does, manifests included.
func checkAndBuild(yaml string, sweep ...string) (*System, *check.Graph, error) {
	result, err := check.Run([]string{"-"}, strings.NewReader(yaml))
	if err != nil {
		return nil, nil, err
	}
	s, err := New(result.Graph, sweep...)
	return s, result.Graph, err
}

func mustBuild(t testing.TB, yaml string) *System {
	t.Helper()
	s, err := build(yaml)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

var without, with = lab.Protection{}, lab.Curfew()

// A finding is what a test keeps of a trial.
type finding struct {
	*outcome
	figure map[string]float64
}

// simulate runs one trial of the named experiment in this process.
func simulate(t *testing.T, s *System, name string, p lab.Protection) finding {
	t.Helper()
	i := slices.IndexFunc(s.Experiments, func(e Experiment) bool { return e.Name == name })
	if i < 0 {
		t.Fatalf("no experiment is named %q", name)
	}
	found := finding{figure: map[string]float64{}}
	c := lab.Case{Run: func(w *lab.World) []lab.Figure {
		found.outcome = s.run(w, s.Experiments[i])
		return found.figures()
	}}
	synctest.Test(t, func(t *testing.T) {
		result, err := lab.Trial{Case: c, Protection: p, Clock: lab.Virtual, Seed: 1}.Run()
		if err != nil {
			t.Fatal(err)
		}
		for _, f := range result.Figures {
			found.figure[f.Label] = f.Value
		}
	})
	return found
}

// want checks that a figure lies in a range.
func (f finding) want(t *testing.T, label string, low, high float64) {
	t.Helper()
	if got, ok := f.figure[label]; !ok || !(low <= got && got <= high) {
		t.Errorf("%s: %s = %.5g, want %.5g to %.5g", f.Name, label, got, low, high)
	}
}
