package curfew

import (
	"cmp"
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/curfew-go/curfew/internal/clock"
)

const logInterval = 10 * time.Second

// A throttle lets one line through each logInterval, and counts the rest.
type throttle struct {
	next    atomic.Int64 // a clock.Instant
	skipped atomic.Uint64
}

// warn logs a line and reports true, unless it is too soon. Attributes are
// built only for a line that is written.
func (t *throttle) warn(ctx context.Context, l *slog.Logger, now clock.Instant, msg string, attrs func() []slog.Attr) bool {
	next := t.next.Load()
	if int64(now) < next || !t.next.CompareAndSwap(next, int64(now.Add(logInterval))) {
		t.skipped.Add(1)
		return false
	}
	all := attrs()
	if skipped := t.skipped.Swap(0); skipped > 0 {
		all = append(all, slog.Uint64("more_since_last", skipped))
	}
	cmp.Or(l, slog.Default()).LogAttrs(ctx, slog.LevelWarn, msg, all...)
	return true
}

type dependencyLog struct {
	failures, openings throttle
	saidOpen           atomic.Bool
}

func (dl *dependencyLog) failure(ctx context.Context, l *slog.Logger, now clock.Instant, err *Error) {
	dl.failures.warn(ctx, l, now, "curfew: call failed", func() []slog.Attr {
		return []slog.Attr{
			slog.String("dependency", err.Dependency),
			slog.String("reason", err.Reason.String()),
			slog.String("error", err.Error()),
		}
	})
}

// breaker leaves out probes, and the closing of a breaker whose opening it left out.
func (dl *dependencyLog) breaker(ctx context.Context, l *slog.Logger, name string, from, to BreakerState) {
	attr := slog.String("dependency", name)
	switch {
	case from == BreakerClosed && to == BreakerOpen:
		if dl.openings.warn(ctx, l, clock.Now(), "curfew: breaker open", func() []slog.Attr { return []slog.Attr{attr} }) {
			dl.saidOpen.Store(true)
		}
	case to == BreakerOpen, to == BreakerHalfOpen:
	case dl.saidOpen.Swap(false), from >= BreakerForcedOpen, to >= BreakerForcedOpen:
		cmp.Or(l, slog.Default()).LogAttrs(ctx, slog.LevelInfo, "curfew: breaker "+to.String(), attr)
	}
}
