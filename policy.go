package curfew

import (
	"context"
	"log/slog"
	"time"
)

// A Policy says how to call one dependency. The zero value is the recommended
// setting.
type Policy struct {
	// Timeout limits the whole call: every wait, attempt and pause, and the
	// last byte of a body. The caller's deadline applies if it is earlier.
	// Zero means the caller's deadline or, if there is none, 15 seconds, since
	// people give up about then. That default does not cut a moving transfer.
	Timeout time.Duration

	// AttemptTimeout limits one attempt, leaving time for another.
	// Zero means the time left, because a slow answer may be worth the wait.
	AttemptTimeout time.Duration

	// PoolTimeout limits the wait for a connection from a full pool.
	// Zero means 1 second, and at most half of the time left.
	PoolTimeout time.Duration

	// ConnectTimeout limits name lookup, dialling and the handshake.
	// Zero means 2 seconds, and at most a third of the time left while another
	// attempt could follow.
	ConnectTimeout time.Duration

	// FirstByteTimeout limits the wait for an answer to a request that has
	// been sent. Zero means the time left.
	FirstByteTimeout time.Duration

	// StallTimeout limits a gap in an upload or a download.
	// Zero means 15 seconds, and no limit for an event stream.
	StallTimeout time.Duration

	// Margin is kept back from the time announced to the callee, so that its
	// answer can still arrive. Zero means 2% of the time left, at most 50 ms.
	Margin time.Duration

	// MaxConcurrent is the bulkhead: the most attempts in flight. Set it below
	// the number of your workers, if that is fixed.
	// Zero means 10,000, which bounds memory and refuses no healthy traffic.
	MaxConcurrent int

	// MaxWait limits the wait for a bulkhead slot. Zero means 50 ms, at most a
	// tenth of the time left, and no wait while the dependency is stuck: a
	// waiting call holds its caller's worker.
	MaxWait time.Duration

	// Retry says when a call is repeated.
	Retry Retry

	// Hedge sends further copies of slow calls that are safe to repeat. Nil means
	// none, since it runs the function given to [DoIdempotent] twice at once.
	Hedge *Hedge

	// Breaker says when calls are refused because the dependency is down.
	Breaker Breaker

	// RateLimit spaces attempts out. Nil means no limit.
	RateLimit *RateLimit

	// HonorsKeys declares that the dependency removes duplicates by their
	// idempotency key, so that any request with such a key is safe to repeat.
	HonorsKeys bool

	// ObserveOnly lets through what the breaker, the bulkhead and the rate
	// limit would refuse, and counts it in [Stats].WouldRefuse. Timeouts,
	// retries and [Dependency.ForceOpen] still apply.
	ObserveOnly bool

	// Classify names the outcome of an attempt that gave an error. Returning
	// zero leaves it to the usual rules. Marks such as [Permanent] come first.
	Classify func(error) Outcome

	// OnEvent is told of every attempt, retry, call and change of the breaker.
	// It runs on the path of the call, concurrently, with no lock held.
	OnEvent func(context.Context, Event)

	// Logger gets a few lines every 10 seconds at most, and none while calls
	// succeed. Nil means [slog.Default].
	Logger *slog.Logger
}

// Retry configures repeats. Pauses are drawn at random from a window that
// doubles each time, and one that cannot fit before the deadline is not taken.
type Retry struct {
	// Off turns retries off here, and leaves them to the hops above.
	Off bool

	// Attempts is the most attempts of one call, including the first and any hedges.
	// Zero means 3.
	Attempts int

	// Pause is the window of the first pause. Zero means an eighth of the time
	// left, at most 2 seconds, which scales with the caller's patience.
	Pause time.Duration

	// MaxPause is the largest window. Zero means 30 seconds.
	MaxPause time.Duration

	// NoPause repeats at once, unless the callee asks for a pause.
	NoPause bool

	// MaxBodyBytes is how much of a body that can be read only once is kept
	// for a repeat. A longer one is sent once. Zero means 64 KiB.
	MaxBodyBytes int

	// Budget limits the retries of all calls together.
	Budget Budget
}

// A Budget limits extra attempts to a share of the successful ones: when many
// calls fail, repeating them is harm.
type Budget struct {
	// Off lets every call use all its attempts.
	Off bool

	// Ratio is the extra attempts that one success earns, from 0 to 1.
	// Zero means 0.1.
	Ratio float64

	// Burst is the most extra attempts that can be saved up, and the number at
	// the start. Zero means 10.
	Burst int
}

