package check

import (
	"cmp"
	"math"
	"time"

	"github.com/curfew-go/curfew/curfewconfig"
)

// The engine's defaults.
const (
	curfewTimeout    = 15 * time.Second
	curfewAttempts   = 3
	curfewRetryRatio = 0.1
	curfewMaxPause   = 30 * time.Second

	curfewHedgePercentile = 97
	curfewHedgeRatio      = 0.05
)

// A Setting is a value, and where it comes from.
type Setting[T any] struct {
	Value   T
	At      Position // of the value or, for a default, of where it would go
	Written bool     // not a default
}

// A Limit is a timeout. None is [Forever], however its file spells that.
type Limit = Setting[time.Duration]

// limitAt returns the timeout that was read from a path of keys. Zero is none.
func limitAt(d time.Duration, at curfewconfig.Source, path ...string) Limit {
	return Limit{cmp.Or(d, Forever), at.At(path...).Position(), d > 0}
}

func shorter(a, b Limit) Limit {
	if b.Value < a.Value {
		return b
	}
	return a
}

// A System is what carries out a [Layer].
type System string

// The systems.
const (
	Curfew     System = "curfew"
	Plain      System = "plain"
	Istio      System = "Istio"
	GatewayAPI System = "Gateway API"
)

// Repeats says after what a Layer tries again. Each includes those before it.
type Repeats uint8

// The kinds of failure.
const (
	Unsent      Repeats = iota // only when the callee got nothing
	Unavailable                // also after some failures: gRPC's "unavailable", a reset, a 429
	Failures                   // also after a 5xx or an attempt's timeout
)

func (r Repeats) String() string { return [...]string{"unsent", "unavailable", "failures"}[r] }

// A Backoff is how a Layer draws its pauses.
type Backoff uint8

// The kinds of pause.
const (
	Jittered Backoff = iota // at random, from a window that starts at Pause and doubles
	AtLeast                 // Pause or more
	Fixed                   // exactly Pause, which may be zero
)

// A Layer is one program's timeouts and retries for a call, with its defaults
// and its meaning of zero applied.
type Layer struct {
	System System

	Timeout, AttemptTimeout, ConnectTimeout Limit

	Attempts Setting[int] // including the first
	Repeats  Repeats
	Pause    Setting[time.Duration]
	MaxPause time.Duration
	Backoff  Backoff

	Budget     Setting[float64] // the retries that a call earns; zero means no budget
	MaxRetries int              // the most retries in flight; zero means no limit

	MaxConcurrent int // zero means no limit that matters
}

// ownLayer returns what a service's own code does about a call.
func ownLayer(caller *curfewconfig.Service, c *curfewconfig.Call) *Layer {
	at, retry := c.Source, c.Retry
	l := &Layer{
		System:         Plain,
		Timeout:        limitAt(c.Timeout, at, "timeout"),
		AttemptTimeout: shorter(limitAt(c.AttemptTimeout, at, "attemptTimeout"), limitAt(c.FirstByteTimeout, at, "firstByteTimeout")),
		ConnectTimeout: limitAt(c.ConnectTimeout, at, "connectTimeout"),
		Attempts:       Setting[int]{cmp.Or(retry.Attempts, 1), at.At("retry", "attempts").Position(), retry.Attempts > 0},
		Repeats:        Failures,
		Pause:          Setting[time.Duration]{retry.Pause, at.At("retry", "pause").Position(), retry.Pause > 0},
		MaxPause:       cmp.Or(retry.MaxPause, max(curfewMaxPause, retry.Pause)),
		Budget:         Setting[float64]{At: at.At("retry", "budget", "off").Position(), Written: at.Has("retry", "budget")},
		MaxConcurrent:  c.MaxConcurrent,
	}
	if !caller.Plain {
		l.System, l.Attempts.Value = Curfew, cmp.Or(retry.Attempts, curfewAttempts)
		if !c.SafeToRepeat() {
			l.Repeats = Unsent
		}
	}
	if retry.Off {
		l.Attempts.Value = 1
	}
	if !retry.Budget.Off && (l.Budget.Written || !caller.Plain) {
		l.Budget.Value = cmp.Or(retry.Budget.Ratio, curfewRetryRatio)
	}
	switch {
	case retry.NoPause:
		l.Backoff, l.Pause.At = Fixed, at.At("retry", "noPause").Position()
	case c.NoJitter:
		l.Backoff, l.Pause.At = Fixed, at.At("noJitter").Position()
	case caller.Plain && retry.Pause == 0:
		l.Backoff = Fixed
	}
	return l
}

// retries reports whether l repeats requests that reached the callee.
func (l *Layer) retries() bool { return l.Attempts.Value > 1 && l.Repeats > Unsent }

// factor returns how many requests a failing callee gets for each call.
func (l *Layer) factor() float64 {
	switch {
	case !l.retries():
		return 1
	case l.Budget.Value > 0:
		return min(1+l.Budget.Value, float64(l.Attempts.Value))
	}
	return float64(l.Attempts.Value)
}

// perAttempt returns the limit on a first attempt.
func (l *Layer) perAttempt() Limit { return shorter(l.Timeout, l.AttemptTimeout) }

// pauses returns the mean time of the pauses between so many attempts. Default
// pauses are short or shrink to fit, so they count as nothing.
func (l *Layer) pauses(attempts int) time.Duration {
	if !l.Pause.Written {
		return 0
	}
	if l.Backoff != Jittered {
		return times(l.Pause.Value, attempts-1)
	}
	var sum time.Duration
	left := attempts - 1
	for window := l.Pause.Value; left > 0 && window < l.MaxPause; window = times(window, 2) {
		sum, left = plus(sum, window/2), left-1
	}
	return plus(sum, times(l.MaxPause/2, left))
}

// hang returns how long l waits for a callee that hangs, if whatever is beneath
// l gives up after inner.
func (l *Layer) hang(inner time.Duration) time.Duration {
	attempts := 1
	if l.Repeats == Failures {
		attempts = l.Attempts.Value
	}
	return min(l.Timeout.Value, plus(times(min(l.AttemptTimeout.Value, inner), attempts), l.pauses(attempts)))
}

// Forever is a time without limit. Sums and products stop there.
const Forever time.Duration = math.MaxInt64

func plus(a, b time.Duration) time.Duration { return a + min(b, Forever-a) }

func minus(a, b time.Duration) time.Duration {
	if a == Forever {
		return Forever
	}
	return max(a-b, 0)
}

func times(d time.Duration, n int) time.Duration {
	if n > 0 && d > Forever/time.Duration(n) {
		return Forever
	}
	return d * time.Duration(n)
}
