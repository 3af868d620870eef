package scenario

import (
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewtest"
	"github.com/curfew-go/curfew/internal/lab"
)

func replicas() lab.Scenario {
	return lab.Scenario{
		Name:    "replicas",
		Summary: "One slow replica and one dead one, among five",
		System:  "200 POSTs a second go to five replicas. Three take 20 ms, one takes 500 ms, and one refuses connections.",
		Without: "Taking them in turn, a fifth of the calls fail and another fifth are slow.",
		With:    "A call that cannot connect moves on at once. The dead replica is left out, and the slow one is passed over.",
		Needs:   lab.Room,
		Cases:   []lab.Case{{Run: runReplicas}},
	}
}

func runReplicas(w *lab.World) []lab.Figure {
	const quick = 20 * ms
	for _, name := range []string{"a", "b", "c"} {
		serve(w, name, curfewtest.Latency(quick))
	}
	slow := serve(w, "slow", curfewtest.Latency(500*ms))
	traffic := steadyTraffic(lab.ReplicatedURL, lab.Span{To: 20 * time.Second})
	traffic.Method = "POST"
	calls := lab.Offer(w.Balance(w.Client(curfew.Policy{}), "a", "b", "c", "slow", "dead"), w.Plan(traffic))
	return []lab.Figure{
		lab.Percent("success", calls.Success()).AtLeast(99.9),
		lab.Millis("p99", calls.P99()).AtMost(w.Allow(2 * quick)),
		lab.Percent("calls to the slow one", lab.Ratio(slow.Arrived(), len(calls))),
	}
}
