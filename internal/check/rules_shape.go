package check

import (
	"cmp"
	"fmt"
	"strings"
)

func (j *judge) poolExhaustion() {
	var atDefaults []string
	for _, s := range j.Services {
		workers := s.pool()
		if workers == 0 || s.Load == 0 {
			continue
		}
		byDefault := false
		for _, c := range s.Calls {
			hold := c.hold()
			switch held := s.Load * hold.Seconds(); {
			case held < float64(workers) || c.bulkhead() > 0 && c.bulkhead() < workers:
			case !s.Config.Plain && c.Timeout() == Forever && !s.allowed.most.limit.Written:
				byDefault = true
			default:
				j.report(c, c.exhausts(workers, held))
			}
		}
		if byDefault {
			atDefaults = append(atDefaults, s.Name)
		}
	}
	if atDefaults != nil {
		j.notes = append(j.notes, fmt.Sprintf("A hung dependency can hold the workers of %s until the breaker opens; a timeout or maxConcurrent shortens that.",
			strings.Join(abridge(atDefaults), ", ")))
	}
}

// pool returns how many requests s serves at once, or zero for any number.
func (s *Service) pool() int { return tighter(s.Config.Workers, s.Config.MaxConcurrent) }

func (c *Call) bulkhead() (slots int) {
	for _, l := range c.Layers() {
		slots = tighter(slots, l.MaxConcurrent)
	}
	return slots
}

// tighter returns the lower of two limits, where zero is none.
func tighter(a, b int) int { return min(cmp.Or(a, b), cmp.Or(b, a)) }

func (c *Call) exhausts(workers int, held float64) Finding {
	s, hold := c.From, c.hold()
	arithmetic := fmt.Sprintf("%s/s × %s = %s waiting ≥ %d workers", Count(s.Load), Brief(hold), Count(held), workers)
	if hold == Forever {
		arithmetic = fmt.Sprintf("%s/s with no timeout takes all %d workers", Count(s.Load), workers)
	}
	fix := fmt.Sprintf("Lower its timeout to below %ss", significant(float64(workers)/s.Load))
	if workers > 1 {
		fix += fmt.Sprintf(`, or give the call a bulkhead such as "maxConcurrent: %d"`, workers/2)
	}
	return Finding{
		Severity: Warning, At: c.Config.Source.Position(), Arithmetic: arithmetic, Fix: fix + ".",
		Message: fmt.Sprintf("If %s hangs, requests that wait for it take every worker of %s.", c.To.Name, s.Name),
	}
}

func (j *judge) fanOut() {
	for _, s := range j.Services {
		allowed := 1 - cmp.Or(s.Config.Goal.Share, 0.99)
		for _, stage := range s.stages {
			worst, met, width := stage[0], 1.0, 0
			var terms []string
			for _, c := range stage {
				if c.SlowShare > worst.SlowShare {
					worst = c
				}
				if n := c.FanOut * c.Times; c.SlowShare > 0 {
					met, width = met*(1-c.SlowShare), width+c.FanOut
					terms = append(terms, strings.TrimSuffix(fmt.Sprintf("(1 − %s)^%d", significant(c.slow), n), "^1"))
				}
			}
			const rounding = 1e-9
			if width < 2 || 1-met <= allowed+rounding {
				continue
			}
			j.report(worst, Finding{
				Severity: Warning, At: worst.Config.Source.At("fanOut").Position(),
				Message: fmt.Sprintf("%s waits for the slowest of %d calls, so %s of its requests miss its goal of %s.",
					s.Name, width, percent(1-met), Brief(s.Config.Goal.Latency)),
				Arithmetic: fmt.Sprintf("%s of calls to %s take over %s; 1 − %s = %s > %s allowed", percent(worst.slow), worst.To.Name,
					Brief(min(worst.within, worst.Timeout())), strings.Join(abridge(terms), " × "), percent(1-met), percent(allowed)),
				Fix: `Hedge the call with "hedge: {}", answer without the slowest (a timeout and a fallback), or make fewer calls.`,
			})
		}
	}
}

func (j *judge) noFallback() {
	for _, c := range j.Calls {
		if c.Config.Optional && !c.Config.Fallback {
			j.report(c, Finding{
				Severity: Warning, At: c.Config.Source.At("optional").Position(),
				Message:    fmt.Sprintf("%s could do without %s, but fails when it does.", c.From.Name, c.To.Name),
				Arithmetic: fmt.Sprintf("100%% of %s's failures = failures of %s", c.To.Name, c.From.Name),
				Fix:        `Answer without it, as with curfew.Fallback, and write "fallback: true".`,
			})
		}
	}
}

func (j *judge) cycle() {
	for _, c := range j.Calls {
		if c.ClosesCycle() {
			j.report(c, Finding{
				Severity: Warning, At: c.Config.Source.At("to").Position(), Path: c.cycle,
				Message:    fmt.Sprintf("%v closes a circle, so under load %s waits for itself.", c, c.To.Name),
				Arithmetic: fmt.Sprintf("1 request holds 2 or more of %s's workers at once", c.To.Name),
				Fix:        "Move what both need into a service of its own, or send this call through a queue.",
			})
		}
	}
}
