package scenario

import (
	"time"

	"github.com/curfew-go/curfew/internal/lab"
)

func impatient() lab.Scenario {
	return lab.Scenario{
		Name:    "impatient",
		Summary: "Impatient callers must not spoil it for the others",
		System:  "Half of the callers allow 5 ms for a 50 ms dependency. All share one client.",
		Without: "The impatient fail, and the others never notice. A breaker that counts every timeout would fail them too.",
		With:    "A timeout is evidence only against callers with no more time than it had.",
		Needs:   lab.Room,
		Cases:   inBothManners("handlers ", runImpatient),
	}
}

func runImpatient(w *lab.World, m lab.Manner) []lab.Figure {
	half := func(patience time.Duration) lab.Traffic {
		return lab.Traffic{
			URL: lab.WorkURL, During: lab.Span{To: 10 * time.Second}, Rate: steady / 2,
			Work: lab.Fixed(work), Deadline: lab.Fixed(patience),
		}
	}
	ledger := lab.Queue{Manner: m, Traffic: []lab.Traffic{half(5 * ms), half(deadline)}}.Run(w)
	patient := ledger.Calls.Where(func(c lab.Call) bool { return c.Deadline == deadline })
	return []lab.Figure{
		lab.Percent("patient: success", patient.Success()).Exactly(100),
		lab.Millis("patient: p99", patient.P99()).AtMost(w.Allow(work)),
	}
}
