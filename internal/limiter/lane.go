package limiter

import (
	"time"

	"github.com/curfew-go/curfew/internal/clock"
)

// A Lane admits the requests of one route. The caller locks.
type Lane struct {
	shared *Shared
	index  int

	inFlight int
	limited  bool
	watch    watch
	control  control
	queues   [Priorities]queue

	lastFull   clock.Instant // when a request last found no slot
	lastServed clock.Instant
	excess     float64 // for Observe: arrivals since the alarm that no answer has made up for
}

// A Decision is what becomes of an arriving request.
type Decision uint8

// The decisions.
const (
	Run Decision = iota
	Wait
	Refuse
)

// Arrive decides on r. If r runs, End must follow. If it waits, Next will
// return it, or else Leave must be called by the instant returned.
func (l *Lane) Arrive(now clock.Instant, r *Request) (Decision, clock.Instant) {
	l.review(now)
	if !l.limited {
		l.start(now, r)
		return Run, 0
	}
	o, q, ahead := l.outlook(), &l.queues[r.Priority], 0
	for p := range l.queues {
		if p <= r.Priority {
			l.queues[p].arrive(now, o)
		}
		if p >= r.Priority {
			ahead += l.queues[p].len
		}
	}
	hopeless := q.shedding && l.inFlight > 0 && seconds(r.Deadline.Sub(now)) < o.need
	if l.hasRoom(now) && ahead == 0 && !hopeless {
		l.start(now, r)
		return Run, 0
	}

	l.lastFull = now
	if !l.shared.reserve(r.Priority) {
		q.shed(now, o)
		return Refuse, 0
	}
	until, ok := q.join(now, r, ahead, o)
	if !ok {
		l.shared.release(r.Priority)
		return Refuse, 0
	}
	r.state = waiting
	return Wait, until
}

// hasRoom lets one request past the limit when the slots hold only abandoned
// work, since nothing else could show that the service answers again.
func (l *Lane) hasRoom(now clock.Instant) bool {
	return !l.limited || l.inFlight < l.control.slots() || l.watch.deserted(now)
}

// Observe starts r whatever the limit, and estimates whether Arrive would have
// refused it: whether arrivals have outrun answers by more than can be worked off.
func (l *Lane) Observe(now clock.Instant, r *Request) (wouldRefuse bool) {
	l.review(now)
	l.start(now, r)
	if !l.limited {
		return false
	}
	if l.excess < max(evidence, absorbable*l.control.recent.rate()*l.watch.patience) {
		l.excess++
		return false
	}
	l.lastFull = now
	return true
}

// Next starts and returns a waiting request, or returns nil if there is none or
// no room. Call it until then after anything that may have made room.
func (l *Lane) Next(now clock.Instant) *Request {
	if l.Waiting() == 0 || !l.hasRoom(now) {
		return nil
	}
	for p := Priorities - 1; ; p-- {
		if r := l.queues[p].next(now, l.outlook()); r != nil {
			l.shared.release(p)
			l.start(now, r)
			return r
		}
	}
}

// Leave gives up the wait of r.
func (l *Lane) Leave(now clock.Instant, r *Request) {
	l.queues[r.Priority].lose(now, r, l.watch.impatient(r), l.outlook())
	l.shared.release(r.Priority)
	r.state = outside
}

func (l *Lane) start(now clock.Instant, r *Request) {
	l.inFlight++
	r.state, r.started, r.load = running, now, l.inFlight
	l.watch.start(r)
	if l.limited {
		l.control.start(now, r)
	}
}

// End notes that a running request is over, or no longer counts as load.
func (l *Lane) End(now clock.Instant, r *Request, how Ending) {
	if r.state != running {
		return
	}
	l.inFlight--
	r.state = outside
	took := seconds(now.Sub(r.started))
	switch how {
	case Served:
		l.lastServed = now
		l.watch.serve(r, took)
	case Missed:
		l.watch.miss(now, r)
	}
	r.list.remove(r)
	if how == Served {
		for leaked := l.watch.leaked(now, took); leaked != nil; leaked = l.watch.leaked(now, took) {
			l.End(now, leaked, Unrelated)
		}
	}

	if !l.limited {
		if how == Served && l.watch.growing(now, took, r.load, l.inFlight) {
			l.engage(now, l.watch.anchor.rate())
		}
		return
	}
	if how != Missed {
		l.excess = max(l.excess-1, 0)
	}
	c := &l.control
	c.end(r, took, how == Served, how == Served || how == Missed && !l.watch.impatient(r))
	if how == Served {
		l.watch.misses = 0
		c.recover()
	}
	c.adjust(now, l.watch.patience, func() neighbours { return l.shared.neighboursOf(now, l.index) })
	l.shared.publish(now, l.index, c.slack(l.watch.patience))
}

// Delayed notes how long a request that has just started waited for a processor.
func (l *Lane) Delayed(now clock.Instant, waited time.Duration) {
	if !l.limited && l.watch.starved(seconds(waited)) {
		l.engage(now, 0)
	}
}

// retryStall is how long a lane stays limited, at least, while nothing is answered.
// Then the limit is lifted, in case it has become the cause.
const retryStall = 10 * time.Second

// review engages, tightens or lifts the limit, as the passing of time requires.
func (l *Lane) review(now clock.Instant) {
	w, c := &l.watch, &l.control
	w.sweep(now)
	switch {
	case !l.limited:
		if w.stalled(l.inFlight) || w.surging(now) || w.sharesQueue(now, l.shared.lastAlarm()) {
			l.engage(now, 0)
		}
	case l.inFlight < c.slots() && now.Sub(l.lastFull) > max(time.Second, duration(20*c.base)),
		l.inFlight <= c.slots() && now.Sub(l.lastServed) > max(retryStall, duration(20*c.base), duration(evidence*w.missTook)):
		l.lift(now)
	case w.misses >= max(c.slots(), evidence/2):
		w.misses = 0
		c.stall()
	}
}

func (l *Lane) engage(now clock.Instant, rate float64) {
	l.limited, l.lastFull, l.lastServed, l.watch.misses, l.excess = true, now, now, 0, 0
	l.control.engage(l.watch.calm, rate)
	l.shared.publish(now, l.index, l.control.slack(l.watch.patience))
	l.shared.alarm(now)
}

func (l *Lane) lift(now clock.Instant) {
	l.limited = false
	l.watch.restart(l.control.usual(), l.inFlight)
	l.shared.publish(now, l.index, 0)
	for p := range l.queues {
		l.queues[p].shedding = false
	}
}

func (l *Lane) outlook() outlook {
	c, patience := &l.control, l.watch.patience
	return outlook{
		slots:    c.slots(),
		rate:     c.recent.rate(),
		brief:    max(2*jitter, 1.5*c.base*(1+min(c.spread, 2))),
		need:     c.need(patience),
		patience: patience,
	}
}

// Limit returns the current limit, or zero if there is none.
func (l *Lane) Limit() int {
	if !l.limited {
		return 0
	}
	return l.control.slots()
}

// Waiting returns the number of queued requests.
func (l *Lane) Waiting() (n int) {
	for p := range l.queues {
		n += l.queues[p].len
	}
	return n
}
