package main

import (
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"
)

// evidence is all that a soak leaves to be judged.
type evidence struct {
	visits      []*visit // by id
	runs        []run
	counters    metrics // of the shop's sidecar
	watches     []*watch
	unrecovered int // rounds
	panics      int
	slack       time.Duration
}

// A finding is a promise, with what was seen of it and each breach.
type finding struct {
	promise, seen string
	breaches      []string
}

func (f *finding) require(ok bool, format string, args ...any) {
	if !ok {
		f.breaches = append(f.breaches, fmt.Sprintf(format, args...))
	}
}

func (e evidence) judge() []finding {
	return []finding{e.flat(), e.inTime(), e.atMostOnce(), e.truthful(), e.counted(), e.sound()}
}

func (e evidence) flat() finding {
	const heapGrowth, residentGrowth = 1, 8 // MiB
	f := finding{promise: "memory, goroutines and descriptors stay flat"}
	heap, resident := math.Inf(-1), math.Inf(-1)
	for _, w := range e.watches {
		for i, h := range w.rests {
			f.require(h.within(w.start), "after round %d %s holds %v and %d places, and began with %v", i+1, w.name, h, h.places, w.start)
		}
		// The first rounds fill pools and tables.
		n := len(w.rests)
		early, late := least(w.rests[n/5:n/2]), least(w.rests[n-n/3:])
		f.require(late.heap-early.heap <= heapGrowth, "the heap of %s grew from %.1f to %.1f MiB", w.name, early.heap, late.heap)
		f.require(late.resident-early.resident <= residentGrowth, "%s grew from %.1f to %.1f MiB", w.name, early.resident, late.resident)
		heap, resident = max(heap, late.heap-early.heap), max(resident, late.resident-early.resident)
	}
	f.seen = fmt.Sprintf("at most %+.2f MiB of heap and %+.1f MiB resident from the early rounds to the late", heap, resident)
	return f
}

func least(rests []holding) holding {
	l := rests[0]
	for _, h := range rests {
		l.heap, l.resident = min(l.heap, h.heap), min(l.resident, h.resident)
	}
	return l
}

func (e evidence) inTime() finding {
	f := finding{promise: "no request outlives its deadline"}
	var worst time.Duration
	for _, v := range e.visits {
		// A body under way is ended by the shop's timeout, not by the caller's header.
		late := max(v.head-v.patience, v.last-longest)
		f.require(late <= e.slack, "request %d had %v; its answer began after %v and ended after %v: %s", v.id, v.patience, v.head, v.last, v.outcome)
		worst = max(worst, late)
	}
	for _, r := range e.runs {
		allowed := e.visits[r.id].patience
		if e.visits[r.id].impatient || r.hop == bank { // a restarted sidecar knows none of the old requests
			allowed = longest
		}
		f.require(r.left <= allowed || e.visits[r.id].stream, "request %d had %v, and the %s was given %v", r.id, allowed, r.hop, r.left)
	}
	f.seen = fmt.Sprintf("the latest answer was %v late", worst.Round(time.Millisecond))
	return f
}

// runsAt counts the runs of each request at a hop.
func (e evidence) runsAt(hop string) map[int]int {
	counts := map[int]int{}
	for _, r := range e.runs {
		if r.hop == hop {
			counts[r.id]++
		}
	}
	return counts
}

func (e evidence) atMostOnce() finding {
	f := finding{promise: "no POST runs twice"}
	posts, repeats := 0, 0
	for _, hop := range []string{shop, stock, bank} {
		for id, n := range e.runsAt(hop) {
			if e.visits[id].method == http.MethodPost {
				posts++
				f.require(n == 1, "request %d ran %d times at the %s", id, n, hop)
			} else {
				repeats += n - 1
			}
		}
	}
	f.seen = fmt.Sprintf("%d runs of POSTs; GETs and PUTs ran again %d times", posts, repeats)
	return f
}

func (e evidence) truthful() finding {
	f := finding{promise: `a success is whole, and "not run" is true`}
	atShop, atBank := e.runsAt(shop), e.runsAt(bank)
	successes, notRun := 0, 0
	for _, v := range e.visits {
		switch v.outcome {
		case served, corrupt:
			successes++
			f.require(v.outcome == served && atBank[v.id] > 0, "request %d is %s, and ran %d times at the bank", v.id, v.outcome, atBank[v.id])
		case overloaded, noTime, unreached:
			notRun++
			f.require(atShop[v.id] < int(v.sent.Load()), "request %d ran, and was answered as %s", v.id, v.outcome)
		}
	}
	f.seen = fmt.Sprintf("%d successes, %d not run", successes, notRun)
	return f
}

func (e evidence) counted() finding {
	f := finding{promise: "the counters add up to what the callers saw"}
	patient, sent := map[string]int{}, map[bool]int{}
	atTheBell := map[string]int{} // a success that ends at its deadline may count as a timeout
	for _, v := range e.visits {
		sent[v.impatient] += int(v.sent.Load())
		if !v.impatient {
			patient[v.outcome]++
		}
		if !v.impatient && v.outcome == served && v.last > v.patience-time.Millisecond {
			atTheBell[served]++
		}
	}
	count := func(route, result string) int {
		return e.counters.sum("curfew_requests_total", `curfew_route="`+route+`"`, result)
	}
	f.seen = fmt.Sprintf("%d sent", sent[false])
	f.require(count(patientRoute, "") == sent[false], "%d were sent, and %d counted", sent[false], count(patientRoute, ""))
	for _, result := range []string{served, overloaded, noTime} {
		n := count(patientRoute, `curfew_result="`+result+`"`)
		f.require(n <= patient[result] && n >= patient[result]-atTheBell[result], "%s: %d were seen, and %d counted", result, patient[result], n)
		f.seen += fmt.Sprintf(", %d of %d %s", n, patient[result], result)
	}
	// One who hangs up may do so before the request has left.
	n := count(impatientRoute, "")
	f.require(n <= sent[true] && n >= sent[true]*99/100, "%d were sent by callers who hang up, and %d counted", sent[true], n)
	return f
}

func (e evidence) sound() finding {
	f := finding{promise: "no sidecar panics, and the chain recovers", seen: fmt.Sprintf("%d rounds", rounds)}
	f.require(e.panics == 0, "%d panics were logged", e.panics)
	f.require(e.unrecovered == 0, "%d rounds ended with no recovery", e.unrecovered)
	return f
}

func (e evidence) answers() map[string]int {
	counts := map[string]int{}
	for _, v := range e.visits {
		counts[v.outcome]++
	}
	return counts
}

func tally(counts map[string]int) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(counts[name], " ", name))
	}
	return strings.Join(parts, ", ")
}

// report prints the findings, and returns whether every promise held.
func report(w io.Writer, findings []finding) bool {
	const shown = 8
	held := true
	for _, f := range findings {
		if len(f.breaches) == 0 {
			fmt.Fprintf(w, "held    %s: %s\n", f.promise, f.seen)
			continue
		}
		held = false
		fmt.Fprintf(w, "BROKEN  %s, %d times\n", f.promise, len(f.breaches))
		for _, breach := range f.breaches[:min(shown, len(f.breaches))] {
			fmt.Fprintln(w, "         ", breach)
		}
	}
	return held
}
