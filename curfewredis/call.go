package curfewredis

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/internal/lookout"
)

// A call is the context under which go-redis runs one attempt. From what
// go-redis asks of it, it learns how far the attempt has come.
type call struct {
	lookout.Context
	hook     *hook
	attempt  *curfew.Attempt
	blocks   time.Time   // until when the server may rightly stay silent, or zero
	returned atomic.Bool // go-redis is done with it

	// Set by the registry.
	deadline time.Time
	slot     int
	ahead    int // the calls that were running as it began

	mu              sync.Mutex
	phase           curfew.Phase // zero until it has a connection
	watched         bool         // the attempt is told of phases
	handshakes      int          // in progress
	handshakeFailed bool
	sent            bool // or about to be
	socket          *socket
}

func (h *hook) start(a *curfew.Attempt, block time.Duration) *call {
	c := &call{hook: h, attempt: a}
	if block > 0 {
		c.blocks = time.Now().Add(block)
	}
	deadline, _ := a.Context().Deadline()
	h.calls.add(c, deadline)
	c.Start(a.Context(), &h.lookout, a.Timeout(), c)
	return c
}

// Deadline is what go-redis asks for just before each write and read.
func (c *call) Deadline() (time.Time, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.handshakes == 0 && !c.sent {
		c.sent = true
		if c.blocks.IsZero() {
			c.enter(curfew.PhaseFirstByte)
		} else {
			c.enter(curfew.PhaseBody) // in which a caller who leaves does not blame the server
		}
	}
	return c.deadline, true
}

func (c *call) Value(key any) any {
	if key == c.hook {
		return c
	}
	return c.Context.Value(key)
}

// enter notes a phase, and tells the attempt if it is watched. The caller locks.
func (c *call) enter(phase curfew.Phase) {
	if c.phase != phase && c.watched {
		c.attempt.Enter(phase)
	}
	c.phase = phase
}

// handshake sends one of the commands with which go-redis sets a connection up.
// They are part of the call that needs the connection.
func (c *call) handshake(send func() error) (err error) {
	c.mu.Lock()
	if c.handshakes++; !c.sent {
		c.enter(curfew.PhaseConnect)
	}
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.handshakes--
		c.handshakeFailed = c.handshakeFailed || err != nil && !isReply(err)
	}()
	return send()
}

// Watching implements [lookout.Owner]. It starts the limit of the current phase.
func (c *call) Watching() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.phase == 0 {
		if c.phase = curfew.PhaseConnect; c.hook.poolIsFull(c.ahead) {
			c.phase = curfew.PhasePool
		}
	}
	c.watched = true
	c.attempt.Enter(c.phase)
}

// Interrupted implements [lookout.Owner].
func (c *call) Interrupted() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.socket.interrupt(c)
}

// uses notes the socket that c is about to write to.
func (c *call) uses(s *socket) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.socket != s {
		c.socket.disown(c)
		c.socket = s
	}
}

// end frees what c holds, once go-redis has returned.
func (c *call) end() {
	c.returned.Store(true)
	c.hook.calls.remove(c)
	c.Stop()
	c.uses(nil)
}
