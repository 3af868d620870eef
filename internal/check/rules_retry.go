package check

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
)

func (j *judge) amplification() {
	sure := j.longestChains(func(c *Call) chain { return c.react(c.From.chains.sure, false).bare })
	reported := make(map[*Call]bool)
	for _, ch := range sure {
		severity := Warning
		if ch.product >= 10 {
			severity = Error
		}
		j.report(ch.last.call, ch.finding(severity))
		reported[ch.last.call] = true
	}
	for _, ch := range j.longestChains(func(c *Call) chain { return c.react(c.From.chains.possible, true).bare }) {
		if ch.last.unsure > 0 && !reported[ch.last.call] {
			f := ch.finding(Advice)
			f.Message = "If these are gRPC calls: " + f.Message
			f.Arithmetic += `; with no retries block, Istio makes 2 retries after "unavailable"`
			j.report(ch.last.call, f)
		}
	}
}

// longestChains returns the chains in which retries multiply, apart from those
// that are the beginning of another.
func (j *judge) longestChains(through func(*Call) chain) (found []chain) {
	continued := make(map[*Call]bool)
	for _, c := range j.Calls {
		if c.ClosesCycle() {
			continue
		}
		ch := through(c)
		if ch.last == nil || ch.last.call != c || ch.last.free < 2 {
			continue
		}
		doubles, before := false, ch.last
		for ; before != nil && before.call == c; before = before.before {
			doubles = doubles || before.layer.factor() >= 2
		}
		if doubles {
			found = append(found, ch)
			// A waiver for the end of a chain should not hide its beginning.
			if before != nil && c.waiver(j) == "" {
				continued[before.call] = true
			}
		}
	}
	return slices.DeleteFunc(found, func(ch chain) bool { return continued[ch.last.call] })
}

func (ch chain) finding(severity Severity) Finding {
	var factors []string
	for l := ch.last; l != nil; l = l.before {
		if len(factors) == maxShown {
			factors = append(factors, Count(l.upTo)+" (the hops before)")
			break
		}
		factors = append(factors, Count(l.layer.factor()))
	}
	slices.Reverse(factors)
	c := ch.last.call
	f := Finding{
		Severity: severity, At: ch.last.layer.Attempts.At, Path: ch.path.steps(),
		Message:    fmt.Sprintf("When %s fails, retries at %d layers bring it %s times its load.", c.To.Name, ch.last.free, Count(ch.product)),
		Arithmetic: fmt.Sprintf("%s = %s×", strings.Join(factors, " × "), Count(ch.product)),
		Fix:        fmt.Sprintf("Retry only at the hop next to %s, or give each hop a retry budget. curfew does both by default.", c.To.Name),
	}
	if c.Route != nil && c.Route.retries() && c.Route.Attempts.Written {
		f.Arithmetic += "; attempts in a manifest count retries, so each is one more than is written"
	}
	return f
}

func (j *judge) noRetryBudget() {
	for _, h := range j.hops {
		if !h.retries() || h.unasked() || h.Budget.Value > 0 || h.MaxRetries > 0 {
			continue
		}
		f := Finding{
			Severity: Warning, At: h.Attempts.At,
			Message:    fmt.Sprintf("The retries of %v have no budget, so they add the most load when it hurts most.", h),
			Arithmetic: fmt.Sprintf("%d attempts × every call = %[1]d× the load in an outage; a 10%% budget makes it 1.1×", h.Attempts.Value),
		}
		switch h.System {
		case Curfew:
			f.At, f.Fix = h.Budget.At, "Remove retry.budget.off."
		case Plain:
			f.Fix = `Give the client a retry budget and write it as "retry.budget", or run the caller behind curfew proxy.`
		case Istio:
			f.Fix = fmt.Sprintf("Add trafficPolicy.retryBudget to a DestinationRule for %s.", h.route.Backends[0].Name)
		case GatewayAPI:
			f.Fix = fmt.Sprintf("Add an XBackendTrafficPolicy with a retryConstraint for %s.", h.route.Backends[0].Name)
		}
		if h.Repeats < Failures {
			f.Severity = Advice
			f.Arithmetic += "; but a 5xx is not retried here"
		}
		j.report(h.subject(), f)
	}
}

func (j *judge) noJitter() {
	for _, h := range j.hops {
		if h.Attempts.Value == 1 || h.Backoff != Fixed {
			continue
		}
		fix := `Draw each pause at random from a window that doubles, and write its start as "retry.pause".`
		if h.System == Curfew {
			fix = "Remove retry.noPause."
		}
		j.report(h.subject(), Finding{
			Severity: Warning, At: h.Pause.At, Fix: fix,
			Message:    fmt.Sprintf("The retries of %v have no jitter, so callers that fail together come back together.", h),
			Arithmetic: fmt.Sprintf("every pause is %s = %d waves of retries", Brief(h.Pause.Value), h.Attempts.Value-1),
		})
	}
}

func (j *judge) unsafeRetry() {
	for _, c := range j.Calls {
		for _, l := range c.Layers() {
			if !c.Config.SafeToRepeat() && l.retries() {
				j.report(c, l.repeatsUnsafe(c.String()))
			}
		}
	}
	for _, r := range j.routes {
		i := slices.IndexFunc(r.Matches, func(m Match) bool { return m.Method == http.MethodPost || m.Method == http.MethodPatch })
		// What the graph says of a call outranks a guess from its method.
		declared := slices.ContainsFunc(r.calls, func(c *Call) bool { return c.Config.Idempotent != nil || c.Config.HonorsKeys })
		if i >= 0 && !declared && r.retries() && !r.unasked() {
			j.report(r, r.repeatsUnsafe(fmt.Sprintf("A %s on %v", r.Matches[i].Method, r)))
		}
	}
}

func (l *Layer) repeatsUnsafe(what string) Finding {
	f := Finding{
		Severity: Error, At: l.Attempts.At,
		Message:    what + " is not safe to repeat, but is retried after it may have run.",
		Arithmetic: fmt.Sprintf("%d attempts = it can run %[1]d times", l.Attempts.Value),
	}
	switch l.System {
	case Istio:
		f.Fix = `Set retries.attempts to 0, or retryOn to "connect-failure,refused-stream".`
	case GatewayAPI:
		f.Fix = "Remove the retry from this rule."
	default:
		f.Fix = `Turn the retries off, or send idempotency keys and write "honorsKeys: true".`
	}
	switch {
	case l.unasked():
		f.Severity, f.Message = Advice, "If it is a gRPC call: "+f.Message
		f.Arithmetic += `; with no retries block, Istio makes 2 retries after "unavailable"`
	case l.Repeats < Failures:
		f.Severity = Warning
	}
	return f
}
