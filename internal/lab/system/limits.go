package system

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/curfew-go/curfew/internal/check"
)

// What a system may ask for, counted as on a normal day. [New] refuses more.
const (
	maxExperiments    = 1000
	maxRequests       = 1_000_000   // from outside, in one trial
	maxCallsInATrial  = 5_000_000   // those requests, and all that they lead to
	maxCallsInARun    = 200_000_000 // in all trials
	maxPatience       = time.Hour
	minRequestsToTell = 20 // during a fault
)

// Stop says how far a trial may grow before it is stopped, since a fault can
// multiply the calls without bound.
type Stop struct{ Calls, InFlight int64 }

// stopFor shares the calls of a whole run evenly among its trials.
func stopFor(experiments int) Stop {
	const inARun, inATrial, inFlight = 1_000_000_000, 20_000_000, 100_000
	return Stop{Calls: int64(min(inATrial, inARun/(2*experiments))), InFlight: inFlight}
}

// size returns the requests from outside, and all the calls, in one trial of e.
func (s *System) size(e Experiment) (requests, calls float64) {
	p, outside := s.phasesOf(e), s.extraRates(e)
	for i, service := range s.Services {
		outside[i] = outside[i]*p.fault.Len().Seconds() + service.Rate*p.after.To.Seconds()
	}
	return sum(outside), sum(s.flow(outside))
}

// Calls returns how many calls all trials make together, if none is repeated.
func (s *System) Calls() (total float64) {
	for _, e := range s.Experiments {
		_, calls := s.size(e)
		total += 2 * calls
	}
	return total
}

// checkSize refuses a system that would take too long or too much memory.
func (s *System) checkSize() error {
	const fewer = "name the services to sweep, on the command line or in lab.sweep.services"
	if n := len(s.Experiments); n > maxExperiments {
		return fmt.Errorf("there would be %d experiments, and the limit is %d; %s", n, maxExperiments, fewer)
	}
	for _, e := range s.Experiments {
		const smaller = "shorten lab.duration, or divide every rate and count of workers by the same number"
		switch requests, calls := s.size(e); {
		case requests > maxRequests:
			return fmt.Errorf("a trial of %q would send %s requests, and the limit is %s; %s", e.Name, Roughly(requests), Roughly(maxRequests), smaller)
		case calls > maxCallsInATrial || math.IsNaN(calls):
			return fmt.Errorf("a trial of %q would make %s calls, and the limit is %s; %s", e.Name, Roughly(calls), Roughly(maxCallsInATrial), smaller)
		}
	}
	if calls := s.Calls(); calls > maxCallsInARun {
		return fmt.Errorf("the experiments would make %s calls, and the limit is %s; shorten lab.duration, or %s", Roughly(calls), Roughly(maxCallsInARun), fewer)
	}
	return nil
}

// Roughly prints a large count in few words.
func Roughly(n float64) string {
	switch {
	case n < 1e6:
		return check.Count(math.Round(n))
	case n < 999e6:
		return fmt.Sprintf("%.3g million", n/1e6)
	case n < 999e9:
		return fmt.Sprintf("%.3g billion", n/1e9)
	default:
		return "more than a trillion"
	}
}

var errRanAway = errors.New("it ran away")

// count counts a call or a repeat, and reports whether the trial goes on.
func (t *trial) count() bool {
	if t.calls.Add(1) > t.Stop.Calls {
		t.runAway("made more than %s calls", t.Stop.Calls)
	}
	return t.ctx.Err() == nil
}

// hold counts something that takes memory until leave, if the trial goes on.
func (t *trial) hold() bool {
	if t.inFlight.Add(1) > t.Stop.InFlight {
		t.runAway("had more than %s calls and handlers waiting", t.Stop.InFlight)
	}
	if t.ctx.Err() != nil {
		t.leave()
		return false
	}
	return true
}

// enter begins a call, if the trial goes on.
func (t *trial) enter() bool { return t.count() && t.hold() }

func (t *trial) leave() { t.inFlight.Add(-1) }

// spawn runs f on a goroutine of its own, if the trial goes on.
func (t *trial) spawn(f func()) bool {
	if !t.hold() {
		return false
	}
	t.crew.Go(func() {
		defer t.leave()
		f()
	})
	return true
}

func (t *trial) runAway(format string, limit int64) {
	if t.ctx.Err() == nil {
		t.stop(fmt.Errorf("%w, and was stopped after %.1f s, when it "+format, errRanAway, time.Since(t.start).Seconds(), Roughly(float64(limit))))
	}
}
