package curfewhttp

import (
	"net/http"
	"sync"
	"time"

	"github.com/curfew-go/curfew"
)

// longAgo is a deadline that ends blocked I/O at once.
var longAgo = time.Unix(1, 0)

// slowCaller is how long I/O may block before the wait is put down to the caller.
const slowCaller = 20 * time.Millisecond

// A stallGuard ends a read or a write that a caller leaves blocked for too long.
// It touches the connection only then, so the deadlines that the server or the
// handler have set stay in force.
type stallGuard struct {
	w      http.ResponseWriter
	ticket *curfew.Ticket

	mu           sync.Mutex
	timer        *time.Timer
	armed        time.Time // when timer fires, or zero
	readers      int
	writeBy      time.Time // zero unless a write is under way
	discarding   bool      // that write may first read the rest of the request
	readStalled  bool
	writeStalled bool
	awaiting     bool // the ticket knows that the caller is slow
	closed       bool
}

func (g *stallGuard) beginRead() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.readers++
	g.watch(time.Now(), g.ticket.Left())
}

func (g *stallGuard) endRead(last bool) (stalled bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.readers--
	if last && g.awaiting {
		g.awaiting = false
		g.ticket.AwaitsCaller(false)
	}
	return g.readStalled
}

func (g *stallGuard) cutRead() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.readStalled
}

func (g *stallGuard) beginWrite(allowance time.Duration, discarding bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	g.writeBy, g.discarding = now.Add(allowance), discarding
	g.watch(now, allowance)
}

func (g *stallGuard) endWrite() (stalled bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.writeBy = time.Time{}
	return g.writeStalled
}

func (g *stallGuard) watch(now time.Time, allowance time.Duration) {
	if !g.awaiting {
		allowance = min(allowance, slowCaller)
	}
	g.wakeAt(now.Add(allowance))
}

// wakeAt leaves a timer alone that fires earlier, as it mostly does.
func (g *stallGuard) wakeAt(at time.Time) {
	switch {
	case g.closed, !g.armed.IsZero() && !at.Before(g.armed):
		return
	case g.timer == nil:
		g.timer = time.AfterFunc(time.Until(at), g.wake)
	default:
		g.timer.Reset(time.Until(at))
	}
	g.armed = at
}

func (g *stallGuard) wake() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return
	}
	g.armed = time.Time{}
	// Ending the I/O cancels the connection's context, so have the request's
	// context note first that it expired.
	_ = g.ticket.Context().Err()
	if !g.awaiting && (g.readers > 0 || !g.writeBy.IsZero()) {
		g.awaiting = true
		g.ticket.AwaitsCaller(true)
	}
	now, conn := time.Now(), http.NewResponseController(g.w)
	if left := g.ticket.Left(); g.readers > 0 && left > 0 {
		g.wakeAt(now.Add(left))
	} else if g.readers > 0 {
		g.readStalled = true
		_ = conn.SetReadDeadline(longAgo)
	}
	switch {
	case g.writeBy.IsZero():
	case now.Before(g.writeBy):
		g.wakeAt(g.writeBy)
	default:
		g.writeStalled = true
		_ = conn.SetWriteDeadline(longAgo)
		if g.discarding {
			_ = conn.SetReadDeadline(longAgo)
		}
	}
}

// close ends the guard's use of the ResponseWriter.
func (g *stallGuard) close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
	if g.timer != nil {
		g.timer.Stop()
	}
}
