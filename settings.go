package curfew

import (
	"cmp"
	"errors"
	"time"

	"github.com/curfew-go/curfew/internal/breaker"
	"github.com/curfew-go/curfew/internal/budget"
	"github.com/curfew-go/curfew/internal/pace"
)

// The defaults. Each is explained on the field that overrides it.
const (
	defaultTimeout       = 15 * time.Second
	defaultPoolTimeout   = time.Second
	defaultConnect       = 2 * time.Second
	defaultStall         = 15 * time.Second
	defaultMaxMargin     = 50 * time.Millisecond
	defaultMaxConcurrent = 10_000
	defaultMaxWait       = 50 * time.Millisecond
	defaultAttempts      = 3
	defaultFirstPause    = 2 * time.Second
	defaultMaxPause      = 30 * time.Second
	defaultMaxBodyBytes  = 64 << 10
	defaultRetryRatio    = 0.1
	defaultHedgeRatio    = 0.05
	defaultBurst         = 10
	defaultMinCalls      = 20
)

// settings is a valid Policy with the values derived from it. It is immutable.
type settings struct {
	Policy
	attempts      int
	maxConcurrent int
	retryTerms    budget.Terms
	hedgeTerms    budget.Terms
	rule          breaker.Rule
	rate          pace.Rate
}

func newSettings(p Policy) (*settings, error) {
	if err := p.Validate(); err != nil {
		return nil, err
	}
	s := &settings{
		Policy:        p.clone(),
		attempts:      cmp.Or(p.Retry.Attempts, defaultAttempts),
		maxConcurrent: cmp.Or(p.MaxConcurrent, defaultMaxConcurrent),
		retryTerms:    p.Retry.Budget.terms(defaultRetryRatio),
		rule: breaker.Rule{
			InARow:   p.Breaker.FailuresInARow,
			Rate:     p.Breaker.FailureRate,
			MinCalls: cmp.Or(p.Breaker.MinCalls, defaultMinCalls),
			OpenFor:  p.Breaker.OpenFor,
		},
	}
	if p.Hedge != nil {
		s.hedgeTerms = p.Hedge.Budget.terms(defaultHedgeRatio)
	}
	if l := p.RateLimit; l != nil {
		const century = float64(100 * 365 * 24 * time.Hour)
		s.rate.Interval = time.Duration(float64(time.Second) / l.PerSecond)
		s.rate.Slack = time.Duration(min(float64(s.rate.Interval)*float64(max(l.Burst-1, 0)), century))
	}
	return s, nil
}

func (b Budget) terms(defaultRatio float64) budget.Terms {
	return budget.Terms{Ratio: cmp.Or(b.Ratio, defaultRatio), Burst: float64(cmp.Or(b.Burst, defaultBurst))}
}

// retries reports whether retrying is this hop's job.
func (s *settings) retries() bool { return !s.Retry.Off && s.attempts > 1 }

// clone returns a copy of p that shares no options with it.
func (p Policy) clone() Policy {
	if p.RateLimit != nil {
		p.RateLimit = new(*p.RateLimit)
	}
	if p.Hedge != nil {
		p.Hedge = new(*p.Hedge)
	}
	return p
}

var errSharedOverride = errors.New("curfew: a policy for one call cannot set MaxConcurrent, Breaker, RateLimit, " +
	"Hedge, Retry.Budget or ObserveOnly, which all calls to a dependency share")

// overriddenBy returns s with the fields that are set in o, for one call.
func (s *settings) overriddenBy(o *Policy) (*settings, error) {
	if o.MaxConcurrent != 0 || o.Breaker != (Breaker{}) || o.RateLimit != nil || o.Hedge != nil || o.Retry.Budget != (Budget{}) || o.ObserveOnly {
		return nil, errSharedOverride
	}
	p := s.Policy
	p.Timeout = cmp.Or(o.Timeout, p.Timeout)
	p.AttemptTimeout = cmp.Or(o.AttemptTimeout, p.AttemptTimeout)
	p.PoolTimeout = cmp.Or(o.PoolTimeout, p.PoolTimeout)
	p.ConnectTimeout = cmp.Or(o.ConnectTimeout, p.ConnectTimeout)
	p.FirstByteTimeout = cmp.Or(o.FirstByteTimeout, p.FirstByteTimeout)
	p.StallTimeout = cmp.Or(o.StallTimeout, p.StallTimeout)
	p.Margin = cmp.Or(o.Margin, p.Margin)
	p.MaxWait = cmp.Or(o.MaxWait, p.MaxWait)
	p.HonorsKeys = o.HonorsKeys || p.HonorsKeys
	p.Logger = cmp.Or(o.Logger, p.Logger)
	if o.Retry != (Retry{}) {
		p.Retry = o.Retry
		p.Retry.Budget = s.Retry.Budget
	}
	if o.Classify != nil {
		p.Classify = o.Classify
	}
	if o.OnEvent != nil {
		p.OnEvent = o.OnEvent
	}
	return newSettings(p)
}
