package lab

import (
	"cmp"
	"net/http"
	"sync"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewtest"
)

const queueHost = "service"

// The routes of a [Queue], for [Traffic.URL].
const (
	// WorkURL needs a worker.
	WorkURL = "http://" + queueHost + "/work"

	// SideURL shares only the service's protection with WorkURL: it needs no
	// worker, and never stalls.
	SideURL = "http://" + queueHost + "/side"
)

// A Queue is a service that requests wait for, and the traffic that it gets.
// Its protection is not told how many workers it has.
type Queue struct {
	// Workers is how many requests are served at once, while the rest wait in
	// order of arrival. Zero means no limit.
	Workers int

	// Burn makes the work CPU time instead of a wait, and the queue the Go
	// scheduler's. It is for a scenario that needs the [Processor].
	Burn bool

	// Stall is a span in which work does not begin, as if the database hung.
	Stall Span

	Manner    Manner
	Admission curfew.Admission
	Callers   Callers
	Traffic   []Traffic
}

// Callers describes the client that sends a queue's traffic. The zero value is
// one that has the world's protection, at its defaults.
type Callers struct {
	// Plain callers use net/http alone in every trial. They send no deadline,
	// and just hang up.
	Plain bool

	Retries int           // how often plain callers repeat a failed call, at once
	Timeout time.Duration // how long they wait for each try; zero means no limit
}

func (c Callers) client(w *World) *http.Client {
	if c.Plain {
		return plainClient(w.Pool(), Retry(c.Retries, nil), Timeout(c.Timeout))
	}
	return w.Client(curfew.Policy{})
}

// Run serves the traffic. On the real clock it comes from another process, so
// that callers and service do not share a scheduler.
func (q Queue) Run(w *World) Ledger {
	plan := w.Plan(q.Traffic...)
	work, servers := curfewtest.LatencyFunc(WorkOf), q.Workers
	if q.Burn {
		work, servers = burnFunc(WorkOf), 1
	}
	log := &workLog{start: time.Now()}
	if w.clock == Real {
		log.start = log.start.Add(childStartup)
	}

	faults := []curfewtest.Fault{w.Manner(q.Manner)}
	if q.Workers > 0 {
		faults = append(faults, curfewtest.Workers(q.Workers))
	}
	faults = append(faults, log.record, stall(log.start, q.Stall), work)
	mux := http.NewServeMux()
	mux.Handle("/work", curfewtest.Inject(nil, faults...))
	mux.Handle("/side", curfewtest.Inject(nil, w.Manner(q.Manner), work))
	load := w.Serve(queueHost, q.Admission, mux).Load
	load.start = log.start

	if q.Burn {
		// A backlog of burning handlers would keep the results from being read.
		defer time.AfterFunc(time.Until(log.start.Add(lastDeadline(plan))), w.cancel).Stop()
	}
	var calls Calls
	if w.clock == Real {
		calls = w.offerFromChild(log.start, q.Callers, plan)
	} else {
		calls = offerFrom(log.start, q.Callers.client(w), plan)
	}
	// Work still under way belongs in the ledger, but its backlog need not run.
	w.cancel()
	w.Settle()
	w.Chart(calls, load, q.Stall)
	return Ledger{Calls: calls, servers: servers, shifts: log.snapshot()}
}

// lastDeadline returns when the last caller has certainly left.
func lastDeadline(plan []Request) (last time.Duration) {
	for _, r := range plan {
		last = max(last, r.At+cmp.Or(r.Deadline, time.Hour))
	}
	return last
}

// stall holds each request that comes during s, measured from start, until s ends.
func stall(start time.Time, s Span) curfewtest.Fault {
	return curfewtest.LatencyFunc(func(*http.Request) time.Duration {
		if now := time.Since(start); s.contains(now) {
			return s.To - now
		}
		return 0
	})
}

// A shift is the time that one attempt of a request held a worker.
type shift struct {
	Span
	request int
}

// A workLog collects shifts, in the order that they end.
type workLog struct {
	start time.Time

	mu     sync.Mutex
	shifts []shift
}

func (l *workLog) record(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		from := time.Since(l.start)
		next.ServeHTTP(w, r)
		s := shift{Span{from, time.Since(l.start)}, IDOf(r)}
		l.mu.Lock()
		defer l.mu.Unlock()
		l.shifts = append(l.shifts, s)
	})
}

func (l *workLog) snapshot() []shift {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.shifts
}
