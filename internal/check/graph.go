package check

import (
	"slices"
	"time"

	"github.com/curfew-go/curfew/curfewconfig"
)

// A Graph is the services and their calls, with the figures predicted for them.
// A service is taken to do its own work first, and then to make its calls.
type Graph struct {
	Config   *curfewconfig.File
	Services []*Service // in the order in which they were written
	Calls    []*Call

	downward []*Service // callers before callees, apart from calls that close a cycle
}

// A Service is a node of the [Graph].
type Service struct {
	Name    string
	Config  *curfewconfig.Service
	Calls   []*Call
	Callers []*Call
	Entry   bool // requests come to it from outside the graph

	// Load is the requests a second that it gets on a normal day.
	Load float64

	// Budget is the time that a request has here, on the tightest path, when
	// what goes before takes its median time. It leaves out curfew's default
	// margin of 2% a hop.
	Budget time.Duration

	// Amplification is the most requests that it gets, when it fails them all,
	// for each that it would get otherwise. That is on the worst path, and with
	// retry budgets full.
	Amplification float64

	// Median and P99 are the time to answer, calls included. With calls, P99 is
	// on the low side: it counts only the longest tail.
	Median, P99 time.Duration

	// MissShare is the share of requests that miss the latency goal, if it has one.
	MissShare float64

	stages  [][]*Call // run in turn; the calls of one run at once
	latency latency
	arrival allowance // what its callers give
	allowed allowance // the same, within its own timeout
	chains  chains
}

// heedsDeadline reports whether s stops at its caller's deadline, and passes it on.
func (s *Service) heedsDeadline() bool { return !s.Config.Plain || s.Config.PassesDeadline }

// A Call is an edge of the [Graph].
type Call struct {
	From, To *Service
	Config   *curfewconfig.Call

	Own   *Layer // what the caller's code does
	Route *Route // what a mesh or a gateway does to each of those attempts, or nil

	Times, FanOut int // at least 1

	// Start is how long after the request's arrival the call normally begins.
	Start time.Duration

	// SlowShare is the share of requests that miss the caller's latency goal
	// for waiting on this call: 1 − (1 − p)^FanOut.
	SlowShare float64

	cycle  []string // the path round, if the call closes a cycle
	within time.Duration
	slow   float64 // p, the share of single calls that take longer than within
}

// Layers returns what acts on the call, outermost first.
func (c *Call) Layers() []*Layer {
	if c.Route == nil {
		return []*Layer{c.Own}
	}
	return []*Layer{c.Own, &c.Route.Layer}
}

// ClosesCycle reports whether the call leads back to one of its callers. The
// figures are predicted as if such calls were not made.
func (c *Call) ClosesCycle() bool { return c.cycle != nil }

// Timeout returns how long the call's own settings let it wait for a callee
// that hangs.
func (c *Call) Timeout() time.Duration {
	wait := Forever
	for _, l := range slices.Backward(c.Layers()) {
		wait = l.hang(wait)
	}
	return wait
}

// AttemptTimeout returns the limit on the callee's first answer.
func (c *Call) AttemptTimeout() Limit {
	if c.Route == nil {
		return c.Own.perAttempt()
	}
	return shorter(c.Own.perAttempt(), c.Route.perAttempt())
}

// Attempts returns the most requests that a failing callee gets for one call.
// It leaves out the retries that a mesh makes unasked, which most errors do not
// set off.
func (c *Call) Attempts() int {
	attempts := 1
	for _, l := range c.Layers() {
		if l.retries() && !l.unasked() {
			attempts *= min(l.Attempts.Value, 1<<15)
		}
	}
	return attempts
}

func newGraph(in *input) (g *Graph, notes []string, err error) {
	g = &Graph{Config: in.config}
	byName := make(map[string]*Service)
	for _, config := range in.config.All() {
		s := &Service{Name: config.Name, Config: config}
		byName[s.Name], g.Services = s, append(g.Services, s)
	}
	for _, s := range g.Services {
		for _, config := range s.Config.Calls {
			g.connect(s, byName[config.To], config)
		}
	}
	if notes, err = attachRoutes(g, in.routes); err != nil {
		return nil, nil, err
	}
	g.sort()
	for _, s := range slices.Backward(g.downward) {
		s.predictLatency()
	}
	for _, s := range g.downward {
		s.predictLoad()
		s.predictBudget()
		s.predictAmplification()
		s.predictGoal()
	}
	return g, notes, nil
}

func (g *Graph) connect(from, to *Service, config *curfewconfig.Call) {
	c := &Call{
		From: from, To: to, Config: config, Own: ownLayer(from.Config, config),
		Times: max(config.Times, 1), FanOut: max(config.FanOut, 1),
	}
	g.Calls, from.Calls, to.Callers = append(g.Calls, c), append(from.Calls, c), append(to.Callers, c)
	if !config.Parallel {
		from.stages = append(from.stages, nil)
	}
	last := &from.stages[len(from.stages)-1]
	*last = append(*last, c)
}

// sort orders the services, and finds the entry points and the cycles. It
// starts where traffic does, so that a cycle is closed by the call that goes back.
func (g *Graph) sort() {
	var (
		stack []string
		depth = make(map[*Service]int) // on the stack, from 1
		done  = make(map[*Service]bool)
		visit func(*Service)
	)
	visit = func(s *Service) {
		if done[s] {
			return
		}
		stack = append(stack, s.Name)
		depth[s] = len(stack)
		for _, c := range s.Calls {
			if d := depth[c.To]; d > 0 {
				c.cycle = append(abridge(stack[d-1:]), c.To.Name)
			} else {
				visit(c.To)
			}
		}
		stack, depth[s], done[s] = stack[:len(stack)-1], 0, true
		g.downward = append(g.downward, s)
	}
	for _, s := range g.Services {
		if s.Entry = s.Config.Rate > 0 || s.Config.Deadline > 0 || len(s.Callers) == 0; s.Entry {
			visit(s)
		}
	}
	for _, s := range g.Services {
		if !done[s] {
			s.Entry = true
			visit(s)
		}
	}
	slices.Reverse(g.downward)
}

// incoming yields the calls to s that close no cycle.
func (s *Service) incoming(yield func(*Call) bool) {
	for _, c := range s.Callers {
		if !c.ClosesCycle() && !yield(c) {
			return
		}
	}
}

// huge is where counts stop growing, so that they stay numbers on any graph.
const huge = 1e18

func (s *Service) predictLoad() {
	s.Load = s.Config.Rate
	for c := range s.incoming {
		s.Load = min(s.Load+c.From.Load*float64(c.Times)*float64(c.FanOut), huge)
	}
}
