package scenario

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewtest"
	"github.com/curfew-go/curfew/internal/lab"
)

const (
	chainWork     = 400 * ms
	chainPatience = 500 * ms
)

func chain() lab.Scenario {
	return lab.Scenario{
		Name:    "chain",
		Summary: "Work goes on down a chain after the caller has left",
		System:  "Three services in a row work 400 ms each. The answer is wanted in 500 ms.",
		Without: "No service knows how much time is left, so all three work for an answer that comes too late. A timeout at each hop does not help: none is broken.",
		With:    "The deadline travels with the request's context. With MinTime 400 ms, the second service sees that it cannot finish, and refuses before it starts.",
		Cases: []lab.Case{
			{Name: "instead of services that ignore the hang-up", Run: func(w *lab.World) []lab.Figure {
				return runChain(w, lab.DropContext, lab.Timeout(chainPatience))
			}},
			{Name: "instead of 1 s timeouts and a patient client", Run: func(w *lab.World) []lab.Figure {
				return runChain(w, lab.Timeout(time.Second))
			}},
		},
	}
}

func runChain(w *lab.World, hop lab.Habit, caller ...lab.Habit) []lab.Figure {
	var worked atomic.Int64
	var services []*lab.Service
	var rest http.Handler // of the chain, which is built from its end
	for _, name := range []string{"third", "second", "first"} {
		s := w.Serve(name, curfew.Admission{MinTime: chainWork}, curfewtest.Inject(rest, observe(func(*http.Request) {
			worked.Add(1)
			time.Sleep(chainWork)
		})))
		services = append(services, s)
		rest = lab.Relay(w.Client(curfew.Policy{}, hop), s.URL)
	}

	client := w.Client(curfew.Policy{Timeout: chainPatience}, caller...)
	reply := lab.Get(context.Background(), client, services[len(services)-1].URL)
	w.Settle()
	w.Quote(fmt.Sprintf("%d %s", reply.Status, strings.TrimSpace(reply.Body)))

	var called int
	for _, s := range services {
		called += min(s.Arrived(), 1)
	}
	return []lab.Figure{
		lab.Count("services that worked", int(worked.Load())).Exactly(1),
		lab.Count("services that refused", called-int(worked.Load())).Exactly(1),
		lab.Count("services never called", len(services)-called).Exactly(1),
		lab.Millis("the client waited", reply.Took).AtMost(w.Allow(chainWork)),
		lab.Expect("it got a clear refusal", reply.Err == nil && reply.Status == http.StatusGatewayTimeout),
	}
}
