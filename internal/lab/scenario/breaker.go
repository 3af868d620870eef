package scenario

import (
	"context"
	"net/http"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewtest"
	"github.com/curfew-go/curfew/internal/lab"
)

func breaker() lab.Scenario {
	return lab.Scenario{
		Name:    "breaker",
		Summary: "Every call to a hung service waits out its timeout",
		System:  "20 calls in turn go to a hung service, with a 200 ms timeout. Then it recovers.",
		Without: "Each call learns for itself, in 200 ms, what the one before it already knew.",
		With:    "Three timeouts open the breaker, and the other calls fail at once. A probe closes it again.",
		Cases:   []lab.Case{{Run: runBreaker}},
	}
}

func runBreaker(w *lab.World) []lab.Figure {
	const (
		calls   = 20
		timeout = 200 * ms
	)
	health := curfewtest.Inject(nil, curfewtest.Hang())
	service := w.Serve("stock", curfew.Admission{}, health)
	client := w.Client(curfew.Policy{Timeout: timeout}, lab.Timeout(timeout))

	start := time.Now()
	for range calls {
		if reply := lab.Get(context.Background(), client, service.URL); reply.Err != nil {
			w.Quote(reply.Err.Error())
		}
	}
	took, refused := time.Since(start), calls-service.Arrived()

	health.Set()
	recovery := firstSuccess(client, service.URL)
	closed := true
	for range calls {
		closed = closed && lab.Get(context.Background(), client, service.URL).OK()
	}
	return []lab.Figure{
		lab.Millis("the 20 calls took", took).AtMost(w.Allow(3 * timeout)),
		lab.Count("refused at once", refused).Exactly(17),
		lab.Millis("first success after recovery", recovery),
		lab.Expect("the next 20 calls succeed", closed),
	}
}

// firstSuccess keeps calling url, and returns how long it took to get an answer.
func firstSuccess(client *http.Client, url string) time.Duration {
	const patience, interval = 3 * time.Second, 20 * ms
	for start := time.Now(); time.Since(start) < patience; time.Sleep(interval) {
		if lab.Get(context.Background(), client, url).OK() {
			return time.Since(start)
		}
	}
	return lab.Never
}
