package scenario

import (
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewtest"
	"github.com/curfew-go/curfew/internal/lab"
)

func saturated() lab.Scenario {
	return lab.Scenario{
		Name:    "saturated",
		Summary: "Hedging where every worker is already busy",
		System:  "20 workers at 100% load, with 50 ms of work on average, that ignore cancellation. The caller hedges. Adaptive admission is off, so that it hides nothing.",
		Without: "There is a long queue. Every copy of a call would lengthen it for good.",
		With:    "Hedging sees that most calls are slow, and pauses.",
		Needs:   lab.Room,
		Cases: []lab.Case{
			{Name: "after light load", Run: func(w *lab.World) []lab.Figure { return runSaturated(w, 4*time.Second) }},
			{Name: "from the start", Run: func(w *lab.World) []lab.Figure { return runSaturated(w, 0) }},
		},
	}
}

func runSaturated(w *lab.World, light time.Duration) []lab.Figure {
	service := w.Serve("service", curfew.Admission{Adaptive: curfew.Adaptive{Off: true}},
		curfewtest.Inject(nil, w.Manner(lab.Ignores), curfewtest.Workers(workers), curfewtest.LatencyFunc(lab.WorkOf)))
	s := newSurge(light, 0, 20*time.Second)
	plan := w.Plan(s.traffic(lab.Traffic{URL: service.URL, Rate: capacity, Work: lab.Between(25*ms, 88*ms)}, 1)...)
	calls := lab.Offer(w.Client(curfew.Policy{Hedge: &curfew.Hedge{}}), plan).Begun(s.whole)
	return []lab.Figure{
		lab.Millis("p99", calls.Took(0.99)).AtMost(0).PlusUnprotected(1.1),
		lab.Percent("extra calls", lab.Ratio(service.Arrived(), len(plan))-1),
	}
}
