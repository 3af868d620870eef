package scenario_test

import (
	"math"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/curfew-go/curfew/internal/lab"
	"github.com/curfew-go/curfew/internal/lab/scenario"
)

func TestMain(m *testing.M) {
	lab.RunIfChild(scenario.All(), lab.Curfew())
	goleak.VerifyTestMain(m)
}

// A symptom is the range in which a figure of an unprotected trial must lie.
// Without it, a scenario could meet its targets by putting up no fight.
type symptom struct {
	label     string
	low, high float64
	cases     []int // all, if empty
}

func exactly(label string, value float64, cases ...int) symptom {
	return symptom{label, value, value, cases}
}

func between(label string, low, high float64, cases ...int) symptom {
	return symptom{label, low, high, cases}
}

var never = math.Inf(1)

// Where protection can only do harm, the symptom is the baseline to keep.
var symptoms = map[string][]symptom{
	"chain": {
		exactly("services that worked", 3),
		exactly("the client waited", 500, 0),
		exactly("the client waited", 1200, 1),
	},
	"leftover": {exactly("A waited", 10_000), exactly("A has D's default in time", 0)},
	"amplification": {
		exactly("calls at the bottom", 64_000, 0),
		exactly("calls at the bottom", 27_000, 1),
		exactly("calls at the bottom", 4000, 2),
	},
	"herd": {
		exactly("peak of retries", 2000, 0, 1),
		exactly("over capacity", 1800, 0, 1),
		between("peak of retries", 207, 248, 2),
	},
	"breaker": {exactly("the 20 calls took", 4000), exactly("refused at once", 0)},
	"bulkhead": {
		between("checkout success", 30, 80, 0),
		between("checkout success", 0, 30, 1),
	},
	"phases":     {exactly("ended after", 1000), exactly("it is complete", 0, 4)},
	"power-user": {exactly("success of the heavy ones", 0), between("success of all requests", 98.9, 99.2)},
	"degrade":    {between("no recommendations: pages served", 0, 2), between("no prices: pages served", 0, 2), between("no payments: orders accepted", 0, 2)},

	"flaky":         {between("5% fail: success", 94, 96), between("30% fail: success", 67, 73)},
	"partial":       {between("30% fail: success", 67, 73), between("60% fail: success", 37, 43)},
	"outage":        {exactly("calls that reach it meanwhile", 100)},
	"impatient":     {exactly("patient: success", 100)},
	"overload":      {between("goodput", 0, 5), between("waste", 95, 100)},
	"mixed":         {between("waste", 3, 100), between("goodput", 0, 5, 1, 3)},
	"metastable":    {exactly("back to 95% success after", never)},
	"healthy":       {exactly("refused", 0)},
	"isolation":     {exactly("success of the other route", 100), between("its own goodput", 0, 5, 2, 3)},
	"double-charge": {between("charges too many", 80, 140)},
	"fanout":        {between("pages that take a second", 59, 67)},
	"tied":          {exactly("calls that run twice", 100)},
	"saturated":     {between("p99", 150, never)},
	"replicas":      {between("success", 79, 81), exactly("p99", 500)},
	"priority":      {between("critical: success", 0, 5)},
}

// quickEnough are the large scenarios that the race detector has time for.
var quickEnough = []string{"leftover", "outage", "overload", "replicas"}

// A trial's bubble fails it if a goroutine is left behind.
func TestScenariosMeetTheirTargets(t *testing.T) {
	for _, s := range scenario.All() {
		if s.Clock(lab.Virtual) != lab.Virtual {
			continue // its figures depend on the machine
		}
		t.Run(s.Name, func(t *testing.T) {
			t.Parallel()
			if len(symptoms[s.Name]) == 0 {
				t.Error("no symptom says what goes wrong without protection")
			}
			if testing.Short() {
				if s.Cases = s.Cases[:1]; s.Needs == lab.Room && !slices.Contains(quickEnough, s.Name) {
					t.Skip("too large for a short run")
				}
			}
			report, err := lab.Run(t.Context(), s, lab.Options{Protection: lab.Curfew(), Clock: lab.Virtual, Seed: 1})
			if err != nil {
				t.Fatal(err)
			}
			for i, c := range report.Cases {
				t.Run(c.Name, func(t *testing.T) {
					checkTargets(t, c.Rows)
					checkSymptoms(t, c.Rows, symptoms[s.Name], i)
				})
			}
		})
	}
}

func checkTargets(t *testing.T, rows []lab.Row) {
	t.Helper()
	for _, r := range rows {
		if r.Met() {
			t.Logf("%s: %.5g without, %.5g with (%s)", r.Label, r.Without, r.With, r.Unit)
		} else {
			t.Errorf("%s: %.5g, want %s %.5g (%s)", r.Label, r.With, r.Target.Relation, r.Target.Limit, r.Unit)
		}
	}
}

func checkSymptoms(t *testing.T, rows []lab.Row, symptoms []symptom, caseIndex int) {
	t.Helper()
	for _, s := range symptoms {
		if len(s.cases) > 0 && !slices.Contains(s.cases, caseIndex) {
			continue
		}
		i := slices.IndexFunc(rows, func(r lab.Row) bool { return r.Label == s.label })
		if i < 0 {
			t.Errorf("no figure is labelled %q", s.label)
		} else if got := rows[i].Without; math.IsNaN(got) || got < s.low || got > s.high {
			t.Errorf("%s, without protection: %.5g, want %v to %v", s.label, got, s.low, s.high)
		}
	}
}
