package scenario

import (
	"net/http"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewtest"
	"github.com/curfew-go/curfew/internal/lab"
)

func amplification() lab.Scenario {
	retrying := func(name string, atTop, below int) lab.Case {
		return lab.Case{Name: name, Run: func(w *lab.World) []lab.Figure {
			return runAmplification(w, atTop, below)
		}}
	}
	return lab.Scenario{
		Name:    "amplification",
		Summary: "Retries at every layer multiply",
		System:  "1,000 requests pass through three layers. The bottom always fails.",
		Without: "Each layer repeats the repeats of the layer above: 4 × 4 × 4 calls for one request, just when the bottom can least take them.",
		With:    "Only the hop next to the failure retries, within a budget, and its breaker soon opens.",
		Needs:   lab.Room,
		Cases: []lab.Case{
			retrying("instead of 3 retries a layer", 3, 3),
			retrying("instead of 2 retries a layer", 2, 2),
			retrying("instead of 3 at the top only", 3, 0),
		},
	}
}

func runAmplification(w *lab.World, atTop, below int) []lab.Figure {
	const requests = 1000
	bottom := serve(w, "bottom", curfewtest.Fail(http.StatusInternalServerError))
	url := layers(w, bottom, lab.Retry(below, nil))

	// A span twice as long as the rate needs surely holds enough arrivals.
	plan := w.Plan(lab.Traffic{URL: url, Rate: steady, During: lab.Span{To: 2 * requests / steady * time.Second}})
	calls := lab.Offer(w.Client(curfew.Policy{}, lab.Retry(atTop, nil)), plan[:requests])
	w.Chart(calls, bottom.Load, lab.Span{})
	return []lab.Figure{lab.Count("calls at the bottom", bottom.Arrived()).AtMost(1050)}
}
