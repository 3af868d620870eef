package scenario

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/internal/lab"
)

func fanout() lab.Scenario {
	return lab.Scenario{
		Name:    "fanout",
		Summary: "A page waits for the slowest of 100 healthy backends",
		System:  "A page waits for 100 backends. Each takes about 5 ms, but 1 call in 100 takes 1 s. The first 300 pages are not counted. In virtual time the calls skip HTTP's encoding.",
		Without: "Nearly every backend is quick, and yet 63% of pages take a second: 1 − 0.99¹⁰⁰.",
		With:    "A call that is slower than nearly all others is sent again, and the first answer wins.",
		Needs:   lab.Room,
		Cases: []lab.Case{
			{Name: "a learned delay", Baseline: "no hedges", Run: func(w *lab.World) []lab.Figure { return runFanout(w, 0) }},
			{Name: "a delay of 10 ms", Baseline: "no hedges", Run: func(w *lab.World) []lab.Figure { return runFanout(w, 10*ms) }},
		},
	}
}

func runFanout(w *lab.World, delay time.Duration) []lab.Figure {
	const backends, pagesPerSecond, slow = 100, 10, time.Second
	learning := lab.Span{To: 300 / pagesPerSecond * time.Second}
	measured := learning.Then(1200 / pagesPerSecond * time.Second)

	latency := func(r *rand.Rand) time.Duration {
		if r.IntN(100) == 0 {
			return slow
		}
		return time.Duration(float64(5*ms) * math.Exp(r.NormFloat64()/5))
	}
	services := make([]*lab.Service, backends)
	for i := range services {
		services[i] = serve(w, fmt.Sprint("backend-", i), w.Latency(latency))
	}
	client := w.ShortcutTo(services, curfew.Policy{Hedge: &curfew.Hedge{Delay: delay}})

	plan := w.Plan(lab.Traffic{During: lab.Span{To: measured.To}, Rate: pagesPerSecond})
	pages := lab.Send(w.Context(), time.Now(), plan, func(ctx context.Context, page lab.Request) bool {
		query := fmt.Sprint("?id=", page.ID)
		var parts sync.WaitGroup
		var failed atomic.Bool
		for _, s := range services {
			parts.Go(func() {
				if !lab.Get(ctx, client, s.URL+query).OK() {
					failed.Store(true)
				}
			})
		}
		parts.Wait()
		return !failed.Load()
	}).Begun(measured)

	calls := 0
	for _, s := range services {
		calls += s.Arrived()
	}
	slowPages := pages.Where(func(c lab.Call) bool { return !c.OK || c.Took >= slow })
	return []lab.Figure{
		lab.Percent("pages that take a second", lab.Ratio(len(slowPages), len(pages))).AtMost(0.1),
		lab.Millis("page p99", pages.Took(0.99)).AtMost(60),
		lab.Millis("page p99.9", pages.Took(0.999)),
		lab.Percent("extra calls", lab.Ratio(calls, backends*len(plan))-1).AtMost(5),
	}
}
