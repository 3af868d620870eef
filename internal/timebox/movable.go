package timebox

import (
	"context"
	"sync"
	"time"

	"github.com/curfew-go/curfew/internal/clock"
)

// A Movable is the extra state of a Context whose expiry can move: earlier for
// the limit of a phase, later while a transfer makes progress. What Deadline
// returns never moves.
type Movable struct {
	ctx      *Context
	deadline clock.Instant
	visible  bool

	mu     sync.Mutex
	timer  *time.Timer
	armed  clock.Instant   // when timer fires; zero until somebody waits
	unlink func() bool     // stops watching the parent
	onWake func()          // the wake method, bound once
	notify func()          // the callback of the standard context
	ended  context.Context // gives the error and the cause, once there are any
}

// Start begins c as a movable context. Its Deadline method returns (deadline,
// visible), so an invisible deadline still shows which contexts derive their
// lifetime from c.
func (m *Movable) Start(parent context.Context, c *Context, owner Owner, expiry, deadline clock.Instant, visible bool) {
	c.Start(parent, owner, expiry)
	c.movable = m
	m.ctx, m.deadline, m.visible = c, deadline, visible
}

// Move sets a new expiry and reports true, unless the old one has passed.
func (m *Movable) Move(now, expiry clock.Instant) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if now >= m.ctx.Expiry() || m.ended != nil || m.ctx.state.Load() > built {
		return false
	}
	m.ctx.expiry.Store(int64(expiry))
	// A timer that is too early costs one wake-up; resetting it would cost
	// something on every read of a body.
	if expiry < m.armed {
		m.arm(now)
	}
	return true
}

func (m *Movable) arm(now clock.Instant) {
	switch m.armed = m.ctx.Expiry(); {
	case m.armed == clock.Never:
	case m.timer == nil:
		m.timer = time.AfterFunc(m.armed.Sub(now), m.onWake)
	default:
		m.timer.Reset(m.armed.Sub(now))
	}
}

// standard builds the standard context. The context package has no way to
// cancel with DeadlineExceeded, so it is a child of a trigger that can.
func (m *Movable) standard() (context.Context, context.CancelFunc) {
	m.onWake = m.wake
	ctx, cancel := context.WithCancel((*trigger)(m))

	m.mu.Lock()
	defer m.mu.Unlock()
	m.arm(clock.Now())
	if m.ctx.parent.Done() != nil {
		m.unlink = context.AfterFunc(m.ctx.parent, m.onWake)
	}
	return ctx, cancel
}

// wake ends the context if it is due or its parent has ended.
func (m *Movable) wake() {
	c := m.ctx
	ended := c.parent
	if m.due() {
		ended = expiredWith(c.parent, c.owner.Cause())
	} else if ended.Err() == nil {
		return
	}

	m.mu.Lock()
	notify := m.notify
	if notify != nil {
		m.ended = ended
		m.disarm()
	}
	m.mu.Unlock()
	if notify != nil {
		notify()
		c.owner.Interrupted()
	}
}

// due reports whether the expiry has passed, and otherwise waits for it anew.
func (m *Movable) due() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := clock.Now()
	if m.notify != nil && now < m.ctx.Expiry() {
		m.arm(now)
	}
	return m.notify != nil && now >= m.ctx.Expiry()
}

func (m *Movable) disarm() {
	m.notify, m.armed = nil, 0
	if m.timer != nil {
		m.timer.Stop()
	}
	if m.unlink != nil {
		m.unlink()
	}
}

// A trigger is the parent of a Movable's standard context, its only child.
type trigger Movable

func (t *trigger) Deadline() (time.Time, bool) { return time.Time{}, false }

// Done only has to show that a trigger can end. The child learns of that through
// AfterFunc.
func (t *trigger) Done() <-chan struct{} { return neverClosed }

var neverClosed = make(chan struct{})

func (t *trigger) Err() error {
	if ended := t.ending(); ended != nil {
		return ended.Err()
	}
	return nil
}

func (t *trigger) Value(key any) any {
	if ended := t.ending(); ended != nil {
		return ended.Value(key)
	}
	return t.ctx.parent.Value(key)
}

func (t *trigger) ending() context.Context {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.ended
}

// AfterFunc spares the child a goroutine that watches Done.
func (t *trigger) AfterFunc(notify func()) (stop func() bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.notify = notify
	return t.stop
}

func (t *trigger) stop() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	waiting := t.notify != nil
	(*Movable)(t).disarm()
	return waiting
}
