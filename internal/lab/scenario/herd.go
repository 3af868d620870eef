package scenario

import (
	"context"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/internal/lab"
)

const (
	herdClients  = 2000
	herdCapacity = 200 // requests in one window
	herdWindow   = 100 * ms
)

// A pause is a client's wait before retry n, counted from 0.
type pause func(n int, r *rand.Rand) time.Duration

func herd() lab.Scenario {
	pausing := func(name string, p pause) lab.Case {
		return lab.Case{Name: name, Run: func(w *lab.World) []lab.Figure { return runHerd(w, p) }}
	}
	return lab.Scenario{
		Name:    "herd",
		Summary: "Clients that fail together come back together",
		System:  "2,000 clients fail at once, and retry. The service takes 200 in 100 ms.",
		Without: "Equal pauses bring them all back in the same 100 ms, however the pauses grow. A second of jitter only just spreads them.",
		With:    "Every pause is random, in a window that scales with the time left.",
		Needs:   lab.Room,
		Cases: []lab.Case{
			pausing("instead of 1 s pauses", func(int, *rand.Rand) time.Duration { return time.Second }),
			pausing("instead of 1, 2, 4 s", func(n int, _ *rand.Rand) time.Duration { return time.Second << n }),
			pausing("instead of 1 s jitter", func(_ int, r *rand.Rand) time.Duration {
				return time.Second + time.Duration(r.Int64N(int64(time.Second)))
			}),
		},
	}
}

func runHerd(w *lab.World, p pause) []lab.Figure {
	const retries = 3
	gate := &herdGate{start: time.Now(), failed: make(map[int]bool), retries: make(map[time.Duration]int)}
	service := w.Serve("service", curfew.Admission{}, gate)

	var served atomic.Int64
	var clients sync.WaitGroup
	for id := range herdClients {
		random := rand.New(rand.NewPCG(w.Seed(), 0))
		client := w.Client(curfew.Policy{}, lab.Retry(retries, func(n int) time.Duration { return p(n, random) }))
		clients.Go(func() {
			if lab.Get(context.Background(), client, service.URL+"?id="+strconv.Itoa(id)).OK() {
				served.Add(1)
			}
		})
	}
	clients.Wait()

	peak := gate.peak()
	return []lab.Figure{
		lab.Count("peak of retries", peak).AtMost(150),
		lab.Count("over capacity", max(0, peak-herdCapacity)).Exactly(0),
		lab.Percent("served", lab.Ratio(int(served.Load()), herdClients)).Exactly(100),
	}
}

// A herdGate fails each client's first request, and then whatever exceeds its
// capacity in a window.
type herdGate struct {
	start time.Time

	mu      sync.Mutex
	failed  map[int]bool          // by client
	retries map[time.Duration]int // by window
}

func (g *herdGate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !g.admit(lab.IDOf(r)) {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}

func (g *herdGate) admit(client int) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.failed[client] {
		g.failed[client] = true
		return false
	}
	window := time.Since(g.start).Truncate(herdWindow)
	g.retries[window]++
	return g.retries[window] <= herdCapacity
}

func (g *herdGate) peak() (most int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, n := range g.retries {
		most = max(most, n)
	}
	return most
}
