package limiter

import (
	"math"

	"github.com/curfew-go/curfew/internal/clock"
)

// A control sets the limit. By Little's law, a service that gives rate answers
// a second in base seconds each has room for rate × base requests. The limit
// allows a short queue on top, so that no worker is ever idle.
//
// Its one doubt is base: a service can be slow with no queue at all. So at
// first, and whenever the limit has shrunk by a quarter, it probes: it admits
// too few requests to form a queue, and sees how long those take.
type control struct {
	limit  float64
	base   float64 // latency with no queue; zero if unknown
	spread float64 // the deviation of latency, as a share of base
	recent sample  // of the latest cohorts

	probing  bool    // running below capacity, to measure base
	draining sample  // requests from before the alarm, until a cohort starts
	peak     float64 // the highest limit since the last probe
	foreign  float64 // waiting that other lanes cause
	resume   float64 // the limit before a stall, or zero

	cohort cohort
}

// A cohort is a run of consecutive requests. Measuring those, rather than the
// ones that finish first, keeps the quick from flattering the result.
type cohort struct {
	id      uint32
	wanted  int
	joined  int
	running int
	starts  float64 // of the running, since began
	loads   int     // of the running
	began   clock.Instant
	last    clock.Instant // when the latest joined
	served  int
	done    sample
}

// probeShare is the part of the estimated room that a probe uses.
const probeShare = 0.75

// engage starts limiting. calm is what was usual, and rate the capacity, if
// the alarm has shown it.
func (c *control) engage(calm sample, rate float64) {
	id := c.cohort.id
	*c = control{base: calm.latency(), recent: calm}
	if c.base > 0 {
		c.spread = calm.deviation() / c.base
	}
	c.cohort.id = id
	c.probe(max(calm.rate(), rate))
}

func (c *control) slots() int { return int(c.limit) }

func (c *control) probe(rate float64) {
	c.probing, c.peak = true, 0
	c.setLimit(math.Ceil(probeShare * rate * c.base))
}

// setLimit starts a cohort, which is larger where latency varies more, but takes
// no more than a few turns of the slots.
func (c *control) setLimit(limit float64) {
	c.limit = max(limit, 1)
	turns := 8.0
	if c.probing {
		turns = 3
	}
	wanted := max(min(64*c.spread*c.spread, turns*c.limit), c.limit, evidence)
	c.cohort = cohort{id: max(c.cohort.id+1, 1), wanted: int(wanted)}
}

// slack is the queue that the lane keeps inside the service, in seconds: more
// if latency varies, and less if deadlines are tight.
func (c *control) slack(patience float64) float64 {
	return max(c.base/8, min(c.base*(1+min(c.spread, 2))/2, (patience-c.base)/4))
}

// need returns the time within which most admitted requests are answered.
func (c *control) need(patience float64) float64 {
	return min(c.recent.latency()+2*c.recent.deviation(), 0.75*patience)
}

func (c *control) start(now clock.Instant, r *Request) {
	k := &c.cohort
	if k.joined == k.wanted {
		return
	}
	if k.joined == 0 {
		k.began = now
	}
	r.cohort, k.last = k.id, now
	k.joined, k.running = k.joined+1, k.running+1
	k.starts, k.loads = k.starts+seconds(now.Sub(k.began)), k.loads+r.load
}

// end notes that r is over. counts says whether its duration is a latency.
func (c *control) end(r *Request, took float64, served, counts bool) {
	k := &c.cohort
	switch {
	case r.cohort == k.id:
		k.running, k.loads = k.running-1, k.loads-r.load
		k.starts -= seconds(r.started.Sub(k.began))
		if !counts {
			k.joined--
			return
		}
		k.done.add(took, r.load)
		if served {
			k.served++
		}
	case served && c.probing && k.joined == 0 && c.recent.count > 0 && r.cohort == 0:
		// The backlog keeps every worker busy, and so shows the capacity.
		if c.draining.add(took, r.load); c.draining.count >= evidence/2 {
			c.probe(c.draining.rate())
		}
	}
}

// measured returns the cohort's sample once it is complete. Stragglers count
// with their age so far.
func (k *cohort) measured(now clock.Instant) (sample, bool) {
	late := seconds(now.Sub(k.last)) > 4*k.done.latency() && k.running <= k.wanted/2
	if k.joined < k.wanted || k.running > 0 && !late {
		return sample{}, false
	}
	s := k.done
	if running := float64(k.running); running > 0 {
		age := seconds(now.Sub(k.began)) - k.starts/running
		s.count, s.time = s.count+running, s.time+running*age
		s.squares, s.load = s.squares+running*age*age, s.load+float64(k.loads)
	}
	return s, true
}

// adjust moves the limit if a cohort is complete.
func (c *control) adjust(now clock.Instant, patience float64, others func() neighbours) {
	s, ok := c.cohort.measured(now)
	switch {
	case !ok:
		return
	case c.cohort.served == 0:
		c.setLimit(c.limit) // misses alone do not show how long the work takes
		return
	}
	wasProbing := c.probing
	c.probing = false
	if settled := c.rebase(s, wasProbing, others); !settled {
		c.probe(s.rate())
		return
	}
	c.recent.absorb(s, max(3*s.count, 4*evidence))

	latency, target := s.latency(), c.base+max(c.slack(patience), c.foreign)
	// The added part lets a small limit grow, and evens out lanes that compete.
	room := s.rate()*target + 0.75
	c.peak = max(c.peak, c.limit)
	switch halfway := (c.limit + room) / 2; {
	case wasProbing, latency < (c.base+target)/2:
		c.setLimit(max(c.limit, room))
	case latency <= target:
		c.setLimit(max(c.limit, halfway))
	case halfway < 0.75*c.peak, c.slots() == 1:
		c.probe(s.rate())
	default:
		c.setLimit(min(c.limit, halfway))
	}
}

// rebase corrects base by a cohort, and reports whether base can be trusted.
// Any cohort can show that base is too high; only a probe that it is too low.
func (c *control) rebase(s sample, probe bool, others func() neighbours) (settled bool) {
	old, latency := c.base, s.latency()
	if old == 0 || latency*(1+2*c.spread/math.Sqrt(s.count)) < 0.85*old {
		// What passed for base included a queue, and this still may.
		c.base, c.spread, c.recent = latency, s.deviation()/latency, s
		return c.slots() == 1
	}
	if !probe {
		return true
	}
	// Waiting that other lanes can account for is not added to base, or they
	// would all talk each other up.
	n := others()
	c.foreign = 1.25 * n.slack
	if latency <= old || n.count > 0 && latency-old <= (2+float64(n.count)/4)*max(n.slack, old/2) {
		return true
	}
	c.base = latency - n.slack
	c.spread = max(c.spread*old, s.deviation()) / c.base
	return n.count == 0 // else it may have been their backlog
}

// stall halves the limit, because nothing is being answered.
func (c *control) stall() {
	c.resume = max(c.resume, c.limit)
	c.setLimit(c.limit / 2)
}

// recover undoes the stalls, because something was answered.
func (c *control) recover() {
	if c.resume > 0 {
		c.setLimit(max(c.limit, c.resume))
		c.resume = 0
	}
}

// usual returns what the watch should expect once the limit is lifted.
func (c *control) usual() sample {
	if c.base == 0 {
		return sample{}
	}
	const n = 4 * evidence
	return sample{count: n, time: n * c.base, squares: n * c.base * c.base * (1 + c.spread*c.spread), load: n * c.recent.rate() * c.base}
}
