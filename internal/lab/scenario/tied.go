package scenario

import (
	"net/http"
	"sync/atomic"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewtest"
	"github.com/curfew-go/curfew/internal/lab"
)

func tied() lab.Scenario {
	return lab.Scenario{
		Name:    "tied",
		Summary: "One call waits in two queues, and runs once",
		System:  "Two replicas, 0.4 ms away, have 2 workers each and a queue (MaxConcurrent, MaxWait). Work takes 10 to 200 ms. Callers that we cannot see bring them to 60% load, and ours add 20%.",
		Without: "Each call is sent to both replicas, and both do the work, which lengthens the queues.",
		With:    "A call that is found waiting is sent to the other replica too. When one starts, the other is withdrawn.",
		Needs:   lab.Room,
		Cases:   []lab.Case{{Run: runTied}},
	}
}

func runTied(w *lab.World) []lab.Figure {
	seed := w.Seed()
	p99, twice := callTwoReplicas(w, "tied", seed, curfew.Hedge{Tied: true})
	ratio := lab.Times("p99 / that of hedging alone", 1)
	if w.Protected() {
		hedged, _ := callTwoReplicas(w, "hedged", seed, curfew.Hedge{})
		ratio.Value = lab.Ratio(p99, hedged)
	}
	return []lab.Figure{lab.Percent("calls that run twice", twice).AtMost(5), lab.Millis("p99", p99), ratio.AtMost(0.99)}
}

func callTwoReplicas(w *lab.World, name string, seed uint64, h curfew.Hedge) (p99 time.Duration, twice float64) {
	const workers, meanWork = 2, 63 * ms
	names := []string{name + "-a", name + "-b"}
	oneReplica := float64(workers*time.Second) / float64(meanWork)
	stream := func(url string, load float64) lab.Traffic {
		return lab.Traffic{URL: url, During: lab.Span{To: 2 * time.Minute}, Rate: load * oneReplica, Work: lab.Between(10*ms, 200*ms)}
	}
	w.Reseed(seed) // the same traffic for each kind of caller
	ours := w.Plan(stream(lab.ReplicatedURL+"ours", 2*0.2))
	theirs := w.Plan(stream("http://"+names[0]+"/", 0.6), stream("http://"+names[1]+"/", 0.6))

	var runs atomic.Int64
	count := observe(func(r *http.Request) {
		if r.URL.Path == "/ours" {
			runs.Add(1)
		}
	})
	for _, name := range names {
		w.Serve(name, curfew.Admission{MaxConcurrent: workers, MaxWait: 10 * time.Second},
			curfewtest.Inject(nil, w.Manner(lab.Ignores), curfewtest.Workers(workers), count, curfewtest.LatencyFunc(lab.WorkOf)))
	}
	others := &http.Client{Transport: w.Pool()}
	background := after(0, func() lab.Calls { return lab.Offer(others, theirs) })
	client := w.ClientOn(w.DistantPool(400*time.Microsecond), curfew.Policy{Hedge: &h}, lab.AskAll(names...))
	calls := lab.Offer(w.Balance(client, names...), ours)
	background()
	w.Settle()
	return calls.Took(0.99), lab.Ratio(int(runs.Load()), len(ours)) - 1
}
