package curfewredis

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/curfew-go/curfew"
)

// A call is the context under which go-redis runs one attempt. From what
// go-redis asks of it, it learns how far the attempt has come.
//
// Waiting on the attempt's own context costs several percent of a command on a
// fast network. So a call only starts to do that when its [registry] finds it
// still running, which most never are.
type call struct {
	hook     *hook
	attempt  *curfew.Attempt
	deadline time.Time // unique, see registry
	blocks   time.Time // until when the server may rightly stay silent, or zero
	ahead    int       // the calls that were running as it began
	done     chan struct{}
	ended    atomic.Bool // done is closed
	returned atomic.Bool // go-redis is done with it

	mu              sync.Mutex
	phase           curfew.Phase // zero until it has a connection
	handshakes      int          // in progress
	handshakeFailed bool
	sent            bool // or about to be
	socket          *socket
	unwatch         func() bool // nil until the attempt is watched
}

func (h *hook) start(a *curfew.Attempt, block time.Duration) *call {
	c := &call{hook: h, attempt: a, done: make(chan struct{})}
	if block > 0 {
		c.blocks = time.Now().Add(block)
	}
	deadline, _ := a.Context().Deadline()
	h.calls.add(c, deadline)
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

func (c *call) Done() <-chan struct{} { return c.done }

func (c *call) Err() error {
	if !c.ended.Load() {
		return nil
	}
	if err := c.attempt.Context().Err(); err != nil {
		return err
	}
	return context.Canceled
}

func (c *call) Value(key any) any {
	if key == c.hook {
		return c
	}
	return c.attempt.Context().Value(key)
}

// enter notes a phase, and tells the attempt if it is watched. The caller locks.
func (c *call) enter(phase curfew.Phase) {
	if c.phase != phase && c.unwatch != nil {
		c.attempt.Enter(phase)
	}
	c.phase = phase
}

// handshake sends one of the commands with which go-redis sets a connection up.
// They are part of the call that needs the connection.
func (c *call) handshake(ctx context.Context, send func(context.Context) error) (err error) {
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
	return send(ctx)
}

// watch starts the limit of the current phase, and makes c end with its attempt.
func (c *call) watch() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unwatch != nil || c.ended.Load() {
		return
	}
	if c.phase == 0 {
		if c.phase = curfew.PhaseConnect; c.hook.poolIsFull(c.ahead) {
			c.phase = curfew.PhasePool
		}
	}
	c.attempt.Enter(c.phase)
	c.unwatch = context.AfterFunc(c.attempt.Context(), c.interrupt)
}

func (c *call) interrupt() {
	if c.close() {
		c.mu.Lock()
		s := c.socket
		c.mu.Unlock()
		s.interrupt(c)
	}
}

// close ends the context, and reports whether it was live.
func (c *call) close() bool {
	live := c.ended.CompareAndSwap(false, true)
	if live {
		close(c.done)
	}
	return live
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
	c.close()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unwatch != nil {
		c.unwatch()
	}
	c.socket.disown(c)
}
