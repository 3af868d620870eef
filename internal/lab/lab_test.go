package lab_test

import (
	"context"
	"errors"
	"math"
	"net/http"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewtest"
	"github.com/curfew-go/curfew/internal/lab"
)

const ms = time.Millisecond

func TestMain(m *testing.M) {
	lab.RunIfChild([]lab.Scenario{counting, alike, burning, crashing}, twice)
	goleak.VerifyTestMain(m)
}

// twice is a protection that is easy to tell from none: it repeats a failure once.
var twice = lab.Protection{
	Name: "twice",
	Transport: func(base http.RoundTripper, _ curfew.Policy) http.RoundTripper {
		return lab.Retry(1, nil)(base)
	},
	Handler: func(h http.Handler, _ curfew.Admission) http.Handler { return h },
}

func oneCase(name string, needs lab.Needs, run func(*lab.World) []lab.Figure) lab.Scenario {
	return lab.Scenario{Name: name, Needs: needs, Cases: []lab.Case{{Run: run}}}
}

var counting = oneCase("counting", lab.Little, func(w *lab.World) []lab.Figure {
	service := w.Serve("down", curfew.Admission{}, curfewtest.Inject(nil, curfewtest.Fail(http.StatusBadGateway)))
	reply := lab.Get(context.Background(), w.Client(curfew.Policy{}), service.URL)
	w.Quote(reply.Body)
	return []lab.Figure{
		lab.Count("calls", service.Arrived()).AtMost(0).PlusUnprotected(2),
		lab.Count("year", time.Now().Year()),
	}
})

var burning = oneCase("burning", lab.Processor, func(w *lab.World) []lab.Figure {
	burst := lab.Traffic{URL: lab.WorkURL, Burst: 5, Work: lab.Fixed(ms), Deadline: lab.Fixed(time.Minute)}
	calls := lab.Queue{Burn: true, Traffic: []lab.Traffic{burst}}.Run(w).Calls
	return []lab.Figure{lab.Count("answered", len(calls.Answered())), lab.Count("cores", runtime.GOMAXPROCS(0))}
})

var alike = lab.Scenario{Name: "alike", Cases: slices.Repeat([]lab.Case{{Run: counting.Cases[0].Run, Baseline: "same"}}, 2)}

var crashing = oneCase("crashing", lab.Room, func(*lab.World) []lab.Figure { panic("out of coffee") })

// inWorld calls f in an unprotected trial.
func inWorld(t *testing.T, clock lab.Clock, seed uint64, f func(*lab.World)) {
	t.Helper()
	run := func(t *testing.T) {
		c := lab.Case{Run: func(w *lab.World) []lab.Figure { f(w); return nil }}
		if _, err := (lab.Trial{Case: c, Clock: clock, Seed: seed}).Run(); err != nil {
			t.Error(err)
		}
	}
	if clock == lab.Virtual {
		synctest.Test(t, run)
	} else {
		run(t)
	}
}

func TestRunComparesAProtectionWithNoneOnEitherClock(t *testing.T) {
	const bubbleYear = 2000
	for _, clock := range []lab.Clock{lab.Real, lab.Virtual} {
		var progress []int
		report, err := lab.Run(t.Context(), counting, lab.Options{
			Protection: twice,
			Clock:      clock,
			Progress:   func(done, _ int) { progress = append(progress, done) },
		})
		if err != nil {
			t.Fatal(err)
		}
		c := report.Cases[0]
		want := lab.Row{Label: "calls", Unit: lab.UnitCount, Without: 1, With: 2, Target: lab.Target{Relation: lab.AtMost, Limit: 2}}
		if c.Rows[0] != want || c.Quote != "Bad Gateway\n" || !report.Met() {
			t.Errorf("%s clock: got %+v, want the row %+v and a quote", clock, c, want)
		}
		if year := c.Rows[1].With; (year == bubbleYear) != (clock == lab.Virtual) {
			t.Errorf("%s clock: the trial ran in the year %v", clock, year)
		}
		if !slices.Equal(progress, []int{0, 1, 2}) {
			t.Errorf("%s clock: progress = %v, want 0, 1, 2", clock, progress)
		}
	}
}

