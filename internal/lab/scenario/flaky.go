package scenario

import (
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewtest"
	"github.com/curfew-go/curfew/internal/lab"
)

func flaky() lab.Scenario {
	return lab.Scenario{
		Name:    "flaky",
		Summary: "Retries hide a few failures, and must not feed many",
		System:  "200 requests a second pass through three layers. The bottom fails 5% of calls, and later 30%.",
		Without: "With no retries, every failure at the bottom reaches a user.",
		With:    "Retries hide the few failures. When there are many, the budget holds them to a tenth of the successes.",
		Needs:   lab.Room,
		Cases:   []lab.Case{{Run: runFlaky}},
	}
}

func runFlaky(w *lab.World) []lab.Figure {
	few := lab.Span{To: 20 * time.Second} // long enough to tell 99.9% from luck
	many := few.Then(10 * time.Second)
	latency, failFew, failMany := curfewtest.Latency(10*ms), failing(w, 0.05), failing(w, 0.3)
	health := curfewtest.Inject(nil, latency, failFew)
	bottom := w.Serve("bottom", curfew.Admission{}, health)
	plan := w.Plan(steadyTraffic(layers(w, bottom), lab.Span{To: many.To}))

	arrivedEarlier := after(many.From, func() int {
		health.Set(latency, failMany)
		return bottom.Arrived()
	})
	calls := lab.Offer(w.Client(curfew.Policy{}), plan)
	w.Chart(calls, bottom.Load, many)
	late := calls.Begun(many)
	return []lab.Figure{
		lab.Percent("5% fail: success", calls.Ended(few).Success()).AtLeast(99.9),
		lab.Percent("30% fail: success", late.Success()).AtLeast(0).PlusUnprotected(1),
		lab.Times("30% fail: load on the bottom", lab.Ratio(bottom.Arrived()-arrivedEarlier(), len(late))).AtMost(1.12),
	}
}
