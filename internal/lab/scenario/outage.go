package scenario

import (
	"net/http"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewtest"
	"github.com/curfew-go/curfew/internal/lab"
)

func outage() lab.Scenario {
	const comeback = 500 * ms
	failFast := lab.Case{Name: "it fails fast", Run: func(w *lab.World) []lab.Figure {
		return runOutage(w, comeback, curfewtest.Fail(http.StatusInternalServerError))
	}}
	hang := inBothManners("it hangs; handlers ", func(w *lab.World, m lab.Manner) []lab.Figure {
		return runOutage(w, comeback+deadline, w.Manner(m), curfewtest.Hang())
	})
	return lab.Scenario{
		Name:    "outage",
		Summary: "Leave a dead service alone, and notice when it is back",
		System:  "A dependency that gets 200 calls a second, with 1 s deadlines, is down for 10 s.",
		Without: "It takes the full load all the while, which is no help to a service that is trying to start.",
		With:    "The breaker holds back most calls, and probes often enough to close soon after it heals.",
		Needs:   lab.Room,
		Cases:   append([]lab.Case{failFast}, hang...),
	}
}

func runOutage(w *lab.World, comeback time.Duration, faults ...curfewtest.Fault) []lab.Figure {
	down := lab.Span{From: 2 * time.Second, To: 12 * time.Second}
	healed := down.Then(4 * time.Second)
	latency := curfewtest.Latency(10 * ms)
	health := curfewtest.Inject(nil, latency)
	service := w.Serve("stock", curfew.Admission{}, health)
	plan := w.Plan(steadyTraffic(service.URL, lab.Span{To: healed.To}))

	switchAt := func(t time.Duration, faults ...curfewtest.Fault) (arrived func() int) {
		return after(t, func() int {
			health.Set(faults...)
			return service.Arrived()
		})
	}
	byStart, byEnd := switchAt(down.From, faults...), switchAt(down.To, latency)
	calls := lab.Offer(w.Client(curfew.Policy{}), plan)
	w.Chart(calls, service.Load, down)
	return []lab.Figure{
		lab.Percent("calls that reach it meanwhile", lab.Ratio(byEnd()-byStart(), len(calls.Begun(down)))).AtMost(15),
		lab.Millis("back to 95% success after", calls.Recovery(healed)).AtMost(lab.Ms(comeback)),
	}
}
