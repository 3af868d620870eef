package scenario

import (
	"net/netip"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/internal/lab"
)

func priority() lab.Scenario {
	return lab.Scenario{
		Name:    "priority",
		Summary: "Under overload, what matters most goes first",
		System:  "20 workers get three times the load that they can carry. A fifth of it is critical, from a trusted caller.",
		Without: "Critical requests wait in the same queue as the rest, and fail with them.",
		With:    "The priority travels with the request, and admission refuses the lowest first.",
		Needs:   lab.Room,
		Cases:   inBothManners("handlers ", runPriority),
	}
}

func runPriority(w *lab.World, m lab.Manner) []lab.Figure {
	s := standardSurge(deadline)
	critical, normal := fullLoad(), fullLoad()
	critical.Rate, critical.Priority = capacity/5, curfew.PriorityCritical
	normal.Rate -= critical.Rate
	l := lab.Queue{
		Workers:   workers,
		Manner:    m,
		Admission: curfew.Admission{Trusted: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}},
		Traffic:   append(s.traffic(critical, 3), s.traffic(normal, 3)...),
	}.Run(w)

	calls := l.Calls.Where(func(c lab.Call) bool { return c.Priority == curfew.PriorityCritical })
	return []lab.Figure{
		lab.Percent("critical: success", calls.Ended(s.settled).Success()).AtLeast(99),
		lab.Percent("critical: success from the onset", calls.Ended(s.whole).Success()),
		lab.Percent("goodput", l.Goodput(s.settled)),
	}
}
