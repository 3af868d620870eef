package main

import (
	"fmt"
	"net/http/httptest"
	"time"

	"github.com/curfew-go/curfew/curfewtest"
	"github.com/curfew-go/curfew/internal/proxy/crowd"
)

// The backend, of which no proxy is told, unless it is tuned by hand.
const (
	workers  = 20
	work     = 50 * time.Millisecond
	capacity = float64(workers * time.Second / work)

	// handCap keeps every worker busy, and the queue short.
	handCap = workers * 3 / 2
)

// goodput overloads a backend that ignores hang-ups, as most in Python or Java do.
// Its callers send no deadline, and hang up after a second.
func (b *bench) goodput() error {
	fmt.Printf("%-26s %12s %12s %10s\n", "3× capacity", "goodput", "at onset", "p99")
	var results []crowd.Result
	for _, c := range []contender{
		curfew,
		nginx("nginx", ""),
		haproxy("HAProxy", "", ""),
		nginx(fmt.Sprint("nginx, max_conns=", handCap), fmt.Sprint("max_conns=", handCap)),
		haproxy(fmt.Sprint("HAProxy, maxconn ", handCap), fmt.Sprint("maxconn ", handCap), "timeout queue 100ms"),
	} {
		r, err := b.overload(c)
		if err != nil {
			return err
		}
		fmt.Printf("%-26s %11.0f%% %11.0f%% %10v\n", c.name, 100*r.Steady, 100*r.Onset, r.P99.Round(time.Millisecond))
		results = append(results, r)
	}
	// With the onset, so that the peers' figure is not zero.
	overall := func(r crowd.Result) float64 { return (2*r.Onset + steady.Seconds()*r.Steady) / (2 + steady.Seconds()) }
	ratio := overall(results[0]) / max(overall(results[1]), overall(results[2]))
	b.target(ratio >= 2, "twice the goodput of nginx and HAProxy with no cap, onset included: %.1f×", ratio)
	return nil
}

const steady = 5 * time.Second

func (b *bench) overload(c contender) (crowd.Result, error) {
	backend := httptest.NewServer(curfewtest.Inject(nil, curfewtest.IgnoreContext(), curfewtest.Workers(workers), curfewtest.Latency(work)))
	defer backend.Config.Close() // its own Close would wait for the queue
	p, err := b.start(c, proxyCore, backend.Listener.Addr().String())
	if err != nil {
		return crowd.Result{}, err
	}
	defer p.stop()
	return crowd.Crowd{Capacity: capacity, Rate: 3 * capacity, Deadline: time.Second, Steady: steady}.Visit(p.url()), nil
}
