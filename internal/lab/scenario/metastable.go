package scenario

import (
	"time"

	"github.com/curfew-go/curfew/internal/lab"
)

func metastable() lab.Scenario {
	return lab.Scenario{
		Name:    "metastable",
		Summary: "A retry storm outlives the fault that began it",
		System:  "A service at 80% load stalls for 5 s. Its callers are plain clients that wait 1 s, and retry three times at once.",
		Without: "The retries are themselves an overload, which makes every try time out, which keeps the retries coming.",
		With:    "Admission refuses the backlog, so that the first tries after the stall succeed and are not repeated.",
		Needs:   lab.Room,
		Cases:   inBothManners("handlers ", runMetastable),
	}
}

func runMetastable(w *lab.World, m lab.Manner) []lab.Figure {
	stall := lab.Span{From: 2 * time.Second, To: 7 * time.Second}
	afterwards := stall.Then(6 * time.Second)
	calls := lab.Queue{
		Workers: workers,
		Stall:   stall,
		Manner:  m,
		Callers: lab.Callers{Plain: true, Retries: 3, Timeout: deadline},
		Traffic: []lab.Traffic{{URL: lab.WorkURL, During: lab.Span{To: afterwards.To}, Rate: 0.8 * capacity, Work: lab.Fixed(work)}},
	}.Run(w).Calls
	return []lab.Figure{
		lab.Millis("back to 95% success after", calls.Recovery(afterwards)).AtMost(1000),
		lab.Percent("success in the next 6 s", calls.Ended(afterwards).Success()),
	}
}
