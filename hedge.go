package curfew

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"github.com/curfew-go/curfew/internal/breaker"
	"github.com/curfew-go/curfew/internal/clock"
)

// Hedge configures hedged requests: when a call that is safe to repeat is slow,
// another copy is sent, the first answer wins, and the others are cancelled.
//
// Copies count towards [Retry].Attempts, go to other replicas if there are any,
// and are not sent while most calls are slow.
type Hedge struct {
	// Delay is a fixed time before the first copy, and between copies. Zero
	// means that it is learned from the last 512 calls, once there are 10.
	Delay time.Duration

	// Percentile is the latency percentile to learn as the delay, below 100.
	// Zero means 97, or four times the 75th if that is less.
	Percentile float64

	// Tied also sends a copy as soon as the call is found waiting in a queue.
	// The callee reports which copy it starts, and the other is withdrawn. If
	// the callee does not report, the call is only hedged.
	Tied bool

	// Budget limits the hedges of all calls together. Its Ratio is 0.05 if zero.
	// A tied copy is not charged, since it replaces the first.
	Budget Budget
}

// A race runs attempts side by side, each on a goroutine of its own.
type race[T any] struct {
	rivals
	work    work[T]
	first   entry[T]
	running int

	// News for the caller, under mu. Channels and a select would cost more.
	news     sync.Cond
	finished *entry[T] // linked by next, the earliest first
	due      bool
}

// An entry is one attempt in a race.
type entry[T any] struct {
	result
	a        *Attempt
	value    T
	next     *entry[T]
	returned bool
	panic    any // if it has not returned: nil stands for runtime.Goexit
}

// maxRivals bounds the attempts in one race, whatever Retry.Attempts allows.
const maxRivals = 4

// attemptHedged is like work.attempt, but sends copies of a as they fall due.
// It returns the attempt that decides.
func attemptHedged[T any](c *call, w *work[T], a *Attempt, r *result) (T, *Attempt) {
	h, timing, start := c.s.Hedge, c.d.timing.Load(), a.start
	var value T
	if delay := cmp.Or(h.Delay, timing.Delay()); h.Tied || delay > 0 && !timing.Congested() && c.mayCopy() {
		race := &race[T]{work: *w}
		race.tied, race.timing, race.news.L = h.Tied, timing, &race.mu
		e := race.run(c, a, delay)
		value, a, *r = e.value, e.a, e.result
	} else {
		value = w.attempt(a, r)
	}
	if r.Outcome == OutcomeAnswered {
		// If a copy won, the first attempt would have taken at least this long.
		timing.Observe(r.at, r.at.Sub(start), h.Percentile)
	}
	return value, a
}

func (r *race[T]) run(c *call, first *Attempt, delay time.Duration) *entry[T] {
	r.first.a = first
	r.start(&r.first)
	hedgeAt, tieAt := dueAfter(c.now, delay), clock.Never
	if r.tied {
		tieAt = dueAfter(c.now, r.timing.QueuedAfter())
	}
	timer := time.AfterFunc(min(hedgeAt, tieAt).Sub(c.now), r.ring)
	defer timer.Stop()

	var best *entry[T]
	for r.running > 0 {
		e := r.await()
		if e == nil {
			switch c.now = clock.Now(); {
			case c.now < min(hedgeAt, tieAt): // called off meanwhile
			case tieAt <= hedgeAt:
				tieAt = clock.Never
				r.copy(c, copyTied)
			default:
				if hedgeAt = clock.Never; r.copy(c, copyHedge) {
					hedgeAt = dueAfter(c.now, delay)
				}
			}
			timer.Reset(min(hedgeAt, tieAt).Sub(c.now))
			continue
		}
		c.mayHaveRun = c.mayHaveRun || !e.Unsent
		if e.Spent || e.Final || e.Outcome == OutcomeRefused {
			hedgeAt, tieAt = clock.Never, clock.Never
		}
		if best = r.better(best, e); r.hasWon(e.a) {
			return r.end(c, e)
		}
	}
	return best
}

// await returns an entry that has finished, or nil if the timer has rung.
func (r *race[T]) await() *entry[T] {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.finished == nil && !r.due {
		r.news.Wait()
	}
	e := r.finished
	if e == nil {
		r.due = false
		return nil
	}
	r.finished = e.next
	r.running--
	return e
}

