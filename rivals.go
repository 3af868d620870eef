package curfew

import (
	"sync"

	"github.com/curfew-go/curfew/internal/clock"
	"github.com/curfew-go/curfew/internal/hedge"
)

// A copyKind says why an attempt runs beside another.
type copyKind uint8

const (
	copyNone copyKind = iota
	copyHedge
	copyTied
)

// rivals is what the attempts in a race share. They settle it among themselves,
// so that each knows whether it has won before it is counted.
type rivals struct {
	tied   bool
	timing *hedge.Timing

	mu       sync.Mutex
	attempts [maxRivals]*Attempt
	count    int
	winner   *Attempt
}

// wants reports whether there is room and reason for a copy.
func (r *rivals) wants(kind copyKind) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.winner == nil && r.count < maxRivals && (kind == copyHedge || !r.attempts[0].started.Load())
}

func (r *rivals) join(a *Attempt) {
	r.mu.Lock()
	a.rivals, r.attempts[r.count] = r, a
	r.count++
	late := r.winner != nil || a.copy == copyTied && r.attempts[0].started.Load()
	r.mu.Unlock()
	if late {
		a.lost.Store(true)
		a.ctx.Close(a.start)
	}
}

func (r *rivals) hasWon(a *Attempt) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.winner == a
}

// claim makes a the winner and cancels the others, unless a has already lost.
func (r *rivals) claim(a *Attempt, now clock.Instant) {
	r.beat(a, now, func() { r.winner = a }, func(*Attempt) bool { return true })
}

// beat takes a step for a, unless it has lost, and cancels those it thereby beats.
func (r *rivals) beat(a *Attempt, now clock.Instant, step func(), beaten func(*Attempt) bool) {
	losers := make([]*Attempt, 0, maxRivals)
	r.mu.Lock()
	if !a.lost.Load() {
		step()
		for _, other := range r.attempts[:r.count] {
			if other != a && other != r.winner && beaten(other) {
				other.lost.Store(true)
				losers = append(losers, other)
			}
		}
	}
	r.mu.Unlock()
	for _, loser := range losers {
		loser.ctx.Close(now)
	}
}

// Tied reports whether the callee should be asked to say when it starts.
func (a *Attempt) Tied() bool { return a.rivals != nil && a.rivals.tied }

// Started reports that the callee has said so, while Try runs. Copies that it
// has not started on are withdrawn.
func (a *Attempt) Started() {
	if !a.Tied() || a.started.Load() {
		return
	}
	now := clock.Now()
	a.rivals.timing.Started(now.Sub(a.start))
	a.rivals.beat(a, now, func() { a.started.Store(true) }, func(other *Attempt) bool { return !other.started.Load() })
}
