// Package breaker decides when a dependency is so certainly down that calling
// it is a waste. It reads no clock.
package breaker

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/curfew-go/curfew/internal/clock"
)

// State is the position of a Breaker.
type State uint8

// The states. A Breaker is half-open while a probe is in flight.
const (
	Closed State = iota
	Open
	HalfOpen
	ForcedOpen
	ForcedClosed
)

// A Change is a move between states. From equals To if there was none.
type Change struct{ From, To State }

// A Rule says when a Breaker opens and probes. The zero Rule detects outages.
type Rule struct {
	InARow   int           // if set, open after this many failures in a row
	Rate     float64       // if set, open at this share of failures...
	MinCalls int           // ...once this many attempts have ended
	OpenFor  time.Duration // if set, the fixed time between probes
}

// Probes follow each other at most maxProbeGap apart while at least
// probeEvery calls are refused in between, and otherwise quietProbeGap apart.
const (
	maxProbeGap   = 250 * time.Millisecond
	quietProbeGap = time.Second
	probeEvery    = 20
)

// A Breaker is safe for concurrent use, and takes no lock while attempts
// succeed. Its zero value is closed.
//
// Attempts are numbered as they start, so that a failure counts only if no
// later attempt has succeeded.
type Breaker struct {
	started   atomic.Uint64
	newest    atomic.Uint64 // the highest number that succeeded
	successes atomic.Uint64
	state     atomic.Uint32 // written under mu
	latency   latency

	mu       sync.Mutex
	run      run
	history  history
	boundary uint64 // attempts up to this number began before it last opened or closed
	bar      class  // while open, callers up to this patience are refused

	openedAt    clock.Instant
	lastProbe   clock.Instant
	lastFailure time.Duration // how long it took
	refused     int           // since lastProbe
	probes      int           // in flight
}

// State returns the current state.
func (b *Breaker) State() State { return State(b.state.Load()) }

// Started returns the number of attempts so far.
func (b *Breaker) Started() uint64 { return b.started.Load() }

// Successes returns the number of attempts that have succeeded.
func (b *Breaker) Successes() uint64 { return b.successes.Load() }

// Latency returns the recent mean duration of a success, or zero.
func (b *Breaker) Latency() time.Duration { return b.latency.typical() }

// Refuses reports whether an attempt that may take patience would be refused,
// unless it is chosen as a probe.
func (b *Breaker) Refuses(patience time.Duration) bool {
	if b.State() == Closed {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.State() == ForcedOpen || b.tripped() && b.bar.covers(classOf(patience))
}

// Probe reports whether an attempt that Refuses should go ahead as a probe. If
// so, EndProbe must follow. relayed says that it may be the probe of a hop above.
func (b *Breaker) Probe(r Rule, now clock.Instant, patience time.Duration, relayed bool) (Change, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.tripped() || !b.probeDue(r, now, classOf(patience), relayed) {
		b.refused++
		return Change{}, false
	}
	b.lastProbe, b.refused = now, 0
	b.probes++
	return b.become(HalfOpen), true
}

func (b *Breaker) probeDue(r Rule, now clock.Instant, patience class, relayed bool) bool {
	since := now.Sub(b.lastProbe)
	if r.OpenFor > 0 {
		return since >= r.OpenFor
	}
	gap := min(maxProbeGap, max(now.Sub(b.openedAt)/4, b.lastFailure))
	// A very impatient probe might fail on a healthy dependency.
	patient := patience >= b.bar-classesPerDoubling
	// A hop above has done the refusing and the pacing, give or take some jitter.
	due := relayed && since >= gap/2 || since >= gap && b.refused >= probeEvery
	return since >= quietProbeGap || patient && due
}

// EndProbe notes that a probe is over. Its outcome is reported first.
func (b *Breaker) EndProbe() Change {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.probes--; b.probes == 0 && b.State() == HalfOpen {
		return b.become(Open)
	}
	return Change{}
}

// Start returns the number of an attempt that begins. One of Succeed, Fail
// and Ignore must follow.
func (b *Breaker) Start() uint64 { return b.started.Add(1) }

// Succeed records that an attempt was answered. A negative took is no latency.
func (b *Breaker) Succeed(number uint64, took time.Duration) Change {
	b.successes.Add(1)
	for newest := b.newest.Load(); number > newest && !b.newest.CompareAndSwap(newest, number); {
		newest = b.newest.Load()
	}
	if took >= 0 {
		b.latency.observe(number, took)
	}
	if b.State() == Closed {
		return Change{}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.tripped() || number <= b.boundary {
		return Change{}
	}
	return b.reset(Closed)
}

// Ignore records that an attempt ended without saying anything about the
// dependency.
func (b *Breaker) Ignore(number uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.catchUp()
	b.run.end(number)
}

// Fail records a failed attempt, while inFlight others are still running.
func (b *Breaker) Fail(r Rule, now clock.Instant, f Failure, inFlight int) Change {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.catchUp()
	b.run.end(f.Number)
	if f.Number <= b.boundary || b.State() >= ForcedOpen || !b.latency.blames(f) {
		return Change{}
	}
	if !b.tripped() {
		b.history.fail()
	}
	if f.Number > b.run.after || r.InARow > 0 {
		b.run.add(f)
	}
	b.lastFailure = f.Took

	bar, open := b.verdict(r, f, inFlight)
	switch {
	case !open:
		return Change{}
	case b.tripped():
		b.bar = max(b.bar, bar)
		return Change{}
	}
	b.bar, b.boundary = bar, b.started.Load()
	b.openedAt, b.lastProbe, b.refused = now, now, 0
	return b.become(Open)
}

// verdict applies r, and returns the patience up to which callers would fail.
func (b *Breaker) verdict(r Rule, f Failure, inFlight int) (bar class, open bool) {
	if r.Rate > 0 && b.history.reaches(r.Rate, r.MinCalls) {
		return classOf(f.Patience), true
	}
	switch {
	case r.InARow > 0:
		return b.run.inARow(r.InARow)
	case r.Rate > 0:
		return 0, false
	default:
		return b.run.outage(inFlight)
	}
}

// catchUp takes in the successes that were counted without the lock.
func (b *Breaker) catchUp() {
	b.history.succeedUpTo(b.successes.Load())
	if newest := b.newest.Load(); newest > b.run.after && !b.tripped() {
		b.run.restart(newest, b.history.rate)
	}
}

// Set moves b to ForcedOpen, ForcedClosed, or Closed with a clean slate.
func (b *Breaker) Set(s State) Change {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.reset(s)
}

func (b *Breaker) reset(s State) Change {
	b.boundary = b.started.Load()
	b.history.succeedUpTo(b.successes.Load())
	b.history.newWindow()
	b.run.restart(b.boundary, b.history.rate)
	return b.become(s)
}

func (b *Breaker) tripped() bool { return b.State() == Open || b.State() == HalfOpen }

func (b *Breaker) become(s State) Change {
	return Change{From: State(b.state.Swap(uint32(s))), To: s}
}
