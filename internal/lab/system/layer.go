package system

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/curfew-go/curfew/internal/backoff"
	"github.com/curfew-go/curfew/internal/budget"
	"github.com/curfew-go/curfew/internal/clock"
)

// A sender takes a request towards its server.
type sender func(context.Context, message) reply

// A layer is a Habit that runs. It reads none of curfew's signals, and so owes
// nothing to the engine that it is compared with.
type layer struct {
	*Habit
	from *server
	next sender

	budget             budget.Budget
	calls              atomic.Uint64
	inFlight, retrying atomic.Int64
}

// budgetBurst is the retries that a budget lets a quiet caller save up.
const budgetBurst = 10

func (l *layer) send(ctx context.Context, m message) reply {
	l.calls.Add(1)
	return within(ctx, l.Timeout, func(ctx context.Context) reply {
		start := clock.Now()
		r := l.attempt(ctx, m)
		for retry := 1; !r.ok() && retry <= l.Retries && l.mayRetry(ctx, start); retry++ {
			l.retrying.Add(1)
			if sleep(ctx, l.pause(retry)) {
				r = l.attempt(ctx, m)
			}
			l.retrying.Add(-1)
		}
		return r
	})
}

func (l *layer) attempt(ctx context.Context, m message) reply {
	defer l.inFlight.Add(-1)
	if n := l.inFlight.Add(1); l.MaxConcurrent > 0 && n > int64(l.MaxConcurrent) {
		return failure()
	}
	return within(ctx, l.AttemptTimeout, func(ctx context.Context) reply {
		if deadline, ok := ctx.Deadline(); ok && l.SendsDeadline {
			m.Timeout, m.HasTimeout = time.Until(deadline), true
		}
		if r := l.next(ctx, m); ctx.Err() == nil {
			return r
		}
		return failure()
	})
}

func (l *layer) mayRetry(ctx context.Context, start clock.Instant) bool {
	switch {
	case ctx.Err() != nil, l.MaxRetrying > 0 && l.retrying.Load() >= int64(l.MaxRetrying):
		return false
	case l.Budget > 0 && !l.budget.Take(budget.Terms{Ratio: l.Budget, Burst: budgetBurst}, l.calls.Load(), start, clock.Now()):
		return false
	}
	return l.from.trial.count()
}

func (l *layer) pause(retry int) time.Duration {
	if !l.Jitter {
		return min(l.Pause, forever)
	}
	window := backoff.Window(l.Pause, min(cmp.Or(l.MaxPause, forever), forever), retry)
	return time.Duration(float64(window) * l.from.draw((*rand.Rand).Float64))
}
