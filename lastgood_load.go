package curfew

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/curfew-go/curfew/internal/clock"
	"github.com/curfew-go/curfew/internal/cutoff"
)

// A sharedLoad is one run of a LastGood's load function. It lasts for as long
// as any caller waits for it.
type sharedLoad[V any] struct {
	start    clock.Instant
	deadline clock.Instant
	cancel   context.CancelFunc
	expired  <-chan struct{}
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
	failure := &Error{Dependency: c.d.name, Reason: ReasonTimeout}
	if ctx.Err() == nil && end.at > now {
		l := c.join(key, now, end.at.Sub(now), PriorityOf(ctx))
		defer c.leave(key, l)
		if l.wait(ctx, end.at) {
			l.mishap.repeat()
			l.passOnSpent(scopeOf(ctx))
			return l.value, l.err
		}
		failure.MayHaveRun = true
		if l.deadline < end.at && ctx.Err() == nil {
			failure.Option, failure.Limit = "LastGoodOptions.Timeout", brief(l.deadline.Sub(l.start))
			return value, failure
		}
	}
	if ctx.Err() == context.Canceled {
		failure.Reason, failure.Err = ReasonCanceled, context.Cause(ctx)
		return value, failure
	}
	return value, end.describe(failure)
}

// wait reports whether the load ends before end, ctx and its own timeout do.
func (l *sharedLoad[V]) wait(ctx context.Context, end clock.Instant) bool {
	short := cutoff.At(ctx, end)
	defer func() { short.Close(clock.Now()) }()
	select {
	case <-l.done:
	case <-short.Done():
	case <-l.expired:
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
	// One caller's low priority must not get the load refused for the others.
	ctx := WithPriority(context.Background(), max(p, PriorityNormal))
	ctx, l.cancel = context.WithDeadline(context.WithValue(ctx, scopeKey{}, &l.outer), l.deadline.Time())
	l.expired = ctx.Done()
	c.loads[key] = append(c.loads[key], l)
	c.begun++
	go c.run(ctx, key, l)
	return l
}

func (c *LastGood[K, V]) leave(key K, l *sharedLoad[V]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l.waiters--; l.waiters == 0 {
		l.cancel()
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
