package curfew

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/curfew-go/curfew/internal/clock"
)

const defaultMaxReserve = time.Second

// DegradationOptions say when an answer is degraded, and who hears of it. The
// zero value is the recommended setting.
type DegradationOptions struct {
	// Reserve is kept back from the caller's deadline, to make the degraded
	// answer and deliver it. Zero means a tenth of the time left, at most
	// 1 second. Set it if a fallback is known to need more.
	Reserve time.Duration

	// Classify is as in [Policy]: an error for which it returns OutcomeAnswered
	// is a proper answer, and is never covered up.
	Classify func(error) Outcome

	// OnDegraded is told of each degraded answer, with the failure behind it.
	// It runs on the path of the call, concurrently, with no lock held.
	OnDegraded func(ctx context.Context, name string, cause error)

	// Logger gets a line every 10 seconds at most while answers are degraded.
	// Nil means [slog.Default].
	Logger *slog.Logger
}

// Validate returns an error that names the first wrong field, if there is one.
func (o DegradationOptions) Validate() error {
	c := checker{prefix: "DegradationOptions."}
	c.duration("Reserve", o.Reserve)
	return c.err
}

// A Degradation is a place where a program has decided to give a lesser answer
// rather than none. It counts how often that happens, so make one and keep it.
// It is safe for concurrent use.
//
// An error that is a proper answer is never covered up. Besides those of [Do],
// that is a gRPC status that does not blame the server, redis.Nil, and a SQL
// error about the data, a constraint or a privilege.
type Degradation struct {
	name       string
	options    DegradationOptions
	classifier settings
	log        throttle

	full, degraded, failed atomic.Uint64
}

// NewDegradation returns a Degradation whose name appears in logs and counts.
// It panics if o is not valid.
func NewDegradation(name string, o DegradationOptions) *Degradation {
	if err := o.Validate(); err != nil {
		panic(err)
	}
	return &Degradation{name: name, options: o, classifier: settings{Policy: Policy{Classify: o.Classify}}}
}

// DegradationStats is a snapshot of a [Degradation]. Counts start at its creation.
type DegradationStats struct {
	Name     string
	Full     uint64 // results, and errors that are a proper answer
	Degraded uint64 // lesser answers given in place of a failure
	Failed   uint64 // calls that got neither
}

// Stats returns the current counts.
func (d *Degradation) Stats() DegradationStats {
	return DegradationStats{Name: d.name, Full: d.full.Load(), Degraded: d.degraded.Load(), Failed: d.failed.Load()}
}

// keepBack returns the caller's limit less the reserve.
func (d *Degradation) keepBack(callers limit, now clock.Instant) limit {
	if callers.at == clock.Never {
		return callers
	}
	left := max(callers.at.Sub(now), 0)
	reserve := cmp.Or(d.options.Reserve, min(left/10, defaultMaxReserve))
	return limitAfter(now, max(left-reserve, 0), callers.option)
}

// isAnswer reports whether err is nil or a proper answer.
func (d *Degradation) isAnswer(err error) bool {
	if err == nil {
		return true
	}
	v := Verdict{Err: err}
	if _, failed := errors.AsType[*Error](err); failed {
		v.Outcome = OutcomeFailed // whatever its cause resembles
	} else if isProtocolAnswer(err) {
		v.Outcome = OutcomeAnswered
	}
	d.classifier.classify(&v)
	return v.Outcome == OutcomeAnswered
}

// record counts a degraded answer, and tells everybody concerned.
func (d *Degradation) record(ctx context.Context, cause error) {
	d.degraded.Add(1)
	d.log.warn(ctx, d.options.Logger, clock.Now(), "curfew: answer degraded", func() []slog.Attr {
		return []slog.Attr{slog.String("name", d.name), slog.String("cause", withoutSecrets(cause.Error()))}
	})
	if hook := d.options.OnDegraded; hook != nil {
		hook(ctx, d.name, cause)
	}
}
