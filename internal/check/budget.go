package check

import (
	"fmt"
	"time"
)

// A wait is how long somebody still waits for a request, on one path.
type wait struct {
	left    time.Duration
	limit   Limit  // where it began
	owner   string // whose limit that is
	dropped bool   // a service on the way does not heed it
	path    *trail
}

// within returns w, or the given limit if that ends no later.
func (w wait) within(l Limit, owner string) wait {
	if l.Value > w.left || l.Value == Forever {
		return w
	}
	return wait{left: l.Value, limit: l, owner: owner, path: w.path}
}

// String gives the arithmetic of the time left.
func (w wait) String() string {
	origin := w.owner + " " + Brief(w.limit.Value)
	if spent := w.limit.Value - w.left; spent > 0 {
		return fmt.Sprintf("%s left (%s − %s used before)", Brief(w.left), origin, Brief(spent))
	}
	return fmt.Sprintf("%s left (%s)", Brief(w.left), origin)
}

// An allowance sums up the waits of all paths to one point. Only the extremes
// matter to what lies below, which is why the paths need not be walked.
type allowance struct {
	least, most wait
	enforced    time.Duration // the longest that work goes on before it is stopped
}

func (a allowance) within(l Limit, owner string) allowance {
	return allowance{a.least.within(l, owner), a.most.within(l, owner), min(a.enforced, l.Value)}
}

func (a allowance) after(d time.Duration) allowance {
	a.least.left, a.most.left, a.enforced = minus(a.least.left, d), minus(a.most.left, d), minus(a.enforced, d)
	return a
}

// or returns the allowance of the paths of a and b together.
func (a allowance) or(b allowance) allowance {
	if a.least.path == nil {
		return b
	}
	if b.least.left < a.least.left {
		a.least = b.least
	}
	if b.most.left > a.most.left {
		a.most = b.most
	}
	a.enforced = max(a.enforced, b.enforced)
	return a
}

// arrive returns a as s sees it. A service that heeds deadlines also stops when
// its caller hangs up, so it does not matter whether the caller sends one.
func (a allowance) arrive(s *Service) allowance {
	a.least.path, a.most.path = a.least.path.to(s.Name), a.most.path.to(s.Name)
	if !s.heedsDeadline() {
		a.least.dropped, a.most.dropped, a.enforced = true, true, Forever
	}
	return a
}

func (s *Service) predictBudget() {
	if s.Entry {
		s.arrival = s.fromOutside()
	}
	for c := range s.incoming {
		s.arrival = s.arrival.or(c.deliver(c.From.allowed))
	}
	s.allowed = s.admit(s.arrival)
	s.Budget = s.allowed.least.left
}

// fromOutside returns what the callers outside the graph give to s.
func (s *Service) fromOutside() allowance {
	patient := wait{left: Forever}
	deadline := limitAt(s.Config.Deadline, s.Config.Source, "deadline")
	deadline.Written = false // it describes the callers, and changes no default
	return allowance{patient, patient, Forever}.within(deadline, "the callers' deadline of").arrive(s)
}

// admit applies the service's own timeout to what arrives.
func (s *Service) admit(a allowance) allowance {
	own := s.timeout()
	switch {
	case own.Written:
		return a.within(own, s.Name+"'s timeout of")
	case len(s.Config.Trusted) > 0 && a.enforced != Forever:
		return a // a trusted caller may lengthen the default
	}
	return a.within(own, s.Name+"'s default timeout of")
}

// timeout returns the most that s gives to a request. Calls are not tied to
// routes, so it is that of the longest route.
func (s *Service) timeout() Limit {
	config := s.Config
	own := limitAt(config.Timeout, config.Source, "timeout")
	if !own.Written && !config.Plain {
		own.Value = curfewTimeout
	}
	for _, route := range config.Routes {
		if route.Timeout > own.Value {
			own = limitAt(route.Timeout, config.Source, "routes")
		}
	}
	return own
}

// available returns what the caller has left when the call begins.
func (c *Call) available() allowance { return c.From.allowed.after(c.Start) }

// deliver returns what arrives at the callee of what the caller was allowed.
func (c *Call) deliver(allowed allowance) allowance {
	a := allowed.after(c.Start)
	if limit := c.AttemptTimeout(); limit.Value != Forever {
		a = a.within(limit, c.From.Name+"'s call timeout of")
	}
	return a.after(c.Config.Margin).arrive(c.To)
}
