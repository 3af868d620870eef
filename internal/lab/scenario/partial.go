package scenario

import (
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewtest"
	"github.com/curfew-go/curfew/internal/lab"
)

func partial() lab.Scenario {
	return lab.Scenario{
		Name:    "partial",
		Summary: "A breaker must not make a partial failure total",
		System:  "200 POSTs a second go to a service that fails 30% of them, and later 60%.",
		Without: "Nothing can do better: a POST is not safe to repeat, and every one refused might have succeeded.",
		With:    "The breaker opens on an outage, not on a high failure rate, and no POST is sent twice.",
		Needs:   lab.Room,
		Cases:   []lab.Case{{Run: runPartial}},
	}
}

func runPartial(w *lab.World) []lab.Figure {
	var seen sync.Map
	var repeated atomic.Int64
	count := observe(func(r *http.Request) {
		if _, again := seen.LoadOrStore(lab.IDOf(r), true); again {
			repeated.Add(1)
		}
	})

	some := lab.Span{To: 10 * time.Second}
	most := some.Then(10 * time.Second)
	latency, failSome, failMost := curfewtest.Latency(10*ms), failing(w, 0.3), failing(w, 0.6)
	health := curfewtest.Inject(nil, count, latency, failSome)
	orders := w.Serve("orders", curfew.Admission{}, health)
	traffic := steadyTraffic(orders.URL, lab.Span{To: most.To})
	traffic.Method = http.MethodPost
	plan := w.Plan(traffic)

	time.AfterFunc(most.From, func() { health.Set(count, latency, failMost) })
	calls := lab.Offer(w.Client(curfew.Policy{}), plan)
	w.Chart(calls, orders.Load, most)
	return []lab.Figure{
		lab.Percent("30% fail: success", calls.Begun(some).Success()).AtLeast(-1).PlusUnprotected(1),
		lab.Percent("60% fail: success", calls.Begun(most).Success()).AtLeast(-1).PlusUnprotected(1),
		lab.Count("POSTs repeated", int(repeated.Load())).Exactly(0),
	}
}
