package breaker

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// A Failure describes an attempt that was not answered.
type Failure struct {
	Number   uint64
	Took     time.Duration
	Patience time.Duration // the time that it was allowed
	Borrowed bool          // the caller set Patience, not the policy
	TimedOut bool
	HungUp   bool // the caller left
}

// slow reports whether f cost its caller about all the time it had. A callee
// that knows the deadline answers 504 just before it.
func (f Failure) slow() bool { return f.TimedOut || f.HungUp || f.Took >= f.Patience-f.Patience/5 }

// A class is a caller's patience on a logarithmic scale. A failure is evidence
// only against callers who are no more patient than the one who met it.
type class int

const classesPerDoubling = 6

func classOf(patience time.Duration) class {
	return class(classesPerDoubling * math.Log2(float64(max(patience, 1))))
}

// covers allows for one class, since equal timeouts shrink unequally on their way.
func (c class) covers(other class) bool { return other <= c+1 }

// An outage takes three slow failures or twenty quick ones, in a run that
// would occur by chance less than once in 100,000 times.
const (
	slowPerOutage  = 3
	quickPerOutage = 20
	chance         = 1e-5
)

// A run holds the failures since the last-started attempt that succeeded.
type run struct {
	after   uint64  // the number of that attempt
	last    uint64  // the highest number that failed
	ended   uint64  // how many attempts after it have ended
	rate    float64 // the failure rate before the run
	tallies []tally // the most patient first; at most a few hundred
}

type tally struct {
	class       class
	slow, quick int
}

func (r *run) restart(after uint64, rate float64) {
	*r = run{after: after, last: after, rate: rate, tallies: r.tallies[:0]}
}

func (r *run) end(number uint64) {
	if number > r.after {
		r.ended++
	}
}

func (r *run) add(f Failure) {
	r.last = max(r.last, f.Number)
	c := classOf(f.Patience)
	i, found := slices.BinarySearchFunc(r.tallies, c, func(t tally, c class) int { return cmp.Compare(c, t.class) })
	if !found {
		r.tallies = slices.Insert(r.tallies, i, tally{class: c})
	}
	if f.slow() {
		r.tallies[i].slow++
	} else {
		r.tallies[i].quick++
	}
}

// highest returns the most patient class for which the failures of callers at
// least that patient are enough.
func (r *run) highest(enough func(slow, quick int) bool) (class, bool) {
	var slow, quick int
	for _, t := range r.tallies {
		slow, quick = slow+t.slow, quick+t.quick
		if enough(slow, quick) {
			return t.class, true
		}
	}
	return 0, false
}

func (r *run) inARow(n int) (class, bool) {
	return r.highest(func(slow, quick int) bool { return slow+quick >= n })
}

func (r *run) outage(inFlight int) (class, bool) {
	// Failures may just be quicker than successes, so attempts that started
	// among them and are still running speak for the dependency.
	pending := min(int(r.last-r.after)-int(r.ended), inFlight)
	if _, ok := r.highest(func(slow, quick int) bool { return slow+quick/quickPerOutage >= pending }); !ok {
		return 0, false
	}
	unlikely := int(math.Log(chance) / math.Log(min(r.rate, 0.99)))
	return r.highest(func(slow, quick int) bool {
		return slow*quickPerOutage+quick*slowPerOutage >= slowPerOutage*quickPerOutage && slow+quick >= unlikely
	})
}