func (r *race[T]) ring() {
	r.mu.Lock()
	r.due = true
	r.mu.Unlock()
	r.news.Signal()
}

func (r *race[T]) finish(e *entry[T]) {
	r.mu.Lock()
	last := &r.finished
	for *last != nil {
		last = &(*last).next
	}
	*last = e
	r.mu.Unlock()
	r.news.Signal()
}

// dueAfter returns the instant d after now, or never if d is not known.
func dueAfter(now clock.Instant, d time.Duration) clock.Instant {
	if d == 0 {
		return clock.Never
	}
	return now.Add(d)
}

func (r *race[T]) start(e *entry[T]) {
	r.running++
	r.join(e.a)
	go r.attempt(e)
}

func (r *race[T]) attempt(e *entry[T]) {
	defer func() {
		if !e.returned {
			// The caller gets the value, if it still waits, but never this stack.
			if e.panic = recover(); e.panic != nil {
				cmp.Or(e.a.s.Logger, slog.Default()).LogAttrs(context.Background(), slog.LevelError, "curfew: a hedged function panicked",
					slog.String("dependency", e.a.d.name), slog.String("panic", withoutSecrets(fmt.Sprint(e.panic))), slog.String("stack", string(debug.Stack())))
			}
		}
		r.finish(e)
	}()
	e.value = r.work.attempt(e.a, &e.result)
	e.returned = true
}

// copy starts a further attempt, if that is allowed and needs no waiting.
func (r *race[T]) copy(c *call, kind copyKind) bool {
	if !r.wants(kind) || !c.admitCopy(kind) {
		return false
	}
	a := c.newAttempt(false)
	a.ranBefore, a.copy = true, kind
	if kind == copyTied {
		a.repeat = false // only one of the two will run
	}
	c.d.counts.hedges.Add(1)
	r.start(&entry[T]{a: a})
	if hook := c.s.OnEvent; hook != nil {
		hook(c.ctx, Event{Kind: EventHedge, Name: c.d.name, Dependency: c.d, Attempt: c.attempts, Duration: c.now.Sub(c.start)})
	}
	return true
}

func (c *call) mayCopy() bool { return c.attempts < c.s.attempts && !c.repeats() }

func (c *call) admitCopy(kind copyKind) bool {
	d := c.d
	state := d.breaker.State()
	if !c.mayCopy() || c.ctx.Err() != nil || c.left() <= 0 || state != breaker.Closed && state != breaker.ForcedClosed {
		return false
	}
	charged := kind == copyHedge && !c.s.Hedge.Budget.Off
	if kind == copyHedge && d.timing.Load().Congested() || !d.bulkhead.TryAcquire() {
		return false
	}
	ok := !charged || d.hedgeBudget.Take(c.s.hedgeTerms, d.answered(), c.start, c.now)
	if ok && c.s.RateLimit != nil {
		if _, ok = d.pacer.Reserve(c.s.rate, c.now, 0); !ok && charged {
			d.hedgeBudget.Refund()
		}
	}
	if !ok {
		d.bulkhead.Release()
	}
	return ok
}

// better returns the entry that tells more about the call, and frees the other.
func (r *race[T]) better(earlier, later *entry[T]) *entry[T] {
	if earlier == nil {
		return later
	}
	if !r.hasWon(later.a) && !earlier.a.lost.Load() && (later.a.lost.Load() || later.Unsent && !earlier.Unsent) {
		earlier, later = later, earlier
	}
	r.discard(earlier)
	return later
}

func (r *race[T]) discard(e *entry[T]) {
	if r.work.discard != nil && e.returned {
		r.work.discard(e.a, e.value)
	}
	_ = e.a.End(Verdict{})
}

// end follows up a win, by an answer or by a panic.
func (r *race[T]) end(c *call, winner *entry[T]) *entry[T] {
	// An adapter's attempts return at once when cancelled, and use its input. A
	// user's function may be deaf, which must not undo the gain.
	for r.work.discard != nil && r.running > 0 {
		if e := r.await(); e != nil {
			r.discard(e)
		}
	}
	switch {
	case winner.panic != nil:
		panic(winner.panic)
	case !winner.returned:
		runtime.Goexit()
	case winner.a.copy != copyNone:
		c.d.counts.hedgeWins.Add(1)
	}
	if r.tied && !winner.a.started.Load() {
		r.timing.NeverStarted()
	}
	return winner
}
