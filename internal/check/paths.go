package check

import (
	"cmp"
	"slices"
	"time"
)

// A Path is a chain of calls from an entry point to a service that calls nothing.
type Path []Step

// A Step is one service on a [Path].
type Step struct {
	Service *Service
	Call    *Call         // nil at the entry point
	Start   time.Duration // from the request's arrival at the entry point
	Budget  time.Duration // what the service really has from then
	Timeout time.Duration // what the call's and the service's own settings allow
}

// Paths returns the time budgets of the graph's paths, the tightest first, in
// about maxSteps steps at most. If that cannot hold them all, it returns the
// tightest path through each last call, as far as they fit, and false.
func (g *Graph) Paths(maxSteps int) (paths []Path, all bool) {
	w := walk{room: maxSteps}
	for _, s := range g.Services {
		if s.Entry {
			w.down(s, nil)
		}
	}
	if all = w.room >= 0; !all {
		w = walk{room: maxSteps}
		w.tightest(g)
	}
	slices.SortStableFunc(w.paths, func(a, b Path) int { return cmp.Compare(a[len(a)-1].Budget, b[len(b)-1].Budget) })
	return w.paths, all
}

// A walk gathers paths until it has no room.
type walk struct {
	paths []Path
	room  int
}

func (w *walk) down(s *Service, calls []*Call) {
	if s.isLeaf() && len(calls) > 0 {
		w.add(calls)
	}
	for _, c := range s.Calls {
		if w.room >= 0 && !c.ClosesCycle() {
			w.down(c.To, append(calls, c))
		}
	}
}

func (w *walk) tightest(g *Graph) {
	left := make(map[*Call]time.Duration)
	via := make(map[*Service]*Call)
	var ends []*Call
	for _, s := range g.Services {
		for c := range s.incoming {
			if left[c] = c.deliver(c.From.allowed).least.left; left[c] == s.arrival.least.left {
				via[s] = c
			}
			if s.isLeaf() {
				ends = append(ends, c)
			}
		}
	}
	slices.SortStableFunc(ends, func(a, b *Call) int { return cmp.Compare(left[a], left[b]) })
	for _, c := range ends {
		if w.room < 0 {
			return
		}
		var calls []*Call
		for ; c != nil; c = via[c.From] {
			calls = append(calls, c)
		}
		slices.Reverse(calls)
		w.add(calls)
	}
}

func (w *walk) add(calls []*Call) {
	entry := calls[0].From
	allowed := entry.admit(entry.fromOutside())
	path := Path{{Service: entry, Budget: allowed.least.left, Timeout: entry.writtenTimeout()}}
	for i, c := range calls {
		allowed = c.To.admit(c.deliver(allowed))
		timeout := min(c.AttemptTimeout().Value, c.To.writtenTimeout())
		path = append(path, Step{c.To, c, plus(path[i].Start, c.Start), allowed.least.left, timeout})
	}
	w.paths, w.room = append(w.paths, path), w.room-len(path)
}

func (s *Service) writtenTimeout() time.Duration { return cmp.Or(s.Config.Timeout, Forever) }

func (s *Service) isLeaf() bool {
	return !slices.ContainsFunc(s.Calls, func(c *Call) bool { return !c.ClosesCycle() })
}
