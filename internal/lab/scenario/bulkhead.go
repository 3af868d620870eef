package scenario

import (
	"net/http"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewtest"
	"github.com/curfew-go/curfew/internal/lab"
)

func bulkhead() lab.Scenario {
	waiting := func(name string, timeout time.Duration) lab.Case {
		return lab.Case{Name: name, Run: func(w *lab.World) []lab.Figure { return runBulkhead(w, timeout) }}
	}
	return lab.Scenario{
		Name:    "bulkhead",
		Summary: "One hung dependency takes every worker",
		System:  "50 workers serve two routes. Reviews hangs; checkout's own dependency answers in 20 ms.",
		Without: "Calls to reviews soon hold all the workers, so checkout fails too. A longer timeout holds them longer.",
		With:    "MaxConcurrent 20 caps the workers that one dependency can hold.",
		Cases: []lab.Case{
			waiting("with a 1 s timeout", time.Second),
			waiting("with a 2 s timeout", 2*time.Second),
		},
	}
}

func runBulkhead(w *lab.World, timeout time.Duration) []lab.Figure {
	const latency = 20 * ms
	client := w.Client(curfew.Policy{Timeout: timeout, MaxConcurrent: 20}, lab.Timeout(timeout))
	pool := curfewtest.Workers(50)
	mux := http.NewServeMux()
	mux.Handle("/reviews", pool(lab.Relay(client, serve(w, "reviews", curfewtest.Hang()).URL)))
	mux.Handle("/checkout", pool(lab.Relay(client, serve(w, "payments", curfewtest.Latency(latency)).URL)))
	shop := w.Serve("shop", curfew.Admission{}, mux)

	during := lab.Span{To: 2500 * ms}
	checkout := shop.URL + "checkout"
	calls := lab.Offer(w.Client(curfew.Policy{}), w.Plan(
		lab.Traffic{URL: shop.URL + "reviews", During: during, Rate: steady, Deadline: lab.Fixed(timeout + 200*ms)},
		lab.Traffic{URL: checkout, During: during, Rate: 100, Deadline: lab.Fixed(deadline)},
	)).To(checkout)
	w.Chart(calls, shop.Load, lab.Span{})
	return []lab.Figure{
		lab.Percent("checkout success", calls.Success()).AtLeast(99.9),
		lab.Millis("p99 of its answers", calls.P99()).AtMost(w.Allow(latency)),
	}
}
