package system

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/curfew-go/curfew/internal/lab"
)

const shop = `
lab: {duration: 4s}
services:
  shop:
    rate: 100
    timeout: 1s
    deadline: 2s
    workers: 20
    latency: {median: 10ms}
    calls:
      - {to: stock}
      - {to: reviews, parallel: true, timeout: 500ms, maxConcurrent: 10, fallback: true}
      - {to: payments, times: 2, idempotent: false, retry: {attempts: 3}}
  stock: {workers: 5, latency: {median: 25ms}}
  reviews: {latency: {median: 30ms}}
  payments: {latency: {median: 5ms}}
`

func TestLatenciesAddUpInTurnAndOverlapInParallel(t *testing.T) {
	s := mustBuild(t, strings.Replace(shop, "workers: 5, ", "", 1))
	for _, p := range []lab.Protection{without, with} {
		f := simulate(t, s, NormalDay, p)
		f.want(t, "success", 100, 100)
		f.want(t, "degraded", 0, 0)
		f.want(t, "p99", 10+30+2*5, 10+30+2*5)
		f.want(t, "load", 0.98, 1.02)
		simulate(t, s, "payments 10× slower", p).want(t, "load", 0.9, 1.02)
	}
}

func TestAHungOptionalDependencyTakesTheWorkersUnlessThereIsABulkhead(t *testing.T) {
	s := mustBuild(t, shop)
	simulate(t, s, "reviews hangs", without).want(t, "success", 0, 20)
	f := simulate(t, s, "reviews hangs", with)
	f.want(t, "success", 99, 100)
	f.want(t, "degraded", 99, 100)
	f.want(t, "recovery", 0, 0)
}

func TestAnOverloadedServiceServesItsShareOnlyWithCurfew(t *testing.T) {
	s := mustBuild(t, shop) // stock can serve 200 of the 500 a second that it gets
	simulate(t, s, "stock at 5× load", without).want(t, "success", 0, 25)
	simulate(t, s, "stock at 5× load", with).want(t, "success", 30, 50)
}

func TestWhatIsNotSafeToRepeatIsNotRepeated(t *testing.T) {
	s := mustBuild(t, strings.Replace(shop, "times: 2", "breaker: {off: true}", 1))
	for _, p := range []lab.Protection{without, with} {
		simulate(t, s, "payments fails", p).want(t, "load", 0.97, 1.03)
	}
}

func TestLatencyFollowsTheFile(t *testing.T) {
	s := mustBuild(t, "lab: {duration: 4s}\nservices: {a: {rate: 2000, errorRate: 10%, latency: {median: 20ms, p99: 200ms}}}")
	f := simulate(t, s, NormalDay, with)
	f.want(t, "success", 89, 91)
	f.want(t, "p99", 175, 225)
	if median := f.calls.Took(0.5); median < 19*ms || median > 21*ms {
		t.Errorf("median = %v, want 20ms", median)
	}
	simulate(t, s, "a fails", with).want(t, "recovery", 0, 0) // to its usual 90%
}

// b works on for 300 ms after a has given up, and then calls c, unless it knows better.
func TestOnlyAServiceThatDropsTheDeadlineWorksForNobody(t *testing.T) {
	for settings, wantLoad := range map[string]float64{"": 0, "plain: true, passesDeadline: true,": 0, "plain: true,": 1} {
		s := mustBuild(t, fmt.Sprintf(`
lab: {duration: 2s}
services:
  a: {rate: 200, calls: [{to: b, timeout: 100ms, breaker: {off: true}, retry: {off: true}}]}
  b: {%s latency: {median: 400ms}, calls: [{to: c}]}
  c: {}
`, settings))
		f := simulate(t, s, "c fails", with)
		f.want(t, "load", 0.9*wantLoad, 1.1*wantLoad)
		f.want(t, "time to fail", 95, 101)
	}
}

func TestABacklogOutlastsTheFaultIfHandlersIgnoreTheirContext(t *testing.T) {
	s := mustBuild(t, `
lab: {duration: 4s, ignoreContext: true}
services: {a: {rate: 80, deadline: 500ms, timeout: 500ms, workers: 5, latency: {median: 50ms}}}
`)
	simulate(t, s, "a at 5× load", without).want(t, "recovery", math.Inf(1), math.Inf(1))
	simulate(t, s, "a at 5× load", with).want(t, "recovery", 0, 2000)
}

func TestAHedgeCutsTheTail(t *testing.T) {
	s := mustBuild(t, `
services:
  a: {rate: 100, calls: [{to: b, hedge: {delay: 20ms}}]}
  b: {latency: {median: 5ms, slowShare: 2%, slow: 1s}}
`)
	simulate(t, s, NormalDay, without).want(t, "p99", 1001, 1001)
	simulate(t, s, NormalDay, with).want(t, "p99", 26, 26)
}

func TestAnExperimentCanMeasureOneEntryPoint(t *testing.T) {
	s := mustBuild(t, `
lab:
  duration: 2s
  experiments:
    - {name: all, faults: [{service: admin, kind: hang}]}
    - {name: shop, faults: [{service: admin, kind: hang}], entry: shop}
services: {shop: {rate: 300}, admin: {rate: 100}}
`)
	simulate(t, s, "all", with).want(t, "success", 70, 80)
	simulate(t, s, "shop", with).want(t, "success", 100, 100)
}

