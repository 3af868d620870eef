package check

import (
	"cmp"
	"math"
	"time"

	"github.com/curfew-go/curfew/curfewconfig"
)

// z99 is the 99th percentile of the standard normal distribution.
const z99 = 2.3263478740408408

// A latency is the time to answer: a fixed part, plus the slowest of some draws
// from one service's own work. For a service with no calls that is exact. With
// calls it keeps the longest tail and takes the rest at their medians, which
// understates the tail, so that it raises no false alarm.
type latency struct {
	fixed time.Duration
	work  curfewconfig.Latency
	draws float64
}

func constant(d time.Duration) latency { return latency{fixed: d, draws: 1} }

// sigma returns the spread of the log-normal curve, or zero if there is none.
func (l latency) sigma() float64 {
	if l.work.P99 == 0 {
		return 0
	}
	return math.Log(float64(l.work.P99)/float64(l.work.Median)) / z99
}

// over returns the share of answers that take longer than t.
func (l latency) over(t time.Duration) float64 {
	if t < l.fixed {
		return 1
	}
	t -= l.fixed
	var p float64
	if sigma := l.sigma(); sigma > 0 {
		p = math.Erfc(math.Log(float64(t)/float64(l.work.Median))/sigma/math.Sqrt2) / 2
	} else if l.work.Median > t {
		p = 1
	}
	p *= 1 - l.work.SlowShare
	if l.work.Slow > t {
		p += l.work.SlowShare
	}
	return anyOf(p, l.draws)
}

// anyOf returns the chance that at least one of n tries has the chance p.
func anyOf(p, n float64) float64 { return -math.Expm1(n * math.Log1p(-min(p, 1))) }

// quantile returns the time that the share q of answers stays within.
func (l latency) quantile(q float64) time.Duration {
	const rounding = 1 + 1e-9
	tail, slow := anyOf(1-q, 1/l.draws), l.work.SlowShare // of one draw
	if tail*rounding < slow {
		return plus(l.fixed, l.work.Slow)
	}
	z := math.Sqrt2 * math.Erfcinv(2*min(max((tail-slow)/(1-slow), 1e-15), 0.999))
	t := float64(l.work.Median) * math.Exp(z*l.sigma())
	if slow > 0 {
		t = min(t, float64(l.work.Slow))
	}
	return plus(l.fixed, time.Duration(math.Round(min(t, huge))))
}

func (l latency) median() time.Duration { return l.quantile(0.5) }

// excess measures the tail, far enough out to see what a fan-out would bring in.
func (l latency) excess() time.Duration { return l.quantile(0.999) - l.median() }

// latency returns the time that the caller spends on c.
func (c *Call) latency() latency {
	if c.ClosesCycle() {
		return constant(0)
	}
	l, one := c.To.latency, c.To.Median
	if c.cutsTail() {
		return constant(times(min(one, c.Timeout()), c.Times))
	}
	l.draws = min(l.draws*float64(c.FanOut), huge)
	// Of calls in turn, one may be the slowest of them all; the rest are ordinary.
	l.fixed = plus(l.fixed, times(l.median(), c.Times-1))
	l.draws = min(l.draws*float64(c.Times), huge)
	return l
}

// cutsTail reports whether the caller gets by without waiting for a slow answer.
func (c *Call) cutsTail() bool {
	return c.hedged() || c.retriedAfter() != Forever || c.Config.Fallback && c.Timeout() != Forever
}

func (c *Call) hedged() bool { return c.Config.Hedge != nil && c.Config.SafeToRepeat() }

// retriedAfter returns when a slow attempt is given up for another.
func (c *Call) retriedAfter() time.Duration {
	after := Forever
	for _, l := range c.Layers() {
		if l.Attempts.Value > 1 && l.Repeats == Failures && l.AttemptTimeout.Value < l.Timeout.Value {
			after = min(after, l.AttemptTimeout.Value)
		}
	}
	return after
}

func (s *Service) predictLatency() {
	longest := latency{work: s.Config.Latency, draws: 1}
	elapsed := longest.median()
	for _, stage := range s.stages {
		slowest, wildest := time.Duration(0), constant(0)
		for _, c := range stage {
			l := c.latency()
			c.Start, slowest = elapsed, max(slowest, l.median())
			if l.quantile(0.999) > wildest.quantile(0.999) {
				wildest = l
			}
		}
		elapsed = plus(elapsed, slowest)
		// A tail counts only as far as it outlasts the others of its stage.
		if wildest.quantile(0.999)-slowest > longest.excess() {
			longest = wildest
			longest.fixed = plus(longest.fixed, stage[0].Start)
		} else {
			longest.fixed = plus(longest.fixed, slowest)
		}
	}
	if elapsed > longest.median() && longest.excess() == 0 {
		longest = constant(elapsed)
	}
	s.latency, s.Median, s.P99 = longest, elapsed, max(elapsed, longest.quantile(0.99))
}

// predictGoal works out how often waiting for each call breaks the goal.
func (s *Service) predictGoal() {
	goal := s.Config.Goal.Latency
	if goal == 0 {
		return
	}
	own := latency{work: s.Config.Latency, draws: 1}
	usual := own.median()
	for _, stage := range s.stages {
		usual = plus(usual, usualTime(stage))
	}
	met := 1 - own.over(minus(goal, usual-own.median()))
	for _, stage := range s.stages {
		within := minus(goal, usual-usualTime(stage))
		for _, c := range stage {
			if !c.ClosesCycle() {
				c.within = minus(within, times(c.To.Median, c.Times-1))
				c.slow = c.over(c.within)
				c.SlowShare = anyOf(c.slow, float64(c.FanOut)*float64(c.Times))
				met *= 1 - c.SlowShare
			}
		}
	}
	s.MissShare = 1 - met
}

// usualTime returns the time of a stage in which no call is slower than its median.
func usualTime(stage []*Call) (d time.Duration) {
	for _, c := range stage {
		d = max(d, times(min(c.usual(), c.Timeout()), c.Times))
	}
	return d
}

// over returns the share of single calls that leave the caller without an
// answer after t.
func (c *Call) over(t time.Duration) float64 {
	callee, timeout := c.To.latency, c.Timeout()
	if c.Config.Fallback && timeout <= t {
		return 0
	}
	t = min(t, timeout)
	p := callee.over(t)
	if h := c.Config.Hedge; c.hedged() {
		delay := cmp.Or(h.Delay, callee.quantile(cmp.Or(h.Percentile, curfewHedgePercentile)/100))
		if h.Delay == 0 && h.Percentile == 0 {
			delay = min(delay, times(callee.quantile(0.75), 4))
		}
		hedged := p * callee.over(t-delay) * callee.over(t-times(delay, 2)) // two further copies
		if !h.Budget.Off {
			hedged = max(hedged, p-cmp.Or(h.Budget.Ratio, curfewHedgeRatio))
		}
		return hedged
	}
	if after := c.retriedAfter(); after < t {
		return callee.over(after) * callee.over(t-after)
	}
	return p
}

// usual returns the median time of one answer to c.
func (c *Call) usual() time.Duration {
	if c.ClosesCycle() {
		return 0
	}
	return c.To.Median
}
