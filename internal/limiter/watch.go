package limiter

import (
	"math"

	"github.com/curfew-go/curfew/internal/clock"
)

const (
	// evidence is how many requests must agree before anything is concluded.
	evidence = 8

	// jitter is a delay, in seconds, that any machine causes now and then.
	jitter = 0.005

	// calmMemory is the number of successes that define what is usual.
	calmMemory = 256

	// settled is the number of rounds after which a higher latency is the usual one.
	settled = 16
)

// A watch looks for a queue inside the service. A queue has one sign that a
// slow request, a burst or a change in latency lacks: nobody overtakes it, and
// it keeps growing.
type watch struct {
	calm         sample  // what is usual
	overdueAfter float64 // a latency that is clearly above that
	patience     float64 // the usual time that a served request was given, or zero

	// pending holds the running requests that no later one has overtaken.
	// The others are behind.
	pending, behind list

	round      sample
	roundStart clock.Instant
	anchor     sample // the round that later ones are compared with
	anchorLoad int
	anchorAge  int // in rounds
	steps      int

	misses   int     // since the last success that was clearly quicker
	missTook float64 // the latest of them
	delayed  int     // requests in a row that waited long for a processor
}

func (w *watch) start(r *Request) { w.pending.push(r) }

// impatient reports whether r's failure would be its own doing. Such requests
// are never evidence, so that short deadlines harm only those who send them.
func (w *watch) impatient(r *Request) bool { return r.patience() < w.patience/2 }

// serve notes a success.
func (w *watch) serve(r *Request, took float64) {
	for r.list == &w.pending {
		w.leaveBehind(w.pending.oldest)
	}
	if took < w.missTook/2 {
		w.misses = 0
	}
	// A geometric mean, near enough, so that one very patient caller counts little.
	if p := r.patience(); w.patience == 0 {
		w.patience = p
	} else if p > 0 {
		w.patience *= 1 + (p-w.patience)/(p+w.patience)/16
	}
}

// miss notes that nobody waits for r any more. That is evidence if r was first
// in line, and had waited clearly longer than usual.
func (w *watch) miss(now clock.Instant, r *Request) {
	const coldLatency = 0.1
	usual := coldLatency
	if w.calm.count > 0 {
		usual = 1.25 * w.calm.latency()
	}
	took := seconds(now.Sub(r.started))
	if !r.missed && r == w.pending.oldest && took > min(usual, 0.75*w.patience+coldLatency) && !w.impatient(r) {
		w.misses, w.missTook = w.misses+1, took
	}
	r.missed = true
	w.leaveBehind(r)
}

func (w *watch) leaveBehind(r *Request) {
	if r.list == &w.pending {
		w.pending.remove(r)
		w.behind.push(r)
	}
}

// deserted reports whether nobody waits for what is running, as far as is known.
func (w *watch) deserted(now clock.Instant) bool {
	return w.pending.len == 0 && w.behind.len > 0 && w.behind.newest.Caller.Abandoned(now)
}

// leaked returns a request whose handler may never return, or nil. Nobody waits
// for it, and it is in no queue, or a much later one could not have just been served.
func (w *watch) leaked(now clock.Instant, took float64) *Request {
	if r := w.behind.oldest; r != nil && seconds(now.Sub(r.started)) > 4*took && r.Caller.Abandoned(now) {
		return r
	}
	return nil
}

// sweep finds the misses whose handlers have not noticed.
func (w *watch) sweep(now clock.Instant) {
	for r := w.pending.oldest; r != nil && w.overdue(now, r) && r.Caller.Abandoned(now); r = w.pending.oldest {
		w.miss(now, r)
	}
}

func (w *watch) overdue(now clock.Instant, r *Request) bool {
	return seconds(now.Sub(r.started)) > w.overdueAfter
}

// stalled reports whether request after request misses its deadline.
func (w *watch) stalled(inFlight int) bool { return w.misses >= evidence && inFlight >= 2 }

// surging reports whether far more than the usual traffic has arrived, and none
// of it has been answered in the usual time. It needs no completed round, and so
// ends the first moments of a steep overload.
func (w *watch) surging(now clock.Instant) bool {
	if w.pending.len < 2*evidence || w.calm.count == 0 || !w.overdue(now, w.pending.oldest) {
		return false
	}
	r := w.pending.oldest
	for range evidence / 2 {
		r = r.next
	}
	return w.overdue(now, r) && float64(w.pending.len) > 3*w.calm.rate()*seconds(now.Sub(w.pending.oldest.started))
}

// sharesQueue reports whether the lane has been held up since before another
// raised the alarm. Routes with little traffic each would take long to be sure.
func (w *watch) sharesQueue(now, otherAlarm clock.Instant) bool {
	r := w.pending.oldest
	return w.pending.len >= 3 && w.calm.count > 0 && r.started < otherAlarm && w.overdue(now, r.next)
}

// starved notes how long a request waited for a processor, and reports whether
// the Go scheduler has become the queue.
func (w *watch) starved(waited float64) bool {
	if w.delayed++; waited < max(4*jitter, w.calm.latency()) {
		w.delayed = 0
	}
	return w.delayed >= evidence
}

// growing adds a success to the current round, and reports whether the queue
// has grown twice. A change of latency looks like growth too, but only once.
func (w *watch) growing(now clock.Instant, took float64, load, inFlight int) bool {
	if w.round.count == 0 {
		w.roundStart = now
	}
	w.round.add(took, load)
	first := w.calm.count == 0
	if w.round.count < evidence || !first && seconds(now.Sub(w.roundStart)) < w.round.latency()/2 {
		return false
	}
	round := w.round
	w.round = sample{}
	w.anchorAge++

	slower := round.fastest > 1.2*w.anchor.latency()+jitter/5
	fuller := float64(inFlight) >= float64(w.anchorLoad)+2*math.Sqrt(float64(w.anchorLoad))
	switch {
	case first:
	case slower && fuller:
		w.anchor, w.anchorLoad, w.anchorAge, w.steps = round, inFlight, 0, w.steps+1
		// Just after latency has jumped, the first few answers are ever slower too.
		trickle := round.count < w.calm.rate()/2*seconds(now.Sub(w.roundStart))
		return w.steps >= 4 || w.steps >= 2 && !trickle
	case w.anchorAge < settled && round.latency() > w.calm.latency() && (w.steps > 0 || inFlight > w.anchorLoad):
		return false // too early to tell
	case w.steps > 0 && w.anchorAge >= settled:
		w.calm = sample{}
	}
	w.calm.absorb(round, calmMemory)
	w.learned()
	w.anchor, w.anchorLoad, w.anchorAge, w.steps = round, min(inFlight, int(round.meanLoad()+1)), 0, 0
	w.anchor.time = min(round.latency(), w.calm.latency()) * round.count
	return false
}

func (w *watch) learned() {
	usual := w.calm.latency()
	w.overdueAfter = 1.2*usual + min(w.calm.deviation(), 0.3*usual) + jitter
}

// restart resumes the watch after a spell under a limit, with what that taught.
func (w *watch) restart(calm sample, inFlight int) {
	w.calm, w.anchor, w.anchorLoad, w.anchorAge = calm, calm, inFlight, 0
	w.round, w.steps, w.misses, w.delayed = sample{}, 0, 0, 0
	w.learned()
}
