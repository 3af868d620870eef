package system

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/internal/backoff"
	"github.com/curfew-go/curfew/internal/budget"
	"github.com/curfew-go/curfew/internal/clock"
)

// A client is a Call that runs.
type client struct {
	*Call
	from, to *server

	// With curfew.
	dependency  *curfew.Dependency
	degradation *curfew.Degradation

	// Without.
	limits    *curfew.Dependency // see Habit.Limits
	budget    budget.Budget
	successes atomic.Uint64
}

// step makes the call as often as the file says.
func (c *client) step(ctx context.Context) (r reply) {
	for range c.Times {
		got := c.from.trial.atOnce(c.FanOut, func(int) reply { return c.call(ctx) })
		if !got.ok() {
			return got
		}
		r.degraded = r.degraded || got.degraded
	}
	return r
}

func (c *client) call(ctx context.Context) reply {
	if !c.from.trial.enter() {
		return failure()
	}
	defer c.from.trial.leave()

	if c.dependency == nil {
		r := c.callPlainly(ctx)
		if !r.ok() && c.Fallback && ctx.Err() == nil {
			return reply{degraded: true}
		}
		return r
	}
	var r reply
	if c.Fallback {
		answer, err := curfew.Fallback(ctx, c.degradation, c.begin, degrade)
		r.degraded, r.Err = answer.Value, err
	} else {
		r.degraded, r.Err = c.begin(ctx)
	}
	return r
}

func degrade(context.Context, error) (degraded bool, _ error) { return true, nil }

// begin runs the call through the engine, as an adapter does.
func (c *client) begin(ctx context.Context) (degraded bool, err error) {
	degraded, _, err = curfew.Begin(ctx, c.dependency, curfew.Operation[bool]{
		Traits:  curfew.Traits{Idempotent: c.Idempotent, Keyed: !c.Idempotent && c.Policy.HonorsKeys},
		Try:     c.try,
		Discard: func(*curfew.Attempt, bool) {},
	})
	return degraded, err
}

func (c *client) try(a *curfew.Attempt) (degraded bool, _ curfew.Verdict) {
	if a.Number() > 1 && !c.from.trial.count() {
		return false, failure().Verdict
	}
	m := message{Request: curfew.Request{Timeout: a.Timeout(), HasTimeout: true, Repeat: a.IsRepeat()}}
	if a.Tied() && c.to.gate != nil {
		m.started = a.Started
	}
	if c.Policy.FirstByteTimeout > 0 {
		a.Enter(curfew.PhaseFirstByte)
	}
	r := c.to.receive(a.Context(), m)
	return r.degraded, r.Verdict
}

// callPlainly follows the call's Habit. It reads none of curfew's signals, and
// repeats every failure while it has retries.
func (c *client) callPlainly(ctx context.Context) reply {
	ctx, cancel := within(ctx, c.Habit.Timeout)
	defer cancel()
	start := clock.Now()
	for retry := 1; ; retry++ {
		r := c.tryPlainly(ctx)
		if r.ok() {
			c.successes.Add(1)
			return r
		}
		if retry > c.Habit.Retries || !c.mayRetry(start) || !sleep(ctx, c.pause(retry)) || !c.from.trial.count() {
			return failure()
		}
	}
}

func (c *client) tryPlainly(ctx context.Context) reply {
	if c.limits == nil {
		return c.send(ctx)
	}
	r, err := curfew.Do(ctx, c.limits, func(ctx context.Context) (reply, error) {
		r := c.send(ctx)
		return r, r.Err
	})
	r.Err = err
	return r
}

func (c *client) send(ctx context.Context) reply {
	ctx, cancel := within(ctx, c.Habit.AttemptTimeout)
	defer cancel()
	var m message
	if c.from.PassesDeadline {
		deadline, ok := ctx.Deadline()
		m.Timeout, m.HasTimeout = time.Until(deadline), ok
	}
	if r := c.to.receive(ctx, m); r.ok() && ctx.Err() == nil {
		return r
	}
	return failure()
}

func (c *client) mayRetry(start clock.Instant) bool {
	b := c.Habit.Budget
	return b == curfew.Budget{} ||
		c.budget.Take(budget.Terms{Ratio: b.Ratio, Burst: float64(b.Burst)}, c.successes.Load(), start, clock.Now())
}

func (c *client) pause(retry int) time.Duration {
	h := &c.Habit
	if h.NoJitter || h.Pause == 0 {
		return h.Pause
	}
	window := backoff.Window(h.Pause, cmp.Or(h.MaxPause, forever), retry)
	return time.Duration(float64(window) * c.from.draw((*rand.Rand).Float64))
}