func TestProtectionsAndCasesShareAnUnprotectedTrial(t *testing.T) {
	trials := 0
	reports, err := lab.RunEach(t.Context(), alike, lab.Options{Protection: twice, Progress: func(_, total int) { trials = total }}, lab.Protection{})
	if err != nil {
		t.Fatal(err)
	}
	if first, second := reports[0].Cases[1].Rows[0], reports[1].Cases[1].Rows[0]; trials != 5 || first.Without != 1 || first.With != 2 || second.With != 1 {
		t.Errorf("%d trials gave %+v and %+v, want 5 trials and 1, 2 and 1 calls", trials, first, second)
	}
}

func TestAProcessorScenarioGetsOneCoreAndRealLoad(t *testing.T) {
	report, err := lab.Run(t.Context(), burning, lab.Options{Protection: twice, Clock: lab.Virtual})
	if err != nil {
		t.Fatal(err)
	}
	if rows := report.Cases[0].Rows; report.Clock != lab.Real || rows[0].With != 5 || rows[1].With != 1 {
		t.Errorf("got %+v on the %s clock, want 5 answers from 1 core on the real one", rows, report.Clock)
	}
}

func TestRunSaysWhyAChildFailed(t *testing.T) {
	stranger := counting
	stranger.Name = "stranger"
	for _, tt := range []struct {
		scenario   lab.Scenario
		protection lab.Protection
		want       string
	}{
		{crashing, twice, "out of coffee"},
		{stranger, twice, `scenario "stranger" was not given to RunIfChild`},
		{counting, lab.Curfew(), `protection "curfew" was not given to RunIfChild`},
	} {
		_, err := lab.Run(t.Context(), tt.scenario, lab.Options{Protection: tt.protection})
		if err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("Run(%s) = %v, want an error with %q", tt.scenario.Name, err, tt.want)
		}
	}
}

func TestAWorldOnSocketsReachesOnlyItsOwnServices(t *testing.T) {
	inWorld(t, lab.Real, 1, func(w *lab.World) {
		client := w.Client(curfew.Policy{})
		own := w.Serve("own", curfew.Admission{}, curfewtest.Inject(nil))
		if reply := lab.Get(t.Context(), client, own.URL); !reply.OK() {
			t.Errorf("its own service: %+v", reply)
		}
		if reply := lab.Get(t.Context(), client, "http://other.invalid/"); !errors.Is(reply.Err, syscall.ECONNREFUSED) {
			t.Errorf("another name: %v, want a refusal with no lookup", reply.Err)
		}
	})
}

func TestTheSeedFixesAPlanOfRandomArrivals(t *testing.T) {
	during := lab.Span{From: time.Second, To: 11 * time.Second}
	plan := func(seed uint64) (plan []lab.Request) {
		inWorld(t, lab.Virtual, seed, func(w *lab.World) {
			plan = w.Plan(lab.Traffic{During: during, Rate: 1000, Work: lab.Between(ms, 100*ms)})
		})
		return plan
	}
	first := plan(1)
	if !reflect.DeepEqual(first, plan(1)) || reflect.DeepEqual(first, plan(2)) {
		t.Error("the seed does not decide the plan")
	}
	if n := len(first); n < 9700 || n > 10_300 || first[0].At < during.From || first[n-1].At >= during.To {
		t.Errorf("%d arrivals from %v to %v, want about 10,000 within %v", n, first[0].At, first[n-1].At, during)
	}
	var gaps, work []time.Duration
	for i, r := range first[1:] {
		gaps, work = append(gaps, r.At-first[i].At), append(work, r.Work)
	}
	if median := lab.Ms(lab.Quantile(gaps, 0.5)); math.Abs(median-math.Ln2) > 0.05 {
		t.Errorf("median gap = %.3f ms, want ln 2 ms, as in a Poisson process", median)
	}
	if median := lab.Quantile(work, 0.5); median < 9*ms || median > 11*ms {
		t.Errorf("median work = %v, want about 10ms", median)
	}
}

