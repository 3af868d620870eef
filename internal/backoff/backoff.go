// Package backoff sizes the pauses between attempts.
package backoff

import (
	"math/rand/v2"
	"time"
)

// Window returns the longest pause before the given retry, counted from 1:
// first, doubled for each further retry, and never more than ceiling.
func Window(first, ceiling time.Duration, retry int) time.Duration {
	if doublings := retry - 1; first <= ceiling>>doublings {
		return first << doublings
	}
	return ceiling
}

// Pause draws a pause from the whole window, which spreads out callers who
// failed together. A floor, which the callee asked for, comes first and
// narrows the spread to half of itself.
func Pause(window, floor time.Duration) time.Duration {
	if floor > 0 {
		window = min(window, floor/2)
	}
	if window <= 0 {
		return floor
	}
	return max(floor, floor+rand.N(window)) // max, in case the sum overflows
}
