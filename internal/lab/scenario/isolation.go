package scenario

import (
	"slices"

	"github.com/curfew-go/curfew/internal/lab"
)

func isolation() lab.Scenario {
	return lab.Scenario{
		Name:    "isolation",
		Summary: "One route's trouble must stay on that route",
		System:  "Two routes share one Handler and nothing else. One waits on a dependency that hangs, or gets five times its capacity.",
		Without: "The other route is fine, and the overloaded one collapses. One limit for both would starve the first, or overlook the second.",
		With:    "Admission keeps a limit for each route.",
		Needs:   lab.Room,
		Cases: slices.Concat(
			inBothManners("one route hangs; handlers ", runHungRoute),
			inBothManners("one route is overloaded; handlers ", runOverloadedRoute),
		),
	}
}

func runHungRoute(w *lab.World, m lab.Manner) []lab.Figure {
	s := standardSurge(deadline)
	hang := lab.Span{From: s.whole.From, To: s.whole.To + deadline} // outlasts the last caller
	_, other := runBesideOtherRoute(w, s, lab.Queue{Manner: m, Stall: hang, Traffic: s.traffic(fullLoad(), 0.5)})
	return []lab.Figure{other}
}

func runOverloadedRoute(w *lab.World, m lab.Manner) []lab.Figure {
	s := standardSurge(deadline)
	l, other := runBesideOtherRoute(w, s, lab.Queue{Workers: workers, Manner: m, Traffic: s.traffic(fullLoad(), 5)})
	return []lab.Figure{
		other,
		lab.Percent("its own goodput", l.Goodput(s.settled)).AtLeast(95),
		lab.Percent("its own goodput from the onset", l.Goodput(s.whole)),
	}
}

// runBesideOtherRoute adds steady traffic on a quick route, and returns its success.
func runBesideOtherRoute(w *lab.World, s surge, q lab.Queue) (lab.Ledger, lab.Figure) {
	other := steadyTraffic(lab.SideURL, lab.Span{To: s.whole.To})
	other.Work = lab.Fixed(5 * ms)
	q.Traffic = append(q.Traffic, other)
	l := q.Run(w)
	return l, lab.Percent("success of the other route", l.Calls.To(lab.SideURL).Success()).AtLeast(99.9)
}