// Four requests of 100 ms meet one worker, and their callers wait 250 ms.
func TestALedgerAgreesWithArithmetic(t *testing.T) {
	for manner, wantWaste := range map[lab.Manner]float64{lab.Heeds: 50.0 / 250, lab.Ignores: 100.0 / 300} {
		inWorld(t, lab.Virtual, 1, func(w *lab.World) {
			l := lab.Queue{Workers: 1, Manner: manner, Traffic: []lab.Traffic{
				{URL: lab.WorkURL, Burst: 4, Work: lab.Fixed(100 * ms), Deadline: lab.Fixed(250 * ms)},
				{URL: lab.SideURL, Burst: 1, Work: lab.Fixed(time.Second)}, // keeps the trial going
			}}.Run(w)
			span := lab.Span{To: 300 * ms}
			if got := l.Goodput(span); math.Abs(got-2.0/3) > 1e-9 {
				t.Errorf("%s: goodput = %v, want 2 of a possible 3", manner, got)
			}
			if got := l.Waste(span); got != wantWaste {
				t.Errorf("%s: waste = %v, want %v", manner, got, wantWaste)
			}
			if got := l.Goodput(lab.Span{To: time.Second}); got != 0.5 {
				t.Errorf("%s: goodput with time to spare = %v, want 2 of the 4 asked", manner, got)
			}
			if got := l.Calls.To(lab.WorkURL).P99(); got != 200*ms {
				t.Errorf("%s: p99 of the answered = %v, want 200ms", manner, got)
			}
		})
	}
}

func TestOnlyTheLastAttemptOfACallIsNotWaste(t *testing.T) {
	inWorld(t, lab.Virtual, 1, func(w *lab.World) {
		// The first try is held by the stall until it times out.
		l := lab.Queue{
			Stall:   lab.Span{To: 300 * ms},
			Callers: lab.Callers{Plain: true, Retries: 1, Timeout: 300 * ms},
			Traffic: []lab.Traffic{{URL: lab.WorkURL, Burst: 1, Work: lab.Fixed(100 * ms)}},
		}.Run(w)
		if got := l.Waste(lab.Span{To: time.Second}); got != 0.75 || l.Calls.Success() != 1 {
			t.Errorf("waste = %v of %+v, want 0.75 of one success", got, l.Calls)
		}
	})
}

func TestRecoveryIsForGood(t *testing.T) {
	for _, tt := range []struct {
		name    string
		failing []lab.Span
		want    time.Duration
	}{
		{"nothing fails", nil, 0},
		{"one outage", []lab.Span{{To: time.Second}}, 980 * ms},
		{"a relapse", []lab.Span{{To: time.Second}, {From: 2 * time.Second, To: 3 * time.Second}}, 2980 * ms},
		{"failing at the end", []lab.Span{{From: 3900 * ms, To: 4 * time.Second}}, lab.Never},
	} {
		var calls lab.Calls
		for at := time.Duration(0); at < 4*time.Second; at += ms {
			failed := slices.ContainsFunc(tt.failing, func(s lab.Span) bool { return s.From <= at && at < s.To })
			calls = append(calls, lab.Call{At: at, OK: !failed})
		}
		if got := calls.Recovery(lab.Span{To: 4 * time.Second}); got != tt.want {
			t.Errorf("%s: recovery = %v, want %v", tt.name, got, tt.want)
		}
	}
}

func TestNothingMeasuredMeetsNoTarget(t *testing.T) {
	var none lab.Calls
	for _, f := range []lab.Figure{
		lab.Millis("p99", none.P99()).AtMost(1000),
		lab.Percent("success", none.Success()).AtLeast(0),
		lab.Millis("recovery", none.Recovery(lab.Span{To: time.Second})).AtMost(1000),
	} {
		if f.Target.MetBy(f.Value) {
			t.Errorf("%s = %v meets %v", f.Label, f.Value, f.Target)
		}
	}
}
