// Package clock represents moments as integers, which are cheaper to read,
// compare and store atomically than a [time.Time].
package clock

import (
	"math"
	"time"
)

// An Instant is a moment on the monotonic clock. Its zero value lies decades
// in the past.
type Instant int64

// Never is later than every other Instant.
const Never Instant = math.MaxInt64

// The epoch precedes the year 2000, where the clock of a testing/synctest
// bubble starts, so that instants are positive there too.
var epoch = time.Now().Add(-80 * 365 * 24 * time.Hour)

// Now returns the current instant. Unlike [time.Now] it reads only one clock.
func Now() Instant { return Instant(time.Since(epoch)) }

// At returns the instant of t.
func At(t time.Time) Instant { return Instant(max(t.Sub(epoch), 0)) }

// Time returns i as a time.Time. It counts from the present rather than from
// the epoch, because the wall clock may have been set since then.
func (i Instant) Time() time.Time {
	now := time.Now()
	return now.Add(i.Sub(At(now)))
}

// Monotonic is like Time without reading a clock. Its result is good for timers
// and comparisons, but not for telling the time of day.
func (i Instant) Monotonic() time.Time { return epoch.Add(time.Duration(i)) }

// Add returns i+d, or Never if that would overflow.
func (i Instant) Add(d time.Duration) Instant {
	if d > 0 && i > Never-Instant(d) {
		return Never
	}
	return i + Instant(d)
}

// Sub returns the time from earlier to i.
func (i Instant) Sub(earlier Instant) time.Duration { return time.Duration(i - earlier) }
