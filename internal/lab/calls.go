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
func (cs Calls) P99() time.Duration { return cs.Answered().Took(0.99) }

// Took returns the [Quantile] q of the time that the calls took.
func (cs Calls) Took(q float64) time.Duration {
	took := make([]time.Duration, len(cs))
	for i, c := range cs {
		took[i] = c.Took
	}
	return Quantile(took, q)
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
	return cs.RecoveryTo(0.95, 500*time.Millisecond, s)
}

// RecoveryTo is like [Calls.Recovery], for any share of success and any window.
func (cs Calls) RecoveryTo(success float64, window time.Duration, s Span) time.Duration {
	var ended, answered []time.Duration
	for _, c := range cs {
		if ended = append(ended, c.At+c.Took); c.OK {
			answered = append(answered, c.At+c.Took)
		}
	}
	slices.Sort(ended)
	slices.Sort(answered)
	within := func(times []time.Duration, from time.Duration) int {
		first, _ := slices.BinarySearch(times, from)
		last, _ := slices.BinarySearch(times, from+window)
		return last - first
	}

	const step = 10 * time.Millisecond
	recovery := Never
	for from := (s.Len() - window).Truncate(step); from >= 0; from -= step {
		share := Ratio(within(answered, s.From+from), within(ended, s.From+from))
		if math.IsNaN(share) || share < success {
			break
		}
		recovery = from
	}
	return recovery
}
