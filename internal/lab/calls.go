package lab

import (
	"math"
	"slices"
	"time"
)

// A Call is a request and how it ended for its caller.
type Call struct {
	Request
	OK   bool // a successful answer came while the caller still waited
	Took time.Duration
}

// Calls is a set of finished calls.
type Calls []Call

// Where returns the calls that keep accepts.
func (cs Calls) Where(keep func(Call) bool) Calls {
	var kept Calls
	for _, c := range cs {
		if keep(c) {
			kept = append(kept, c)
		}
	}
	return kept
}

// To returns the calls that were made to url.
func (cs Calls) To(url string) Calls {
	return cs.Where(func(c Call) bool { return c.URL == url })
}

// Begun returns the calls that began during s.
func (cs Calls) Begun(s Span) Calls {
	return cs.Where(func(c Call) bool { return s.contains(c.At) })
}

// Ended returns the calls that ended during s.
func (cs Calls) Ended(s Span) Calls {
	return cs.Where(func(c Call) bool { return s.contains(c.At + c.Took) })
}

// Answered returns the calls that succeeded.
func (cs Calls) Answered() Calls {
	return cs.Where(func(c Call) bool { return c.OK })
}

// Success returns the share of the calls that succeeded, or NaN of none.
func (cs Calls) Success() float64 { return Ratio(len(cs.Answered()), len(cs)) }

// P99 returns the 99th percentile of the time that answered calls took.
func (cs Calls) P99() time.Duration {
	var took []time.Duration
	for _, c := range cs.Answered() {
		took = append(took, c.Took)
	}
	return Quantile(took, 0.99)
}

// Quantile returns the least of ds that a share q of them do not exceed, or
// [Unknown] if there are none.
func Quantile(ds []time.Duration, q float64) time.Duration {
	if len(ds) == 0 {
		return Unknown
	}
	rank := max(1, int(math.Ceil(q*float64(len(ds)))))
	return slices.Sorted(slices.Values(ds))[rank-1]
}

// Recovery returns how far into s success was back for good: from then on,
// 95% of the calls that end in any half second succeed. It is [Never] if that
// does not hold even for the last half second of s.
func (cs Calls) Recovery(s Span) time.Duration {
	const (
		healthy = 0.95
		window  = 500 * time.Millisecond
		step    = 10 * time.Millisecond
	)
	cs = cs.Ended(s)
	recovery := Never
	for from := s.To - window; from >= s.From; from -= step {
		success := cs.Ended(Span{from, from + window}).Success()
		if math.IsNaN(success) || success < healthy {
			break
		}
		recovery = from - s.From
	}
	return recovery
}
