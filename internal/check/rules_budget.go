package check

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// exceeds says how grave it is that a time is not below what a has left, and on
// which path. If the deadline is heeded, and some path does leave that long,
// the only harm is that the others end earlier.
func (a allowance) exceeds(d time.Duration) (w wait, severity Severity, ok bool) {
	switch {
	case d == Forever || d < a.least.left:
		return w, 0, false
	case a.least.dropped:
		return a.least, Error, true
	case d >= a.most.left:
		return a.least, Warning, true
	}
	return a.least, Advice, true
}

func (j *judge) innerTimeout() {
	for _, s := range j.Services {
		own := limitAt(s.Config.Timeout, s.Config.Source, "timeout")
		// To cap only its more patient callers is what a service's timeout is for.
		if w, severity, ok := s.arrival.exceeds(own.Value); ok && severity != Advice {
			j.report(s, w.outlasted(severity, s.Name+"'s timeout", own, w.path))
		}
	}
	for _, c := range j.Calls {
		limit := c.outerTimeout()
		if w, severity, ok := c.available().exceeds(limit.Value); ok {
			j.report(c, w.outlasted(severity, "The timeout of "+c.String(), limit, w.path.to(c.To.Name)))
		}
	}
	for _, h := range j.hops {
		if (h.Attempts.Value == 1 || h.unasked()) && h.AttemptTimeout.Value != Forever && h.AttemptTimeout.Value > h.Timeout.Value {
			k := h.System.keys()
			j.report(h.subject(), Finding{
				Severity: Warning, At: h.AttemptTimeout.At,
				Message:    fmt.Sprintf("On %v, one attempt is given longer than the whole call.", h),
				Arithmetic: fmt.Sprintf("%s %s > %s %s", k.attemptTimeout, Brief(h.AttemptTimeout.Value), k.timeout, Brief(h.Timeout.Value)),
				Fix:        fmt.Sprintf("Lower %s to %s or less.", k.attemptTimeout, Brief(h.Timeout.Value)),
			})
		}
	}
}

// outerTimeout returns the limit on the whole call or, failing that, on an attempt.
func (c *Call) outerTimeout() Limit {
	whole := c.Own.Timeout
	if c.Route != nil {
		whole = shorter(whole, c.Route.Timeout)
	}
	if whole.Value == Forever {
		return c.AttemptTimeout()
	}
	return whole
}

// outlasted describes a limit that is not below w.
func (w wait) outlasted(severity Severity, what string, limit Limit, path *trail) Finding {
	effect := map[Severity]string{
		Error:   "so work goes on after the caller has left",
		Warning: "so it never fires, and leaves no time to answer",
		Advice:  "on this path, where the deadline ends the call first",
	}[severity]
	fix := fmt.Sprintf("Lower it to below %s, or raise the timeout at %v.", Brief(w.left), w.limit.At)
	if w.left == 0 {
		fix = fmt.Sprintf("Raise the timeout at %v; the work before this uses it up.", w.limit.At)
	}
	return Finding{
		Severity: severity, At: limit.At, Path: path.steps(), Fix: fix,
		Message:    fmt.Sprintf("%s is not below the time that is left, %s.", what, effect),
		Arithmetic: fmt.Sprintf("%s ≥ %v", Brief(limit.Value), w),
	}
}

func (j *judge) overBudget() {
	for _, s := range j.Services {
		if len(s.stages) == 0 || len(s.stages) == 1 && !s.loops() {
			continue
		}
		sum, terms, over := s.worstCase()
		// Calls that take exactly the budget do not add up to more than it.
		w, severity, ok := s.allowed.exceeds(min(sum, Forever-1) - 1)
		if !ok || over == nil {
			continue
		}
		j.report(over, Finding{
			Severity: max(severity, Warning), At: over.Config.Source.Position(), Path: w.path.to(over.To.Name).steps(),
			Message:    fmt.Sprintf("%s's calls in turn can take longer than it has, which leaves too little for %s.", s.Name, over.To.Name),
			Arithmetic: fmt.Sprintf("%s = %s > %v", strings.Join(abridge(terms), " + "), Brief(sum), w),
			Fix:        fmt.Sprintf("Take %s off the calls' timeouts, make calls in parallel, or raise the timeout at %v.", Brief(sum-w.left), w.limit.At),
		})
	}
}

func (s *Service) loops() bool {
	return slices.ContainsFunc(s.Calls, func(c *Call) bool { return c.Times > 1 })
}

