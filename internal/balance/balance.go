// Package balance chooses among the replicas of a dependency. It reads no clock.
//
// Of two replicas drawn at random, the one with the lower product of load,
// latency and recent trouble is chosen. Comparing only two keeps many clients
// from all rushing to the same best one.
package balance

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/curfew-go/curfew/internal/clock"
)

// A replica is left out for firstAbsence, and twice as long after each probe
// that fails.
const (
	failuresToLeaveOut = 5
	firstAbsence       = 250 * time.Millisecond
	longestAbsence     = 5 * time.Second
)

// A Set is safe for concurrent use. Its zero value is empty.
type Set struct {
	mu        sync.Mutex
	all       []*Replica
	in        []*Replica    // those that are not left out
	nextProbe clock.Instant // no earlier than this is one that is left out due
	picks     uint64
	usual     float64 // the mean of all latencies, as a logarithm
}

// A Replica is one address in a Set.
type Replica struct {
	Address string

	set      *Set
	inFlight int
	latency  float64 // the logarithm, so that one slow answer counts little; zero if unknown
	trouble  float64 // the recent share of failures and refusals
	lastPick uint64
	trust    float64 // in latency and trouble, as at the latest pick

	failures  int           // in a row
	absence   time.Duration // zero unless it is left out
	nextProbe clock.Instant
}

// Update replaces the addresses. Those that stay keep their record.
func (s *Set) Update(addresses []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := make(map[string]*Replica, len(s.all))
	for _, r := range s.all {
		known[r.Address] = r
	}
	s.all = nil
	for _, address := range slices.Compact(slices.Sorted(slices.Values(addresses))) {
		r := known[address]
		if r == nil {
			r = &Replica{Address: address, set: s}
		}
		s.all = append(s.all, r)
	}
	s.regroup()
}

func (s *Set) regroup() {
	s.in, s.nextProbe = s.in[:0], clock.Never
	for _, r := range s.all {
		if r.absence == 0 {
			s.in = append(s.in, r)
		} else {
			s.nextProbe = min(s.nextProbe, r.nextProbe)
		}
	}
}

// HasOther reports whether there is a replica that is not among tried.
func (s *Set) HasOther(tried []*Replica) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return draw(s.all, tried, nil) != nil
}

// Pick returns the replica for an attempt, avoiding those that its call has
// tried. The set must not be empty, and [Replica.Release] must follow.
func (s *Set) Pick(now clock.Instant, tried []*Replica) *Replica {
	s.mu.Lock()
	defer s.mu.Unlock()
	var r *Replica
	// Only a first attempt probes, since it has others to fall back on.
	if now >= s.nextProbe && len(tried) == 0 {
		r = s.probe(now)
	}
	if r == nil {
		r = s.better(s.in, tried)
	}
	if r == nil {
		r = s.better(s.all, tried)
	}
	if r == nil {
		r = s.better(s.in, nil)
	}
	if r == nil {
		r = s.better(s.all, nil)
	}
	r.trust = s.trust(r)
	s.picks++
	r.inFlight, r.lastPick = r.inFlight+1, s.picks
	return r
}

func (s *Set) probe(now clock.Instant) *Replica {
	defer s.regroup()
	for _, r := range s.all {
		if r.absence > 0 && now >= r.nextProbe {
			r.absence = min(2*r.absence, longestAbsence)
			r.nextProbe = now.Add(r.absence)
			// One whose last probe still hangs has answered the question.
			if r.inFlight == 0 {
				return r
			}
		}
	}
	return nil
}

func (s *Set) better(among, tried []*Replica) *Replica {
	first := draw(among, tried, nil)
	if second := draw(among, tried, first); second != nil && s.cost(second) < s.cost(first) {
		return second
	}
	return first
}

