package scenario

import (
	"time"

	"github.com/curfew-go/curfew/internal/lab"
)

func healthy() lab.Scenario {
	first := lab.Span{To: 3 * time.Second}
	second := first.Then(3 * time.Second)
	both := lab.Span{To: second.To}
	stream := func(during lab.Span, rate float64, work time.Duration) lab.Traffic {
		return lab.Traffic{URL: lab.WorkURL, During: during, Rate: rate, Work: lab.Fixed(work), Deadline: lab.Fixed(2 * time.Second)}
	}
	burst := stream(first, 0, work)
	burst.Burst = 1000

	return lab.Scenario{
		Name:    "healthy",
		Summary: "Traffic that only looks like overload must pass",
		System:  "A service with no bottleneck gets sudden and uneven traffic.",
		Without: "Nothing goes wrong, unless a limiter takes a burst or a slow request for overload.",
		With:    "Admission sets no limit until it sees a queue that keeps growing.",
		Needs:   lab.Room,
		Cases: []lab.Case{
			healthyCase("a cold burst of 1,000", burst),
			healthyCase("10 ms and 800 ms requests mixed", stream(both, steady, 10*ms), stream(both, steady, 800*ms)),
			healthyCase("latency steps from 10 to 300 ms", stream(first, 500, 10*ms), stream(second, 500, 300*ms)),
			healthyCase("traffic steps up tenfold", stream(first, steady, work), stream(second, 10*steady, work)),
		},
	}
}

func healthyCase(name string, traffic ...lab.Traffic) lab.Case {
	return lab.Case{Name: name, Run: func(w *lab.World) []lab.Figure {
		calls := lab.Queue{Traffic: traffic}.Run(w).Calls
		return []lab.Figure{
			lab.Percent("refused", lab.Ratio(len(calls)-len(calls.Answered()), len(calls))).AtMost(0.1),
			lab.Millis("p99", calls.P99()).AtMost(w.Allow(0)).PlusUnprotected(1.1),
		}
	}}
}
