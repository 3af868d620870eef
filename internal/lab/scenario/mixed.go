package scenario

import (
	"time"

	"github.com/curfew-go/curfew/internal/lab"
)

func mixed() lab.Scenario {
	return lab.Scenario{
		Name:    "mixed",
		Summary: "Overload, with deadlines from 30 ms to 2 s",
		System:  "20 workers, 50 ms of work, and three times the load that they can carry. Deadlines run from 30 ms to 2 s.",
		Without: "Workers take up requests that have too little time left to finish. Handlers that ignore their context never catch up.",
		With:    "Admission passes over a request whose deadline cannot cover the work. It cannot see the deadline of a caller that only hangs up, so those rows have no target.",
		Needs:   lab.Room,
		Cases:   forAllCallers("", runMixed),
	}
}

func runMixed(w *lab.World, m lab.Manner, callers lab.Callers) []lab.Figure {
	const shortest, longest = 30 * ms, 2 * time.Second
	s := standardSurge(longest)
	load := fullLoad()
	load.Deadline = lab.Between(shortest, longest)
	l := lab.Queue{Workers: workers, Manner: m, Callers: callers, Traffic: s.traffic(load, 3)}.Run(w)

	goodput, waste := lab.Percent("goodput", l.Goodput(s.settled)), lab.Percent("waste", l.Waste(s.settled))
	if !callers.Plain {
		goodput, waste = goodput.AtLeast(95), waste.AtMost(3)
	}
	return []lab.Figure{
		goodput,
		waste,
		lab.Percent("onset goodput", l.Goodput(s.whole)),
		lab.Percent("onset waste", l.Waste(s.whole)),
	}
}