// draw returns a random replica that is neither taken nor among tried, or nil.
func draw(among, tried []*Replica, taken *Replica) *Replica {
	const randomDraws = 4
	for i := 0; len(among) > 0 && i < randomDraws+len(among); i++ {
		index := i - randomDraws
		if index < 0 {
			index = rand.IntN(len(among))
		}
		if r := among[index]; r != taken && !slices.Contains(tried, r) {
			return r
		}
	}
	return nil
}

// trust fades as r is passed over, so that a bad record is looked at again
// after some hundred calls, however many that is a second.
func (s *Set) trust(r *Replica) float64 {
	memory := float64(max(1000, 50*len(s.all)))
	return max(0, 1-float64(s.picks-r.lastPick)/memory)
}

func (s *Set) cost(r *Replica) float64 {
	const (
		troubleWeight = 4   // a replica that only fails costs e⁴ times as much
		sameLatency   = 0.2 // a smaller difference is noise, and must not starve a replica
	)
	penalty := troubleWeight * r.trouble
	if r.latency > 0 {
		penalty += max(0, r.latency-s.usual-sameLatency)
	}
	return float64(r.inFlight+1) * math.Exp(penalty*s.trust(r))
}

// An Ending is what an attempt shows about its replica.
type Ending uint8

// The endings.
const (
	Unrelated Ending = iota // the cause lay with the caller
	Answered
	Refused // it is overloaded, which leaving it out would only move
	Failed
	Unreachable // it could not be connected to, or is shutting down
	TimedOut    // a failure, unless its caller was impatient
	CutShort    // the caller left, or another attempt won
)

// Release frees the load that Pick put on r.
func (r *Replica) Release() {
	r.set.mu.Lock()
	defer r.set.mu.Unlock()
	r.inFlight--
}

// End records how an attempt went. A negative took is no latency.
func (r *Replica) End(now clock.Instant, how Ending, took time.Duration) {
	s, latency := r.set, math.Log(float64(max(took, 2)))
	s.mu.Lock()
	defer s.mu.Unlock()
	if took < 0 {
		latency = s.usual
	}
	weight := max(0.25, 1-r.trust)
	r.trust = 1

	// An attempt that was cut shows a latency only if it is already a long one.
	long := s.usual > 0 && latency > max(r.latency, s.usual+math.Ln2)
	if how == Answered || long && (how == TimedOut || how == CutShort) {
		r.latency = blend(r.latency, latency, weight)
	}
	switch {
	case how == Answered:
		s.usual = blend(s.usual, latency, 1.0/32)
		r.trouble, r.failures = r.trouble*(1-weight), 0
		if r.absence > 0 {
			r.absence, r.trouble, r.latency = 0, 0, latency
			s.regroup()
		}
	case how == Refused:
		r.trouble += (1 - r.trouble) / 4
	case how == Failed, how == Unreachable, how == TimedOut && (s.usual == 0 || latency > s.usual+math.Ln2):
		r.trouble += (1 - r.trouble) / 4
		r.failures++
		// Failures that most replicas have are the dependency's, and to leave
		// those out would overload the rest.
		few := 2*(len(s.in)-1) >= len(s.all)
		if r.absence == 0 && (how == Unreachable || r.failures >= failuresToLeaveOut && few) {
			r.absence, r.nextProbe = firstAbsence, now.Add(firstAbsence)
			s.regroup()
		}
	}
}

// blend moves a mean towards x. A mean of zero is not yet known.
func blend(mean, x, weight float64) float64 {
	if mean == 0 {
		return x
	}
	return mean + weight*(x-mean)
}

// State describes a replica.
type State struct {
	Address  string
	LeftOut  bool
	InFlight int
	Latency  time.Duration
}

// States returns those of all replicas, sorted by address.
func (s *Set) States() []State {
	s.mu.Lock()
	defer s.mu.Unlock()
	states := make([]State, len(s.all))
	for i, r := range s.all {
		states[i] = State{Address: r.Address, LeftOut: r.absence > 0, InFlight: r.inFlight}
		if r.latency > 0 {
			states[i].Latency = time.Duration(math.Round(math.Exp(r.latency)))
		}
	}
	return states
}