// Breaker configures the circuit breaker. By default it opens on an outage
// (three timeouts or twenty quick failures in a row, and more if failures were
// common before) but not on a high failure rate, since refusing everything is
// worse than serving a part.
type Breaker struct {
	// Off keeps the breaker closed, unless it is forced open.
	Off bool

	// FailuresInARow replaces the default rule: this many failures with no
	// success in between open the breaker.
	FailuresInARow int

	// FailureRate replaces the default rule: the breaker opens when this share
	// of about the last 100 attempts, from 0 to 1, has failed.
	FailureRate float64

	// MinCalls is how many attempts must end before FailureRate applies.
	// Zero means 20.
	MinCalls int

	// OpenFor is the time between probes. Zero means at most 250 ms under
	// traffic and 1 second without, so that recovery is noticed at once.
	OpenFor time.Duration
}

// A RateLimit spaces out the attempts of this process.
type RateLimit struct {
	// PerSecond is the steady rate. It must be set.
	PerSecond float64

	// Burst is how many attempts may start at once after a lull. Zero means 1.
	Burst int

	// MaxWait limits the wait for a turn; a call whose turn is further away is
	// refused at once. Zero means half of the time left.
	MaxWait time.Duration
}

// Validate returns an error that names the first wrong field, if there is one.
func (p Policy) Validate() error {
	c := checker{prefix: "Policy."}
	c.duration("Timeout", p.Timeout)
	c.duration("AttemptTimeout", p.AttemptTimeout)
	c.duration("PoolTimeout", p.PoolTimeout)
	c.duration("ConnectTimeout", p.ConnectTimeout)
	c.duration("FirstByteTimeout", p.FirstByteTimeout)
	c.duration("StallTimeout", p.StallTimeout)
	c.duration("Margin", p.Margin)
	c.below("Margin", p.Margin, "Timeout", p.Timeout)
	c.below("Margin", p.Margin, "AttemptTimeout", p.AttemptTimeout)
	c.count("MaxConcurrent", p.MaxConcurrent)
	c.duration("MaxWait", p.MaxWait)

	r := p.Retry
	c.count("Retry.Attempts", r.Attempts)
	c.duration("Retry.Pause", r.Pause)
	c.duration("Retry.MaxPause", r.MaxPause)
	c.require(r.MaxPause == 0 || r.Pause <= r.MaxPause, "Retry.Pause", r.Pause, "must not exceed Retry.MaxPause")
	c.require(!r.NoPause || r.Pause == 0, "Retry.Pause", r.Pause, "must be zero when Retry.NoPause is set")
	c.count("Retry.MaxBodyBytes", r.MaxBodyBytes)
	c.share("Retry.Budget.Ratio", r.Budget.Ratio)
	c.count("Retry.Budget.Burst", r.Budget.Burst)

	if h := p.Hedge; h != nil {
		c.duration("Hedge.Delay", h.Delay)
		c.require(h.Percentile == 0 || h.Percentile >= 1 && h.Percentile < 100, "Hedge.Percentile", h.Percentile, "must be at least 1 and below 100, such as 97")
		c.require(h.Percentile == 0 || h.Delay == 0, "Hedge.Percentile", h.Percentile, "has no effect with a fixed Hedge.Delay")
		c.share("Hedge.Budget.Ratio", h.Budget.Ratio)
		c.count("Hedge.Budget.Burst", h.Budget.Burst)
	}

	b := p.Breaker
	c.count("Breaker.FailuresInARow", b.FailuresInARow)
	c.share("Breaker.FailureRate", b.FailureRate)
	c.count("Breaker.MinCalls", b.MinCalls)
	c.require(b.MinCalls == 0 || b.FailureRate > 0, "Breaker.MinCalls", b.MinCalls, "has no effect without Breaker.FailureRate")
	c.duration("Breaker.OpenFor", b.OpenFor)

	if l := p.RateLimit; l != nil {
		c.require(l.PerSecond >= 1e-6 && l.PerSecond <= 1e9, "RateLimit.PerSecond", l.PerSecond, "must be between 0.000001 and 1,000,000,000")
		c.count("RateLimit.Burst", l.Burst)
		c.duration("RateLimit.MaxWait", l.MaxWait)
	}
	return c.err
}
