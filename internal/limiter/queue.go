package limiter

import "github.com/curfew-go/curfew/internal/clock"

// A queue holds the requests of one priority that are over the limit.
//
// At first it is patient, since a burst can be worked off: everybody may wait
// for as long as their deadline allows. Once the backlog has outgrown the
// deadlines it sheds: newcomers wait briefly or not at all.
type queue struct {
	list
	brief int // how many wait only briefly

	shedding bool

	// Callers who announce no deadline show it by hanging up. Both of these
	// start over when the queue is empty.
	losses    int     // how often the longest waiter was lost
	tolerance float64 // how long it had waited, once that is certain

	// debt is the backlog that there would be without shedding, up to a cap.
	debt     float64
	debtAt   clock.Instant
	lastShed clock.Instant
}

// An outlook is what a queue needs to know of its lane. Times are in seconds.
type outlook struct {
	slots    int
	rate     float64
	brief    float64 // a wait that hardly shows in the latency
	need     float64 // the time that a request must have left to be worth starting
	patience float64
}

// arrive notes an arrival of this priority or a higher one.
func (q *queue) arrive(now clock.Instant, o outlook) {
	if !q.shedding {
		return
	}
	q.debt = min(q.debt-o.rate*seconds(now.Sub(q.debtAt)), maxDebt(o)) + 1
	q.debtAt = now
	if q.debt <= 0 || seconds(now.Sub(q.lastShed)) > 5*o.brief && q.brief == 0 {
		q.shedding, q.losses = false, 0
	}
}

// absorbable is the share of the callers' patience that a backlog may amount to.
const absorbable = 0.85

// within returns patience, or less if callers have shown that they leave sooner.
func (q *queue) within(patience float64) float64 {
	if q.tolerance > 0 {
		return min(patience, q.tolerance)
	}
	return patience
}

func maxDebt(o outlook) float64 { return max(4*evidence, 2*float64(o.slots)) }

func (q *queue) shed(now clock.Instant, o outlook) {
	if !q.shedding {
		q.shedding, q.debt, q.debtAt = true, min(maxDebt(o), float64(q.len+o.slots)), now
	}
	q.lastShed = now
}

// join queues r behind ahead others, and returns until when it may wait. It
// reports false if r should be refused at once.
func (q *queue) join(now clock.Instant, r *Request, ahead int, o outlook) (clock.Instant, bool) {
	if ahead >= evidence && o.rate > 0 && float64(ahead) > o.rate*absorbable*q.within(o.patience) {
		q.shed(now, o)
	}
	until := r.Deadline.Add(-duration(o.need))
	switch {
	case until <= now:
		return 0, false
	case q.shedding && q.brief >= max(o.slots, evidence):
		q.lastShed = now
		return 0, false
	case q.shedding:
		r.brief, until = true, min(until, now.Add(duration(o.brief)))
		q.brief++
	}
	q.push(r)
	return until, true
}

// next removes and returns the request to start, or nil. That is the newest,
// whose caller is the most likely to be there for the answer; but while the
// backlog can be worked off, the oldest if its wait is still brief or nearly over.
func (q *queue) next(now clock.Instant, o outlook) *Request {
	r := q.oldest
	if r == nil {
		return nil
	}
	waited := seconds(now.Sub(r.Arrived))
	if q.shedding || waited > o.brief && waited < 0.75*q.within(r.patience())-o.need {
		r = q.newest
	}
	q.take(r)
	return r
}

// lose removes r, whose time to wait is over or whose caller has left.
func (q *queue) lose(now clock.Instant, r *Request, impatient bool, o outlook) {
	if r == q.oldest && !impatient {
		if q.losses++; q.losses >= evidence && r.Caller.Abandoned(now) {
			q.tolerance = seconds(now.Sub(r.Arrived))
		}
	}
	if q.shedding && r.brief || q.losses >= max(4*evidence, 2*o.slots) {
		q.shed(now, o)
	}
	q.take(r)
}

func (q *queue) take(r *Request) {
	q.remove(r)
	if r.brief {
		q.brief--
	}
	if q.len == 0 {
		q.losses, q.tolerance = 0, 0
	}
}
