package curfew

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/curfew-go/curfew/internal/breaker"
	"github.com/curfew-go/curfew/internal/budget"
	"github.com/curfew-go/curfew/internal/bulkhead"
	"github.com/curfew-go/curfew/internal/hedge"
	"github.com/curfew-go/curfew/internal/pace"
)

// A Dependency is something that a program calls: a service, a database, a
// queue. It holds the state that its calls share, so make one and keep it. It
// is safe for concurrent use, and needs no closing.
type Dependency struct {
	name     string
	settings atomic.Pointer[settings]
	updating sync.Mutex

	// The counters that every success writes end the first of these and begin
	// the second, so they mostly share a cache line.
	bulkhead bulkhead.Bulkhead
	breaker  breaker.Breaker

	stuckAt     atomic.Uint64 // 1 + the successes so far, when a wait for a slot last ran out
	retryBudget budget.Budget
	hedgeBudget budget.Budget
	timing      atomic.Pointer[hedge.Timing] // nil until a policy hedges
	replicas    atomic.Pointer[replicaSet]   // nil if there are none
	pacer       pace.Pacer
	counts      counts
	log         dependencyLog
}

// counts holds the totals that cannot be read off the state machines.
type counts struct {
	failed, timedOut, canceled, refused atomic.Uint64
	retries, wouldRefuse                atomic.Uint64
	hedges, hedgeWins                   atomic.Uint64
	spareSuccesses                      atomic.Uint64 // answered attempts that did not answer a call
}

// NewDependency returns a Dependency whose name appears in errors, events and
// logs. It panics if p is not valid.
func NewDependency(name string, p Policy) *Dependency {
	d := &Dependency{name: name}
	if err := d.SetPolicy(p); err != nil {
		panic(err)
	}
	return d
}

// Name returns the name given to [NewDependency].
func (d *Dependency) Name() string { return d.name }

// Policy returns the policy in force, as it was given.
func (d *Dependency) Policy() Policy { return d.settings.Load().clone() }

// SetPolicy replaces the policy, or leaves it and returns an error if p is not
// valid. Running calls finish under the old one. The breaker, the budget, the
// slots in use and the counts carry over.
func (d *Dependency) SetPolicy(p Policy) error {
	s, err := newSettings(p)
	if err != nil {
		return err
	}
	d.updating.Lock()
	if p.Hedge != nil && d.timing.Load() == nil {
		d.timing.Store(new(hedge.Timing))
	}
	old := d.settings.Swap(s)
	d.bulkhead.Resize(s.maxConcurrent)
	if old != nil && old.rate.Interval != s.rate.Interval {
		d.pacer.Reset()
	}
	d.updating.Unlock()

	if state := d.breaker.State(); p.Breaker.Off && (state == breaker.Open || state == breaker.HalfOpen) {
		d.ResetBreaker()
	}
	return nil
}

// ForceOpen refuses every call, with no probes, until [Dependency.ResetBreaker].
func (d *Dependency) ForceOpen() { d.setBreaker(breaker.ForcedOpen) }

// ForceClosed keeps the breaker closed until [Dependency.ResetBreaker].
func (d *Dependency) ForceClosed() { d.setBreaker(breaker.ForcedClosed) }

// ResetBreaker closes the breaker, and lets it decide for itself again.
func (d *Dependency) ResetBreaker() { d.setBreaker(breaker.Closed) }

func (d *Dependency) setBreaker(to breaker.State) {
	d.breakerChanged(context.Background(), d.settings.Load(), d.breaker.Set(to))
}

// BreakerState is the position of a dependency's breaker.
type BreakerState uint8

// The states of a breaker.
const (
	BreakerClosed       = BreakerState(breaker.Closed)
	BreakerOpen         = BreakerState(breaker.Open)
	BreakerHalfOpen     = BreakerState(breaker.HalfOpen) // open, with a probe in flight
	BreakerForcedOpen   = BreakerState(breaker.ForcedOpen)
	BreakerForcedClosed = BreakerState(breaker.ForcedClosed)
)

func (s BreakerState) String() string {
	return nameOf(s, "closed", "open", "half-open", "forced-open", "forced-closed")
}

// MarshalText returns the name of s.
func (s BreakerState) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// Stats is a snapshot of a [Dependency]. Counts start at its creation.
type Stats struct {
	Name        string
	Breaker     BreakerState
	InFlight    int           // attempts that hold a bulkhead slot
	Waiting     int           // calls that wait for one
	RetryTokens float64       // retries that the budget allows now
	Latency     time.Duration // the recent mean of answered attempts
	HedgeDelay  time.Duration // zero while no hedges are sent
	Replicas    []ReplicaStats

	Calls    uint64 // calls that have ended: the sum of the next five
	Answered uint64 // with a result, or an error that is a proper answer
	Failed   uint64
	TimedOut uint64
	Canceled uint64
	Refused  uint64 // by the breaker, the bulkhead, the rate limit or the callee

	Attempts    uint64
	Retries     uint64
	Hedges      uint64 // tied copies included
	HedgeWins   uint64 // calls that one of those answered
	WouldRefuse uint64 // let through by Policy.ObserveOnly
}

// Stats returns the current state and counts.
func (d *Dependency) Stats() Stats {
	settings, answered := d.settings.Load(), d.answered()
	s := Stats{
		Name:        d.name,
		Breaker:     BreakerState(d.breaker.State()),
		InFlight:    d.bulkhead.Taken(),
		Waiting:     d.bulkhead.Waiting(),
		RetryTokens: d.retryBudget.Tokens(settings.retryTerms, answered),
		Latency:     d.breaker.Latency(),
		Answered:    answered,
		Failed:      d.counts.failed.Load(),
		TimedOut:    d.counts.timedOut.Load(),
		Canceled:    d.counts.canceled.Load(),
		Refused:     d.counts.refused.Load(),
		Attempts:    d.breaker.Started(),
		Retries:     d.counts.retries.Load(),
		Hedges:      d.counts.hedges.Load(),
		HedgeWins:   d.counts.hedgeWins.Load(),
		WouldRefuse: d.counts.wouldRefuse.Load(),
	}
	s.Calls = s.Answered + s.Failed + s.TimedOut + s.Canceled + s.Refused
	if timing := d.timing.Load(); settings.Hedge != nil && !timing.Congested() {
		s.HedgeDelay = cmp.Or(settings.Hedge.Delay, timing.Delay())
	}
	if replicas := d.replicas.Load(); replicas != nil {
		for _, state := range replicas.States() {
			s.Replicas = append(s.Replicas, ReplicaStats(state))
		}
	}
	return s
}

// answered returns the number of calls that were answered.
func (d *Dependency) answered() uint64 {
	spare := d.counts.spareSuccesses.Load()
	return d.breaker.Successes() - spare
}

func (c *counts) failure(r Reason) {
	switch r {
	case ReasonFailed:
		c.failed.Add(1)
	case ReasonTimeout:
		c.timedOut.Add(1)
	case ReasonCanceled:
		c.canceled.Add(1)
	default:
		c.refused.Add(1)
	}
}
