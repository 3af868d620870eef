package scenario

import (
	"time"

	"github.com/curfew-go/curfew/internal/lab"
)

// A surge is a spell of light load, and then overload.
type surge struct {
	light   lab.Span
	whole   lab.Span // of the overload, from its onset
	settled lab.Span // the same, less its first two deadlines
}

func newSurge(light, longestDeadline, settled time.Duration) surge {
	s := surge{light: lab.Span{To: light}}
	s.settled = s.light.Then(2 * longestDeadline).Then(settled)
	s.whole = lab.Span{From: light, To: s.settled.To}
	return s
}

// standardSurge is long enough to hold some of a limiter's probes.
func standardSurge(longestDeadline time.Duration) surge {
	return newSurge(2*time.Second, longestDeadline, 4*time.Second)
}

// traffic returns streams like t, whose rate is taken as the capacity: half of
// it in the light spell, and then the given multiple.
func (s surge) traffic(t lab.Traffic, multiple float64) []lab.Traffic {
	light, heavy := t, t
	light.During, light.Rate = s.light, t.Rate/2
	heavy.During, heavy.Rate = s.whole, t.Rate*multiple
	return []lab.Traffic{light, heavy}
}

// slowdown returns the p99 of the calls answered during a span, as a multiple
// of that under light load.
func (s surge) slowdown(calls lab.Calls, during lab.Span) float64 {
	return lab.Ms(calls.Ended(during).P99()) / lab.Ms(calls.Ended(s.light).P99())
}

// fullLoad is traffic that just fills the standard workers.
func fullLoad() lab.Traffic {
	return lab.Traffic{URL: lab.WorkURL, Rate: capacity, Work: lab.Fixed(work), Deadline: lab.Fixed(deadline)}
}

// forAllCallers returns cases with callers that send their deadline and with
// ones that only hang up, each for both manners of handler.
func forAllCallers(prefix string, run func(*lab.World, lab.Manner, lab.Callers) []lab.Figure) (cases []lab.Case) {
	for _, kind := range []string{"deadline", "hang-up"} {
		for _, m := range manners {
			cases = append(cases, lab.Case{
				Name:     prefix + kind + ", " + string(m),
				Run:      func(w *lab.World) []lab.Figure { return run(w, m, lab.Callers{Plain: kind == "hang-up"}) },
				Baseline: prefix + string(m), // plain net/http sends no deadline either way
			})
		}
	}
	return cases
}
