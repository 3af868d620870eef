// Package budget limits extra attempts to a share of the successful ones.
package budget

import (
	"sync"
	"time"

	"github.com/curfew-go/curfew/internal/clock"
)

// QuietSpell is the time without a request for a token that earns one. It lets
// a client that calls too rarely to earn tokens retry all the same.
const QuietSpell = 10 * time.Second

// Terms say how a Budget fills.
type Terms struct {
	Ratio float64 // tokens earned by a success
	Burst float64 // the most tokens held
}

// A Budget is a token bucket, full at first and safe for concurrent use.
//
// It is told the running total of successes when a token is wanted, so that a
// success itself costs nothing here.
type Budget struct {
	mu        sync.Mutex
	spent     float64
	successes uint64
	lastAsked clock.Instant
}

// Take withdraws a token for a call that began at start, if there is one.
func (b *Budget) Take(t Terms, successes uint64, start, now clock.Instant) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.earn(t, successes)
	// Quiet ends when the call begins: hanging is not being quiet.
	b.spent = max(0, b.spent-float64(max(0, start.Sub(b.lastAsked)/QuietSpell)))
	b.lastAsked = now
	const rounding = 1e-9
	if b.spent+1 > t.Burst+rounding {
		return false
	}
	b.spent++
	return true
}

// Refund returns a token that was not used.
func (b *Budget) Refund() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.spent = max(0, b.spent-1)
}

// Tokens returns the balance.
func (b *Budget) Tokens(t Terms, successes uint64) float64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.earn(t, successes)
	return t.Burst - b.spent
}

func (b *Budget) earn(t Terms, successes uint64) {
	b.spent = min(b.spent, t.Burst)
	if successes > b.successes {
		b.spent = max(0, b.spent-t.Ratio*float64(successes-b.successes))
		b.successes = successes
	}
}
