package check

import "fmt"

func (j *judge) noTimeout() {
	for _, c := range j.Calls {
		if !c.From.Config.Plain || c.Timeout() != Forever || c.From.allowed.enforced != Forever {
			continue
		}
		if c.Route != nil && !c.Route.implied {
			j.report(c, c.Route.endless(c.String(), Error))
			continue
		}
		j.report(c, Finding{
			Severity: Error, At: c.Config.Source.Position(),
			Message:    fmt.Sprintf("%v can wait for ever.", c),
			Arithmetic: fmt.Sprintf("no timeout on the call, on %s or in a manifest = no limit", c.From.Name),
			Fix:        fmt.Sprintf("Give the call a timeout, or run %s behind curfew proxy.", c.From.Name),
		})
	}
	for _, r := range j.routes {
		if len(r.calls) == 0 && !r.guarded && !r.implied && r.perAttempt().Value == Forever {
			j.report(r, r.endless("A request on "+r.String(), Warning))
		}
	}
}

// endless describes a wait on a route that has no timeout.
func (r *Route) endless(who string, severity Severity) Finding {
	key := r.System.keys().timeout
	f := Finding{
		Severity: severity, At: r.Timeout.At,
		Message: who + " can wait for ever.",
		Fix:     fmt.Sprintf("Set %s to how long callers will wait.", key),
	}
	switch {
	case r.Timeout.Written:
		f.Arithmetic = "a timeout of 0s turns it off = no limit"
	case r.AttemptTimeout.Written:
		f.At, f.Arithmetic = r.AttemptTimeout.At, fmt.Sprintf("%s of 0s turns it off, and %s is not set = no limit", r.System.keys().attemptTimeout, key)
	case r.unspecified:
		f.Severity, f.Message = max(severity, Warning), who+" has no timeout, unless the gateway has one of its own."
		f.Arithmetic = "no timeouts.request = left to the implementation, and Istio has no limit"
	case r.Attempts.Value == 1 && r.System == Istio && r.AttemptTimeout.At != r.At && r.AttemptTimeout.At != r.Attempts.At:
		f.Arithmetic = "no timeout, and perTryTimeout does nothing without retries.attempts = no limit"
	default:
		f.Arithmetic = "no timeout, and Istio has none by default = no limit"
	}
	if r.delay > 0 {
		f.Arithmetic += fmt.Sprintf("; the route injects a delay of %s", Brief(r.delay))
	}
	return f
}

func (j *judge) connectTimeout() {
	for _, h := range j.hops {
		connect, response := h.ConnectTimeout, h.perAttempt().Value
		if response == Forever && h.call != nil {
			response = h.call.available().enforced
		}
		if h.route != nil && connect.Written {
			for _, c := range h.route.calls {
				response = min(response, c.AttemptTimeout().Value)
			}
		}
		if connect.Value == Forever || connect.Value < response {
			continue
		}
		f := Finding{
			Severity: Warning, At: connect.At,
			Message:    fmt.Sprintf("On %v, a host that cannot be reached uses up the time of an answer.", h),
			Arithmetic: fmt.Sprintf("connect timeout %s ≥ response timeout %s", Brief(connect.Value), Brief(response)),
			Fix:        fmt.Sprintf("Set %s to about %s, which leaves time to try another host.", h.System.keys().connectTimeout, Brief(response/3)),
		}
		if !connect.Written {
			f.Severity, f.At, f.Arithmetic = Advice, h.perAttempt().At, "Istio's default "+f.Arithmetic
		}
		j.report(h.subject(), f)
	}
}

func (j *judge) tightTimeout() {
	for _, s := range j.Services {
		if own := s.timeout(); own.Written && own.Value <= s.P99 {
			j.report(s, s.cutShort(s.Name+"'s timeout", own))
		}
	}
	for _, c := range j.Calls {
		limit := c.AttemptTimeout()
		if limit.Value == Forever || limit.Value > c.To.P99 {
			continue
		}
		f := c.To.cutShort("The timeout of "+c.String(), limit)
		if f.Severity == Warning && c.Config.Fallback {
			f.Severity = Advice // to trade the tail for a fallback is a fair choice
		}
		j.report(c, f)
	}
}

// cutShort describes a limit within the normal latency of s.
func (s *Service) cutShort(what string, limit Limit) Finding {
	f := Finding{
		Severity: Warning, At: limit.At,
		Message:    fmt.Sprintf("%s is within the normal latency, so it fails requests on a good day.", what),
		Arithmetic: fmt.Sprintf("%s ≤ %s's p99 of %s", Brief(limit.Value), s.Name, Brief(s.P99)),
		Fix:        fmt.Sprintf("Raise it well above %s. To cut the tail, hedge instead.", Brief(s.P99)),
	}
	if limit.Value <= s.Median {
		f.Severity, f.Arithmetic = Error, fmt.Sprintf("%s ≤ %s's median of %s", Brief(limit.Value), s.Name, Brief(s.Median))
	}
	if share := s.latency.over(limit.Value); share > 0 {
		f.Arithmetic += fmt.Sprintf("; about %s take longer", percent(share))
	}
	return f
}
