package check

import (
	"fmt"
	"slices"

	"github.com/curfew-go/curfew/curfewconfig"
	"github.com/curfew-go/curfew/internal/spelling"
)

// A Rule is one kind of finding.
type Rule struct {
	Name, Summary string
}

type rule struct {
	Rule
	apply func(*judge)
}

var rules = []rule{
	{Rule{"no-timeout", "A call can wait without limit."}, (*judge).noTimeout},
	{Rule{"inner-timeout", "A timeout is not below what its caller has left."}, (*judge).innerTimeout},
	{Rule{"over-budget", "Calls in turn add up to more than the time there is."}, (*judge).overBudget},
	{Rule{"attempts-cannot-fit", "Attempts and pauses cannot fit in the time there is."}, (*judge).attemptsCannotFit},
	{Rule{"retry-amplification", "Retries at several layers multiply."}, (*judge).amplification},
	{Rule{"no-retry-budget", "Retries have no budget."}, (*judge).noRetryBudget},
	{Rule{"no-jitter", "Retries have no jitter."}, (*judge).noJitter},
	{Rule{"unsafe-retry", "What is not safe to repeat is retried."}, (*judge).unsafeRetry},
	{Rule{"dropped-deadline", "A hop does not pass the deadline on."}, (*judge).droppedDeadline},
	{Rule{"connect-timeout", "A connect timeout is as long as the response timeout."}, (*judge).connectTimeout},
	{Rule{"tight-timeout", "A timeout is within the normal latency."}, (*judge).tightTimeout},
	{Rule{"pool-exhaustion", "One hung dependency can take every worker."}, (*judge).poolExhaustion},
	{Rule{"fan-out", "Waiting for many calls breaks the latency goal."}, (*judge).fanOut},
	{Rule{"no-fallback", "An optional dependency has no fallback."}, (*judge).noFallback},
	{Rule{"cycle", "Services call each other in a circle."}, (*judge).cycle},
	{Rule{"unused-waiver", "A waiver matches no finding."}, (*judge).unusedWaiver}, // last, to see the others
}

// Rules returns every rule.
func Rules() (all []Rule) {
	for _, r := range rules {
		all = append(all, r.Rule)
	}
	return all
}

func knownRule(name string, at Position) error {
	var names []string
	for _, r := range rules {
		names = append(names, r.Name)
	}
	if slices.Contains(names, name) {
		return nil
	}
	fix := `"curfew check --help" lists them`
	if near, ok := spelling.Nearest(name, names); ok {
		fix = fmt.Sprintf("did you mean %q?", near)
	}
	return &curfewconfig.Error{Position: at, Message: fmt.Sprintf("no rule is named %.60q; %s", name, fix)}
}

// A judge applies the rules, and gathers what they find.
type judge struct {
	*Graph
	routes []*Route
	hops   []hop

	rule     string // being applied
	findings []Finding
	notes    []string
	used     map[Position]bool // waivers; an alias of one counts as the same
}

func newJudge(g *Graph, routes []*Route) (*judge, error) {
	j := &judge{Graph: g, routes: routes, used: make(map[Position]bool)}
	for _, c := range g.Calls {
		j.hops = append(j.hops, hop{Layer: c.Own, call: c})
	}
	for _, r := range routes {
		j.hops = append(j.hops, hop{Layer: &r.Layer, route: r})
	}
	for _, w := range j.waivers {
		if err := knownRule(w.Rule, w.Source.At("rule").Position()); err != nil {
			return nil, err
		}
	}
	return j, nil
}

// waivers yields each waiver in curfew.yaml, with its service.
func (j *judge) waivers(yield func(*Service, curfewconfig.Waiver) bool) {
	for _, s := range j.Services {
		all := slices.Clone(s.Config.Waive)
		for _, c := range s.Calls {
			all = append(all, c.Config.Waive...)
		}
		for _, w := range all {
			if !yield(s, w) {
				return
			}
		}
	}
}

// A subject is what a finding is about.
type subject interface {
	path() []string
	waiver(j *judge) (reason string)
}

func (j *judge) report(about subject, f Finding) {
	f.Rule, f.Waiver = j.rule, about.waiver(j)
	if f.Path == nil {
		f.Path = about.path()
	}
	j.findings = append(j.findings, f)
}

func (j *judge) waiverIn(waivers []curfewconfig.Waiver) string {
	for _, w := range waivers {
		if w.Rule == j.rule {
			j.used[w.Source.Position()] = true
			return w.Reason
		}
	}
	return ""
}

func (s *Service) path() []string { return s.allowed.least.path.steps() }

func (s *Service) waiver(j *judge) string { return j.waiverIn(s.Config.Waive) }

func (c *Call) path() []string { return c.From.allowed.least.path.to(c.To.Name).steps() }

func (c *Call) waiver(j *judge) string {
	if reason := j.waiverIn(c.Config.Waive); reason != "" {
		return reason
	}
	if reason := c.From.waiver(j); reason != "" || c.Route == nil {
		return reason
	}
	return c.Route.waivers[j.rule]
}

// waiver returns the route's own reason, or that of its calls if all give one.
func (r *Route) waiver(j *judge) string {
	reason := r.waivers[j.rule]
	if reason != "" {
		return reason
	}
	for _, c := range r.calls {
		if reason = c.waiver(j); reason == "" {
			return ""
		}
	}
	return reason
}

// A hop is a Layer with its owner, for the rules that need no graph.
type hop struct {
	*Layer
	call  *Call // or
	route *Route
}

func (h hop) subject() subject {
	if h.call != nil {
		return h.call
	}
	return h.route
}

func (h hop) String() string { return fmt.Sprint(h.subject()) }

// String names the call for a reader.
func (c *Call) String() string { return c.From.Name + "'s call to " + c.To.Name }

func (j *judge) unusedWaiver() {
	for s, w := range j.waivers {
		if at := w.Source.Position(); !j.used[at] && w.Rule != j.rule {
			j.used[at] = true
			j.report(s, Finding{
				Severity: Advice, At: at,
				Message:    fmt.Sprintf("The waiver of %s is not needed, and could hide a later mistake.", w.Rule),
				Arithmetic: "0 findings match it",
				Fix:        "Remove it.",
			})
		}
	}
}
