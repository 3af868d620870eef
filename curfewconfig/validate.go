package curfewconfig

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/curfew-go/curfew/internal/spelling"
)

// maxCopies bounds times and fanOut.
const maxCopies = 1_000_000

// A validator finds values that are well formed but make no sense.
type validator struct{ problems }

// require notes "key rule" at the key, unless ok.
func (v *validator) require(ok bool, at Source, key, rule string) {
	if !ok {
		v.add(at.At(key), "%s %s", key, rule)
	}
}

func (f *File) validate(v *validator) {
	for _, s := range f.order {
		s.validate(v)
		for _, c := range s.Calls {
			c.validate(v, s)
			if f.Services[c.To] == nil && !v.full() {
				f.unknownCallee(v, c)
			}
		}
	}
}

func (f *File) unknownCallee(v *validator, c *Call) {
	at := c.Source.At("to").value()
	if c.To == "" {
		v.add(at, `a call needs "to", the name of the service that it calls`)
	} else if near, ok := spelling.Nearest(c.To, slices.Sorted(maps.Keys(f.Services))); ok {
		v.add(at, `no service is named %q; did you mean %q? If not, add it under "services"`, clip(c.To), near)
	} else {
		v.add(at, `no service is named %q; add "%s: {}" under "services"`, clip(c.To), clip(c.To))
	}
}

func (s *Service) validate(v *validator) {
	at := s.Source
	if !isName(s.Name) {
		v.add(at, "a service's name must be 1 to 253 bytes of printable text")
	}
	v.engine(at, s.Validate())
	s.Proxy.validate(v, at.At("proxy"))
	v.require(s.Plain || !s.PassesDeadline, at, "passesDeadline", `is for a service with "plain: true"; curfew always passes the deadline on`)
	v.require(s.Rate >= 0 && s.Rate <= 1e9, at, "rate", "must be between 0 and 1,000,000,000")
	v.require(s.Deadline >= 0, at, "deadline", "must not be negative")
	v.require(s.ErrorRate >= 0 && s.ErrorRate <= 1, at, "errorRate", "must be between 0 and 1, or 0% and 100%")
	v.require(s.Workers >= 0, at, "workers", "must not be negative")
	s.Latency.validate(v, at.At("latency"))
	s.Goal.validate(v, at.At("goal"))
	v.waivers(s.Waive)
	if len(s.Calls) > 0 {
		v.require(!s.Calls[0].Parallel, s.Calls[0].Source, "parallel", "starts a call together with the one before it, so leave it out of the first")
	}
}

func (c *Call) validate(v *validator, caller *Service) {
	at := c.Source
	v.engine(at, c.Validate())
	c.Proxy.validate(v, at.At("proxy"))
	v.require(c.Name == c.To || isName(c.Name), at, "name", "must be 1 to 253 bytes of printable text")
	// To Istio, zero attempts are no retries. To the engine they would be three.
	v.require(c.Retry.Attempts != 0 || !at.Has("retry", "attempts"), at.At("retry"), "attempts", `includes the first, so it cannot be 0; for no retries write "off: true"`)
	v.require(c.Times > 0 && c.Times <= maxCopies || !at.Has("times"), at, "times", "must be between 1 and 1,000,000")
	v.require(c.FanOut > 0 && c.FanOut <= maxCopies || !at.Has("fanOut"), at, "fanOut", "must be between 1 and 1,000,000")
	v.require(caller.Plain || !c.NoJitter, at, "noJitter", `is for a service with "plain: true"; curfew always draws its pauses at random`)
	v.waivers(c.Waive)
}

func (l Latency) validate(v *validator, at Source) {
	v.require(l.Median >= 0, at, "median", "must not be negative")
	v.require(l.P99 == 0 || l.Median > 0, at, "p99", `needs "median" beside it`)
	v.require(l.P99 == 0 || l.P99 >= l.Median, at, "p99", "must not be below the median")
	v.require(l.SlowShare >= 0 && l.SlowShare <= 1, at, "slowShare", "must be between 0 and 1, or 0% and 100%")
	v.require(l.SlowShare == 0 || l.Slow != 0, at, "slowShare", `needs "slow" beside it, the time that those requests take`)
	v.require(l.Slow == 0 || at.Has("slowShare"), at, "slow", `needs "slowShare" beside it`)
	v.require(l.Slow == 0 || l.Slow >= l.Median, at, "slow", "must not be below the median")
}

func (g Goal) validate(v *validator, at Source) {
	v.require(g.Latency >= 0, at, "latency", "must not be negative")
	v.require(g.Share >= 0 && g.Share < 1, at, "share", "must be above 0 and below 1, such as 0.99 or 99%")
	v.require(g.Share == 0 || g.Latency != 0, at, "share", `needs "latency" beside it`)
}

func (v *validator) waivers(waivers []Waiver) {
	for _, w := range waivers {
		v.require(w.Rule != "", w.Source, "rule", "must name the rule that is waived")
		v.require(strings.TrimSpace(w.Reason) != "", w.Source, "reason", "must say why the finding is acceptable")
	}
}

func isName(name string) bool {
	return name != "" && len(name) <= 253 && !strings.ContainsFunc(name, unicode.IsControl)
}

var (
	// goField matches `Retry.Pause` or `Admission.Routes["GET /"].Timeout`.
	goField = regexp.MustCompile(`\b[A-Z]\w*(?:\.[A-Z]\w*|\[\d+\]|\["(?:[^"\\]|\\.)*"\])*`)
	goStep  = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\w+`)
)

// engine notes an error from the engine's Validate, which names Go fields, in
// the words of the file and at the place of the first field.
func (v *validator) engine(at Source, err error) {
	if err == nil {
		return
	}
	var first []string
	message := goField.ReplaceAllStringFunc(strings.TrimPrefix(err.Error(), "curfew: "), func(field string) string {
		path := keysOf(field)
		if first == nil {
			first = path
		}
		return strings.Join(path, ".")
	})
	v.add(at.At(first...), "%s", message)
}

func keysOf(field string) (path []string) {
	for i, step := range goStep.FindAllString(field, -1) {
		if key, err := strconv.Unquote(step); err == nil {
			path = append(path, key)
		} else if i > 0 || step != "Policy" && step != "Admission" {
			path = append(path, keyFor(step))
		}
	}
	return path
}
