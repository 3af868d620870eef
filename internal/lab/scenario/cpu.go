package scenario

import (
	"time"

	"github.com/curfew-go/curfew/internal/lab"
)

func cpu() lab.Scenario {
	return lab.Scenario{
		Name:    "cpu",
		Summary: "Overload, where the queue is the Go scheduler's",
		System:  "A handler burns 5 ms of CPU on one core. Another process sends three times the load that it can carry, with 500 ms deadlines.",
		Without: "Requests wait for the core, where no handler can see them, until their callers have left.",
		With:    "Admission measures that wait too, and refuses early enough to leave the core to the rest.",
		Needs:   lab.Processor,
		Cases:   inBothManners("handlers ", runCPU),
	}
}

func runCPU(w *lab.World, m lab.Manner) []lab.Figure {
	const burn, patience = 5 * ms, 500 * ms
	s := newSurge(500*ms, patience, 1500*ms) // short, as these are real seconds
	load := lab.Traffic{URL: lab.WorkURL, Rate: lab.Ratio(time.Second, burn), Work: lab.Fixed(burn), Deadline: lab.Fixed(patience)}
	l := lab.Queue{Burn: true, Manner: m, Traffic: s.traffic(load, 3)}.Run(w)
	return []lab.Figure{
		lab.Percent("goodput", l.Goodput(s.settled)).AtLeast(80),
		lab.Percent("goodput from the onset", l.Goodput(s.whole)),
	}
}
