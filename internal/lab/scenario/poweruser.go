package scenario

import (
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewtest"
	"github.com/curfew-go/curfew/internal/lab"
)

func powerUser() lab.Scenario {
	return lab.Scenario{
		Name:    "power-user",
		Summary: "A timeout from percentiles fails the heaviest users",
		System:  "Requests take about 20 ms, but 1% take 50 times as long. Callers will wait 2 s.",
		Without: "A timeout of twice the p95 looks generous, and fails every one of those requests.",
		With:    "A timeout is how long the caller will wait. Measured latency never shortens it.",
		Cases:   []lab.Case{{Run: runPowerUser}},
	}
}

func runPowerUser(w *lab.World) []lab.Figure {
	service := serve(w, "search", curfewtest.LatencyFunc(lab.WorkOf))
	plan := w.Plan(lab.Traffic{
		URL: service.URL, During: lab.Span{To: 2 * time.Second}, Rate: 400,
		Work: lab.Between(16*ms, 24*ms), Deadline: lab.Fixed(2 * time.Second),
	})
	isHeavy := func(id int) bool { return id%100 == 99 }
	var latencies []time.Duration
	for i := range plan {
		if isHeavy(i) {
			plan[i].Work *= 50
		}
		latencies = append(latencies, plan[i].Work)
	}

	calls := lab.Offer(w.Client(curfew.Policy{}, lab.Timeout(2*lab.Quantile(latencies, 0.95))), plan)
	heavy := calls.Where(func(c lab.Call) bool { return isHeavy(c.ID) })
	return []lab.Figure{
		lab.Percent("success of all requests", calls.Success()).Exactly(100),
		lab.Percent("success of the heavy ones", heavy.Success()).Exactly(100),
	}
}
