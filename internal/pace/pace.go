// Package pace hands out turns at a fixed rate, by the generic cell rate
// algorithm.
package pace

import (
	"sync/atomic"
	"time"

	"github.com/curfew-go/curfew/internal/clock"
)

// Rate describes the turns of a Pacer.
type Rate struct {
	Interval time.Duration // between two turns
	Slack    time.Duration // how early a turn may be taken, which allows bursts
}

// A Pacer is safe for concurrent use. Its zero value allows a full burst.
type Pacer struct {
	next atomic.Int64 // a clock.Instant: the next turn, had none been taken early
}

// A Turn is a reservation.
type Turn struct {
	Wait          time.Duration
	before, after int64
}

// Reserve takes the next turn, unless it is more than maxWait away.
func (p *Pacer) Reserve(r Rate, now clock.Instant, maxWait time.Duration) (Turn, bool) {
	for {
		before := p.next.Load()
		at := max(clock.Instant(before), now)
		t := Turn{Wait: max(0, at.Sub(now)-r.Slack), before: before, after: int64(at.Add(r.Interval))}
		if t.Wait > maxWait {
			return t, false
		}
		if p.next.CompareAndSwap(before, t.after) {
			return t, true
		}
	}
}

// Cancel gives t back, unless later turns are already planned around it.
func (p *Pacer) Cancel(t Turn) { p.next.CompareAndSwap(t.after, t.before) }

// Reset forgets the turns taken, whose spacing belongs to an earlier Rate.
func (p *Pacer) Reset() { p.next.Store(0) }
