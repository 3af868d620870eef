// Package lookout notices the end of a context at almost no cost to a quick call.
//
// Waiting on a context takes a timer and a dozen allocations, which is a tenth
// of a database's round trip on a fast network. So a [Context] starts to wait
// only when its [Lookout] finds it still running, which most never are.
package lookout

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Delay is the longest that a Context goes unwatched, and so the most by which
// it can be late for a cancellation.
const Delay = 10 * time.Millisecond

// A Lookout shares one timer among contexts. The zero value is ready to use,
// and nothing runs while it is idle.
type Lookout struct {
	mu    sync.Mutex
	fresh []*Context // not yet watched
	timer *time.Timer
	due   bool // timer is set
}

func (l *Lookout) add(c *Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c.index = len(l.fresh)
	l.fresh = append(l.fresh, c)
	switch {
	case l.timer == nil:
		l.timer = time.AfterFunc(Delay, l.sweep)
	case !l.due:
		l.timer.Reset(Delay)
	}
	l.due = true
}

func (l *Lookout) remove(c *Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	last := len(l.fresh) - 1
	if c.index > last || l.fresh[c.index] != c {
		return
	}
	moved := l.fresh[last]
	moved.index, l.fresh[c.index] = c.index, moved
	l.fresh[last], l.fresh = nil, l.fresh[:last]
}

func (l *Lookout) sweep() {
	l.mu.Lock()
	running := l.fresh
	l.fresh, l.due = nil, false
	l.mu.Unlock()
	for _, c := range running {
		c.Watch()
	}
}

// An Owner is the value in which a Context is embedded. Each method is called
// at most once, and never once [Context.Stop] has returned.
type Owner interface {
	// Watching reports that the Context is about to wait on its parent.
	Watching()
	// Interrupted reports that the parent has ended.
	Interrupted()
}

// A Context ends soon after its parent, or when it is stopped.
type Context struct {
	parent  context.Context
	owner   Owner
	lookout *Lookout
	index   int // in lookout.fresh, under its lock
	done    chan struct{}
	ended   atomic.Bool

	mu      sync.Mutex
	err     error       // set before ended
	unwatch func() bool // nil until it is watched
}

// Start begins c, whose parent expires after left. If that is too soon for l,
// c is watched at once.
func (c *Context) Start(parent context.Context, l *Lookout, left time.Duration, owner Owner) {
	c.parent, c.owner, c.lookout, c.done = parent, owner, l, make(chan struct{})
	if left < Delay {
		c.Watch()
	} else {
		l.add(c)
	}
}

// Watch makes c wait on its parent from now on.
func (c *Context) Watch() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unwatch == nil && c.err == nil {
		c.owner.Watching()
		c.unwatch = context.AfterFunc(c.parent, c.interrupt)
	}
}

func (c *Context) interrupt() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.end(c.parent.Err()) {
		c.owner.Interrupted()
	}
}

// Stop ends c, and frees what it holds.
func (c *Context) Stop() {
	c.lookout.remove(c)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.end(context.Canceled) && c.unwatch != nil {
		c.unwatch()
	}
}

// end ends c with err, and reports whether it was live. The caller locks.
func (c *Context) end(err error) bool {
	if c.err != nil {
		return false
	}
	c.err = err
	c.ended.Store(true)
	close(c.done)
	return true
}

// Deadline implements [context.Context].
func (c *Context) Deadline() (time.Time, bool) { return c.parent.Deadline() }

// Done implements [context.Context].
func (c *Context) Done() <-chan struct{} { return c.done }

// Err implements [context.Context].
func (c *Context) Err() error {
	if !c.ended.Load() {
		return nil
	}
	<-c.done
	return c.err
}

// Value implements [context.Context].
func (c *Context) Value(key any) any { return c.parent.Value(key) }