// worstCase adds up the service's own work and its stages, each at its timeout
// or, with none, at its median. It returns the call at which the budget runs
// out, or nil if one timeout alone is too long, which is another rule's finding.
func (s *Service) worstCase() (sum time.Duration, terms []string, over *Call) {
	if sum = s.Calls[0].Start; sum > 0 {
		terms = append(terms, Brief(sum)+" (own work)")
	}
	for _, stage := range s.stages {
		var (
			longest *Call
			each    time.Duration
		)
		for _, c := range stage {
			d := c.Timeout()
			if d == Forever {
				d = c.usual()
			} else if _, _, alone := c.available().exceeds(c.outerTimeout().Value); alone {
				return 0, nil, nil
			}
			if longest == nil || times(d, c.Times) > times(each, longest.Times) {
				longest, each = c, d
			}
		}
		if each == 0 {
			continue
		}
		term := fmt.Sprintf("%s (%s)", Brief(each), longest.To.Name)
		if longest.Times > 1 {
			term = fmt.Sprintf("%d × %s", longest.Times, term)
		}
		terms = append(terms, term)
		if sum = plus(sum, times(each, longest.Times)); over == nil && sum > s.Budget {
			over = longest
		}
	}
	return sum, terms, over
}

func (j *judge) attemptsCannotFit() {
	for _, h := range j.hops {
		if h.Attempts.Value == 1 || h.unasked() {
			continue
		}
		each, room, whose := h.AttemptTimeout.Value, h.Timeout.Value, h.System.keys().timeout+" "+Brief(h.Timeout.Value)
		c := h.call
		if h.route != nil && len(h.route.calls) > 0 {
			c = h.route.calls[0]
		}
		if each == Forever {
			if each = 0; c != nil && h.Attempts.Written {
				each = c.usual()
			}
		}
		if room == Forever && c != nil {
			w := c.available().most.within(c.Own.Timeout, c.From.Name+"'s call timeout of")
			room, whose = w.left, w.String()
		}
		attempts := h.Attempts.Value
		if !h.Attempts.Written {
			attempts = 2 // nobody asked for more, so it is enough if a second can start
		}
		pauses := h.pauses(attempts)
		need, relation := plus(times(each, attempts), pauses), ">"
		if !h.Attempts.Written {
			attempts, need, relation = 1, plus(each, pauses), "≥"
		}
		// If not even one attempt fits, that is another rule's finding.
		tight := h.AttemptTimeout.Value == Forever && each >= room
		if need < room || need == room && relation == ">" || room == Forever || room == 0 || tight {
			continue
		}
		j.report(h.subject(), h.cannotFit(attempts, each, pauses, relation+" "+whose))
	}
}

func (h hop) cannotFit(attempts int, each, pauses time.Duration, limit string) Finding {
	var terms []string
	if each > 0 {
		terms = append(terms, fmt.Sprintf("%d × %s", attempts, Brief(each)))
	}
	if pauses > 0 {
		terms = append(terms, Brief(pauses)+" of pauses")
	}
	need, k := Brief(plus(times(each, attempts), pauses)), h.System.keys()
	f := Finding{
		Severity: Warning, At: h.Attempts.At,
		Message:    fmt.Sprintf("The %d attempts of %v cannot all be made in time.", h.Attempts.Value, h),
		Arithmetic: fmt.Sprintf("%s = %s %s", strings.Join(terms, " + "), need, limit),
		Fix:        fmt.Sprintf("Lower %s, %s or the pause, or allow more than %s.", k.attempts, k.attemptTimeout, need),
	}
	if !h.Attempts.Written {
		f.At = h.AttemptTimeout.At
	}
	if h.route != nil {
		f.Arithmetic += h.countsRetries()
	}
	return f
}

// countsRetries explains why a mesh makes one attempt more than is written.
func (l *Layer) countsRetries() string {
	return fmt.Sprintf("; %d retries make %d attempts", l.Attempts.Value-1, l.Attempts.Value)
}

func (j *judge) droppedDeadline() {
	for _, s := range j.Services {
		w := s.arrival.least
		called := slices.ContainsFunc(s.Callers, func(c *Call) bool { return !c.ClosesCycle() })
		if s.heedsDeadline() || len(s.Calls) == 0 || !called || w.left == Forever {
			continue
		}
		longest := s.Calls[0]
		for _, c := range s.Calls {
			if c.hold() > longest.hold() {
				longest = c
			}
		}
		j.report(s, Finding{
			Severity: Warning, At: s.Config.Source.At("plain").Position(), Path: w.path.to(longest.To.Name).steps(),
			Message:    fmt.Sprintf("%s drops the deadline, so it and the services below work on for callers who have left.", s.Name),
			Arithmetic: fmt.Sprintf("%s gets %v, but waits for %s with %s", s.Name, w, longest.To.Name, Brief(longest.hold())),
			Fix:        fmt.Sprintf(`Run %s with curfew or behind curfew proxy. If it does pass deadlines on, write "passesDeadline: true".`, s.Name),
		})
	}
}

// hold returns how long a request waits on c if the callee hangs.
func (c *Call) hold() time.Duration {
	wait := c.Timeout()
	if c.Config.Fallback {
		wait = times(wait, c.Times) // the loop goes on
	}
	return min(wait, c.available().enforced)
}