func TestTheSeedFixesATrialWithoutCurfew(t *testing.T) {
	s := mustBuild(t, strings.ReplaceAll(shop, "ms}}", "ms, p99: 90ms}}"))
	same := func(a, b float64) bool { return a == b || math.IsNaN(a) && math.IsNaN(b) }
	if a, b := simulate(t, s, NormalDay, without), simulate(t, s, NormalDay, without); !maps.EqualFunc(a.figure, b.figure, same) {
		t.Errorf("one seed gave %v and %v", a.figure, b.figure)
	}
}

// A sleep is not interrupted unless holdsUntil allows for it. If that ever said
// too much, a caller would be kept waiting past one of its timeouts.
func TestNobodyWaitsPastATimeout(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		pick := func(among ...string) string { return rapid.SampledFrom(among).Draw(rt, "") }
		yaml := fmt.Sprintf("lab: {duration: 1s, ignoreContext: %s}\nservices:\n", pick("false", "true"))
		limit := pick("timeout: 70ms", "attemptTimeout: 70ms, retry: {off: true}", "firstByteTimeout: 70ms, retry: {off: true}")
		yaml += fmt.Sprintf("  s0: {rate: 25, calls: [{to: s1, %s}]}\n", limit)
		for i := 1; i < 4; i++ {
			yaml += fmt.Sprintf("  s%d: {%s latency: {median: 15ms, p99: 200ms}, calls: [{to: s%d, %s %s}]}\n", i,
				pick("", "plain: true,", "plain: true, passesDeadline: true,", "workers: 1,", "timeout: 30ms,"), i+1,
				pick("", "timeout: 20ms,", "attemptTimeout: 10ms, retry: {attempts: 2},", "hedge: {delay: 5ms, tied: true},"),
				pick("", "fanOut: 2", "times: 2", "fallback: true"))
		}
		s := mustBuild(t, yaml+"  s4: {}")
		f := simulate(t, s, pick(NormalDay, "s3 hangs", "s2 10× slower"), rapid.SampledFrom([]lab.Protection{without, with}).Draw(rt, ""))
		if longest := f.calls.Took(1); longest > 71*ms || f.inFlight.Load() != 0 {
			rt.Fatalf("a request took %v, and %d calls are left, in\n%s", longest, f.inFlight.Load(), yaml)
		}
	})
}

func TestATrialThatRunsAwayIsStoppedAndMeetsNothing(t *testing.T) {
	for want, yaml := range map[string]string{
		"made more than 5,000 calls": `
  a: {rate: 20, plain: true, calls: [{to: b, retry: {attempts: 1000000000}}]}
  b: {}`,
		"had more than 500 calls and handlers waiting": `
  a: {rate: 20, plain: true, calls: [{to: c, attemptTimeout: 1ms, retry: {attempts: 1000}}]}
  c: {plain: true, latency: {median: 1s}, calls: [{to: b}]}
  b: {}`,
	} {
		s := mustBuild(t, "lab: {duration: 1s, experiments: [{name: x, faults: [{service: b, kind: fail}], expect: {success: 0}}]}\nservices:"+yaml)
		s.Stop = Stop{Calls: 5000, InFlight: 500}
		f := simulate(t, s, "x", with)
		if f.cut == nil || !strings.Contains(f.cut.Error(), want) {
			t.Errorf("stopped by %v, want %q", f.cut, want)
		}
		if success := f.figures()[successFigure]; success.Target.MetBy(success.Value) {
			t.Errorf("success = %v meets its expectation", success.Value)
		}
	}
}

func TestChildrenRunTheSystemAndTheSweepIsRanked(t *testing.T) {
	s, err := build(strings.Replace(shop, "duration: 4s", `duration: 2s, experiments: [
  {faults: [{service: reviews, kind: fail}], expect: {success: 99%, degraded: 1%, p99: 1s, load: 2, recovery: 1s}}]`, 1), "reviews", "payments")
	if err != nil {
		t.Fatal(err)
	}
	scenario, err := s.Scenario()
	if err != nil {
		t.Fatal(err)
	}
	report, err := lab.Run(t.Context(), scenario, lab.Options{Protection: with, Seed: 1})
	if err != nil {
		t.Fatal(err)
	}
	written, swept := s.Results(report)

	var missed, order []string
	for _, row := range written[0].Rows {
		if !row.Met() {
			missed = append(missed, row.Label)
		}
	}
	if !slices.Equal(missed, []string{"degraded"}) || report.Met() {
		t.Errorf("missed %q, want only degraded", missed)
	}
	for _, r := range swept {
		order = append(order, r.Name)
	}
	place := func(name string) int { return slices.Index(order, name) }
	if len(order) != 9 || max(place("payments hangs"), place("payments fails")) != 1 ||
		place("reviews hangs") > place("reviews fails") || place("reviews fails") > place(NormalDay) {
		t.Errorf("ranked %q", order)
	}
	if line := swept[0].With; line.Fault != (lab.Span{From: time.Second, To: 3 * time.Second}) || len(line.Goodput) < 10 {
		t.Errorf("timeline = %+v", line)
	}
}
