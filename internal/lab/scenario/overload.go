package scenario

import (
	"fmt"

	"github.com/curfew-go/curfew/internal/lab"
)

func overload() lab.Scenario {
	var cases []lab.Case
	for _, multiple := range []float64{2, 5, 10} {
		cases = append(cases, forAllCallers(fmt.Sprintf("%v×, ", multiple), func(w *lab.World, m lab.Manner, c lab.Callers) []lab.Figure {
			return runOverload(w, m, c, multiple)
		})...)
	}
	return lab.Scenario{
		Name:    "overload",
		Summary: "A service at up to ten times its capacity",
		System:  "20 workers, 50 ms of work, and 2, 5 or 10 times the load that they can carry. Callers wait 1 s, and either send that deadline or just hang up. Handlers heed their context or ignore it.",
		Without: "The queue grows until every request waits out its deadline in it. The workers are always busy, and almost no answer is received.",
		With:    "Admission finds the capacity without being told, serves what can finish in time, and refuses the rest quickly.",
		Needs:   lab.Room,
		Cases:   cases,
	}
}

func runOverload(w *lab.World, m lab.Manner, callers lab.Callers, multiple float64) []lab.Figure {
	s := standardSurge(deadline)
	l := lab.Queue{Workers: workers, Manner: m, Callers: callers, Traffic: s.traffic(fullLoad(), multiple)}.Run(w)
	return []lab.Figure{
		lab.Percent("goodput", l.Goodput(s.settled)).AtLeast(95),
		lab.Percent("waste", l.Waste(s.settled)).AtMost(2),
		lab.Times("p99 / light", s.slowdown(l.Calls, s.settled)).AtMost(4),
		lab.Percent("onset goodput", l.Goodput(s.whole)),
		lab.Percent("onset waste", l.Waste(s.whole)),
		lab.Times("onset p99", s.slowdown(l.Calls, s.whole)),
	}
}
