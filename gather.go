package curfew

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/curfew-go/curfew/internal/clock"
	"github.com/curfew-go/curfew/internal/cutoff"
)

const defaultGatherConcurrent = 1000

// GatherOptions say how long [Gather] waits, and for what. The zero value waits
// for every part, until the caller's deadline.
type GatherOptions struct {
	// Timeout limits all parts together. The caller's deadline applies if it is
	// earlier. Zero means the caller's deadline or, if there is none, 15 seconds.
	Timeout time.Duration

	// MaxConcurrent is the most parts that run at once. Required parts start
	// first. Zero means 1,000, which bounds memory and delays no ordinary page.
	MaxConcurrent int

	// Quorum is how many parts are enough. Gather returns as soon as that many
	// have arrived, among them every required one, and fails as soon as they
	// cannot. Zero means to wait for all.
	Quorum int

	// Degradation counts the results, as degraded if an optional part failed or
	// was late. It also sets the time that is kept back to use such a result.
	// Nil means the default reserve, and no counts.
	Degradation *Degradation
}

// Validate returns an error that names the first wrong field, if there is one.
func (o GatherOptions) Validate() error {
	c := checker{prefix: "GatherOptions."}
	c.duration("Timeout", o.Timeout)
	c.count("MaxConcurrent", o.MaxConcurrent)
	c.count("Quorum", o.Quorum)
	return c.err
}

// A Part is one of the calls of a [Gather]. Make it with [Required] or [Optional].
type Part struct {
	name     string
	fn       partRunner
	into     any // a *T, for a fn that returns T
	required bool
}

// Required returns a part without which [Gather] fails. If fn succeeds in time,
// its value is stored in *into, unless into is nil.
func Required[T any](name string, into *T, fn func(context.Context) (T, error)) Part {
	p := Optional(name, into, fn)
	p.required = true
	return p
}

// Optional is like [Required] for a part that may be missing. Then *into keeps
// the value that it had, which can serve as a default.
func Optional[T any](name string, into *T, fn func(context.Context) (T, error)) Part {
	if fn == nil {
		return Part{name: name}
	}
	return Part{name: name, fn: partFunc[T](fn), into: into}
}

// Gathered says what became of the parts of a [Gather].
type Gathered struct {
	Arrived int
	Missing []MissingPart // in the order of the parts
}

// Err returns why the first missing part of that name is missing, or nil.
func (g Gathered) Err(name string) error {
	if i := slices.IndexFunc(g.Missing, func(m MissingPart) bool { return m.Name == name }); i >= 0 {
		return g.Missing[i].Err
	}
	return nil
}

// A MissingPart is a part whose value was not stored.
type MissingPart struct {
	Index int // among the parts, from 0
	Name  string

	// Err is the part's own error. If Gather stopped waiting first, it is an
	// [*Error] that says why, and whether the part had started.
	Err error
}

// Gather runs parts concurrently under one deadline, and waits for all of them,
// for a quorum, or for whatever arrives in time. It fails as soon as a required
// part does, or a quorum is out of reach. With or without an error, the result
// says what is missing and why.
//
// Optional parts are given up shortly before the caller's deadline, so that a
// partial result can still be used. Required parts and a quorum get all the time.
//
// When Gather returns, the parts' context has ended. Gather does not wait for
// parts that are still running, and their values are never stored. A panic in a
// part is logged with its stack and, unless Gather has returned, reaches the caller.
func Gather(ctx context.Context, o GatherOptions, parts ...Part) (Gathered, error) {
	required, err := o.checkParts(parts)
	if err != nil {
		return Gathered{}, err
	}
	g := &gathering{
		d:        cmp.Or(o.Degradation, &noDegradation),
		quorum:   o.Quorum,
		queue:    partQueue{parts: parts},
		fates:    make([]partFate, len(parts)),
		required: required,
		culprit:  -1,
	}
	last := g.begin(ctx, o.Timeout)
	g.run(cmp.Or(o.MaxConcurrent, defaultGatherConcurrent), last)

	result, err := g.result(ctx)
	if o.Degradation != nil {
		g.count(ctx, result, err)
	}
	return result, err
}

// noDegradation supplies the defaults where nothing is counted.
var noDegradation Degradation

// checkParts validates o with parts, and returns how many of them are required.
func (o GatherOptions) checkParts(parts []Part) (required int, err error) {
	for i, p := range parts {
		if p.fn == nil {
			return 0, fmt.Errorf("curfew: part %d (%q) of Gather has no function", i, p.name)
		}
		if p.required {
			required++
		}
	}
	if o.Quorum > len(parts) {
		return 0, fmt.Errorf("curfew: GatherOptions.Quorum is %d, but must not exceed the number of parts (%d)", o.Quorum, len(parts))
	}
	return required, o.Validate()
}

// begin makes the parts' contexts, and returns the limit of the required parts.
func (g *gathering) begin(ctx context.Context, timeout time.Duration) (last limit) {
	now := clock.Now()
	callers := callersLimit(ctx, scopeOf(ctx).request, now)
	own := noLimit
	if timeout > 0 || callers.at == clock.Never {
		own = limitAfter(now, cmp.Or(timeout, defaultTimeout), optionTimeout)
	}
	last = callers.earlier(own)
	g.limit = last
	if g.quorum == 0 && g.required < len(g.fates) {
		g.limit = g.d.keepBack(callers, now).earlier(own)
	}
	if g.required == 0 {
		last = g.limit
	}

	if last.at == callers.at {
		g.ctx = cutoff.At(ctx, clock.Never)
	} else {
		g.ctx = cutoff.At(ctx, last.at)
	}
	if g.optional = g.ctx; g.limit.at < last.at {
		g.optional = cutoff.At(g.ctx, g.limit.at)
	}
	return last
}
