package main

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
)

// clean is the evidence of a soak with one payment and one refusal.
func clean() *evidence {
	paid := &visit{id: 0, method: http.MethodPost, patience: time.Second, outcome: served, head: 60 * time.Millisecond, last: 60 * time.Millisecond}
	refused := &visit{id: 1, method: http.MethodGet, patience: time.Second, outcome: overloaded}
	paid.sent.Store(1)
	refused.sent.Store(1)
	start := holding{goroutines: 10, descriptors: 12, heap: 9, resident: 30}
	return &evidence{
		visits:   []*visit{paid, refused},
		runs:     []run{{0, shop, 980 * time.Millisecond}, {0, stock, 940 * time.Millisecond}, {0, bank, 900 * time.Millisecond}},
		counters: metrics{series(served): 1, series(overloaded): 1},
		watches:  []*watch{{name: shop, start: start, rests: slices.Repeat([]holding{start}, rounds)}},
		slack:    100 * time.Millisecond,
	}
}

func series(result string) string {
	return `curfew_requests_total{curfew_result="` + result + `",curfew_route="/patient"}`
}

func TestEachBreachIsFound(t *testing.T) {
	leak := func(grow func(*holding, int)) func(*evidence) {
		return func(e *evidence) {
			for round := range rounds {
				grow(&e.watches[0].rests[round], round)
			}
		}
	}
	for _, c := range []struct {
		name   string
		spoil  func(*evidence)
		broken string
	}{
		{"none", func(*evidence) {}, ""},
		{"goroutines", leak(func(h *holding, n int) { h.goroutines += n }), "memory"},
		{"descriptors", leak(func(h *holding, n int) { h.descriptors += n }), "memory"},
		{"places", leak(func(h *holding, _ int) { h.places = 1 }), "memory"},
		{"heap", leak(func(h *holding, n int) { h.heap += 0.3 * float64(n) }), "memory"},
		{"resident", leak(func(h *holding, n int) { h.resident += 2 * float64(n) }), "memory"},
		{"late answer", func(e *evidence) { e.visits[0].head = 1200 * time.Millisecond }, "no request outlives"},
		{"endless body", func(e *evidence) { e.visits[0].last = 2 * longest }, "no request outlives"},
		{"deadline dropped", func(e *evidence) { e.runs[1].left = longest }, "no request outlives"},
		{"paid twice", func(e *evidence) { e.runs = append(e.runs, e.runs[2]) }, "no POST"},
		{"never paid", func(e *evidence) { e.runs = e.runs[:2] }, "a success"},
		{"ran when refused", func(e *evidence) { e.runs = append(e.runs, run{1, shop, 0}) }, "a success"},
		{"counted twice", func(e *evidence) { e.counters[series(failed)] = 1 }, "the counters"},
		{"miscounted", func(e *evidence) { e.counters = metrics{series(served): 1, series(noTime): 1} }, "the counters"},
		{"panic", func(e *evidence) { e.panics = 1 }, "no sidecar"},
		{"stuck", func(e *evidence) { e.unrecovered = 1 }, "no sidecar"},
	} {
		e := clean()
		c.spoil(e)
		var out strings.Builder
		held := report(&out, e.judge())
		if held != (c.broken == "") || !held && (strings.Count(out.String(), "BROKEN") != 1 || !strings.Contains(out.String(), "BROKEN  "+c.broken)) {
			t.Errorf("%s: want only %q broken, got\n%s", c.name, c.broken, &out)
		}
	}
}
