package lab

import (
	"slices"
	"time"
)

// A Ledger is what a [Queue]'s callers got, and what its workers did.
type Ledger struct {
	Calls   Calls // of both routes, in the order of their IDs
	servers int   // workers or cores; zero if unlimited
	shifts  []shift
}

// Goodput returns the answers from [WorkURL] that reached a waiting caller
// during s, as a share of the most that the service could have given: its
// capacity, or all that was asked of it if that is less.
func (l Ledger) Goodput(s Span) float64 {
	calls := l.Calls.To(WorkURL)
	asked := calls.Begun(s)
	var work time.Duration
	for _, c := range asked {
		work += c.Work
	}
	most := float64(len(asked))
	if available := time.Duration(l.servers) * s.Len(); 0 < available && available < work {
		most *= Ratio(available, work)
	}
	return float64(len(calls.Ended(s).Answered())) / most
}

// Waste returns the share of the workers' busy time during s that went on
// answers that nobody received.
func (l Ledger) Waste(s Span) float64 {
	var busy, wasted time.Duration
	seen := make(map[int]bool)
	// Backwards, since only a request's last attempt can have been received.
	for _, sh := range slices.Backward(l.shifts) {
		spent := s.overlap(sh.Span)
		busy += spent
		if seen[sh.request] || sh.request >= len(l.Calls) || !l.Calls[sh.request].OK {
			wasted += spent
		}
		seen[sh.request] = true
	}
	return Ratio(wasted, busy)
}
