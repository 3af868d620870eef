package curfew

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/curfew-go/curfew/internal/clock"
	"github.com/curfew-go/curfew/internal/cutoff"
	"github.com/curfew-go/curfew/internal/timebox"
)

// A sharedLoad is one run of a LastGood's load function. It lasts for as long
// as any caller waits for it.
type sharedLoad[V any] struct {
	start    clock.Instant
	deadline clock.Instant
	ctx      *timebox.Context
	outer    Attempt // stands for the callers, to learn whether retries were spent

	// The LastGood's lock guards these.
	waiters  int
	patience time.Duration // the longest that any of them came with

	done   chan struct{} // closed once the rest is set
	value  V
	err    error
	mishap *mishap
}

// await shares or starts a load of key, and waits for it until end.
func (c *LastGood[K, V]) await(ctx context.Context, key K, now clock.Instant, end limit) (value V, err error) {
	if ctx.Err() != nil || end.at <= now {
		return value, c.interruption(ctx, end, nil)
	}
	l := c.join(key, now, end.at.Sub(now), PriorityOf(ctx))
	defer c.leave(key, l)
	if !l.wait(ctx, now, end.at) {
		return value, c.interruption(ctx, end, l)
	}
	l.mishap.repeat()
	l.passOnSpent(scopeOf(ctx))
	return l.value, l.err
}

// interruption returns the error of a caller who stops waiting for l, which is
// nil if there was no time for a load.
func (c *LastGood[K, V]) interruption(ctx context.Context, end limit, l *sharedLoad[V]) *Error {
	err := &Error{Dependency: c.d.name, Reason: ReasonTimeout, MayHaveRun: l != nil}
	switch {
	case ctx.Err() == context.Canceled:
		err.Reason, err.Err = ReasonCanceled, context.Cause(ctx)
	case ctx.Err() == nil && l != nil && l.deadline < end.at:
		err.Option, err.Limit = "LastGoodOptions.Timeout", brief(l.deadline.Sub(l.start))
	default:
		return end.describe(err)
	}
	return err
}

// wait reports whether the load ends before end, ctx and its own timeout do.
func (l *sharedLoad[V]) wait(ctx context.Context, now, end clock.Instant) bool {
	var (
		expired <-chan struct{}
		late    <-chan time.Time
	)
	if l.deadline <= end {
		expired = l.ctx.Done()
	} else {
		timer := time.NewTimer(end.Sub(now))
		defer timer.Stop()
		late = timer.C
	}
	select {
	case <-l.done:
	case <-ctx.Done():
	case <-expired:
	case <-late:
	}
	select {
	case <-l.done:
		return l.err == nil || clock.Now() < l.deadline
	default:
		return false
	}
}

// passOnSpent tells the hops above a caller not to retry what the load has.
func (l *sharedLoad[V]) passOnSpent(s scope) {
	if !l.outer.spent.Load() {
		return
	}
	if s.request != nil {
		s.request.spent.Store(true)
	}
	if s.outer != nil {
		s.outer.spent.Store(true)
	}
}

// suits reports whether a newcomer should share l. timeout is the most that a
// load of its own would get. The caller locks.
func (l *sharedLoad[V]) suits(now clock.Instant, patience, timeout time.Duration) bool {
	left := l.deadline.Sub(now)
	// One caller's short deadline must not cut the time of another.
	hurried := left < patience && l.deadline < l.start.Add(timeout)
	// A load that has outlasted every caller's patience has probably hung.
	// Newcomers would keep it alive, and hide the dependency's recovery.
	hung := now.Sub(l.start) >= max(patience, l.patience)
	return left > 0 && !hurried && !hung
}

func (c *LastGood[K, V]) join(key K, now clock.Instant, patience time.Duration, p Priority) *sharedLoad[V] {
	c.mu.Lock()
	defer c.mu.Unlock()
	timeout := cmp.Or(c.options.Timeout, defaultTimeout)
	if loads := c.loads[key]; len(loads) > 0 {
		if l := loads[len(loads)-1]; l.suits(now, patience, timeout) {
			l.waiters, l.patience = l.waiters+1, max(patience, l.patience)
			return l
		}
	}

	// Pauses between retries scale with the deadline, so a far one would make
	// them outlast the callers. Twice the patience leaves all of it to a like
	// caller who joins late.
	if patience < timeout/2 {
		timeout = 2 * patience
	}
	l := &sharedLoad[V]{start: now, deadline: now.Add(timeout), waiters: 1, patience: patience, done: make(chan struct{})}
	ctx := context.WithValue(context.Background(), scopeKey{}, &l.outer)
	// One caller's low priority must not get the load refused for the others.
	if p > PriorityNormal {
		ctx = WithPriority(ctx, p)
	}
	l.ctx = cutoff.At(ctx, l.deadline)
	c.loads[key] = append(c.loads[key], l)
	c.begun++
	go c.run(l.ctx, key, l)
	return l
}

func (c *LastGood[K, V]) leave(key K, l *sharedLoad[V]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l.waiters--; l.waiters == 0 {
		l.ctx.Close(clock.Now())
		c.retire(key, l)
	}
}

func (c *LastGood[K, V]) run(ctx context.Context, key K, l *sharedLoad[V]) {
	returned, answered := false, false
	defer func() {
		if !returned {
			l.mishap = c.d.newMishap(ctx, c.d.name, recover())
		}
		c.finish(key, l, answered)
		close(l.done)
	}()
	l.value, l.err = refuseCursor(c.load(ctx, key))
	answered = c.d.isAnswer(l.err)
	returned = true
}

// finish keeps the answer of l, unless something newer is known of key.
func (c *LastGood[K, V]) finish(key K, l *sharedLoad[V], answered bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.Index(c.loads[key], l); i >= 0 && answered {
		c.loads[key] = slices.Delete(c.loads[key], 0, i) // they began earlier
		if l.err == nil {
			c.values.Put(key, goodValue[V]{value: l.value, loadedAt: clock.Now()}, 1)
		} else {
			c.values.Remove(key)
		}
	}
	c.retire(key, l)
}

// retire stops l from being shared or kept. The caller locks.
func (c *LastGood[K, V]) retire(key K, l *sharedLoad[V]) {
	if rest := slices.DeleteFunc(c.loads[key], func(other *sharedLoad[V]) bool { return other == l }); len(rest) > 0 {
		c.loads[key] = rest
	} else {
		delete(c.loads, key)
	}
}
