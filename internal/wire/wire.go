// Package wire reads and writes the values that travel in headers, for every
// protocol that carries them.
package wire

import (
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// The headers of curfew, in canonical form, and their fixed values.
const (
	TimeoutMs = "Curfew-Timeout-Ms"
	Attempt   = "Curfew-Attempt"
	Priority  = "Curfew-Priority"
	Voucher   = "Curfew-Voucher"
	Tied      = "Curfew-Tied"
	Outcome   = "Curfew-Outcome"
	Retry     = "Curfew-Retry"

	OutcomeNotRun = "not-run"
	RetryNo       = "no"
)

// Timeout returns the shortest time that h announces in any dialect. Malformed
// values are ignored.
func Timeout(h http.Header) (shortest time.Duration, found bool) {
	for _, dialect := range dialects {
		for _, value := range h[dialect.header] {
			// A proxy may have folded repeated headers into one.
			for part := range strings.SplitSeq(value, ",") {
				if d, ok := dialect.parse(strings.TrimSpace(part)); ok && (!found || d < shortest) {
					shortest, found = d, true
				}
			}
		}
	}
	return shortest, found
}

var dialects = [...]struct {
	header string
	parse  func(string) (time.Duration, bool)
}{
	{TimeoutMs, milliseconds},
	{"Grpc-Timeout", grpcTimeout},
	{"Connect-Timeout-Ms", milliseconds},
	{"X-Envoy-Expected-Rq-Timeout-Ms", millisecondsOrNone},
	{"X-Envoy-Upstream-Rq-Timeout-Ms", millisecondsOrNone},
	{"X-Yataxi-Client-Timeoutms", millisecondsOrNone},
	{"Expect-Within", decimalSeconds},
}

// whole parses a number of units, saturating rather than overflowing.
func whole(s string, unit time.Duration) (time.Duration, bool) {
	if !isDigits(s) {
		return 0, false
	}
	n, err := strconv.ParseInt(s, 10, 64)
	if err != nil || n > math.MaxInt64/int64(unit) {
		return math.MaxInt64, true
	}
	return time.Duration(n) * unit, true
}

func isDigits(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool { return r < '0' || r > '9' })
}

func milliseconds(s string) (time.Duration, bool) { return whole(s, time.Millisecond) }

// millisecondsOrNone reads a dialect in which zero means no limit.
func millisecondsOrNone(s string) (time.Duration, bool) {
	d, ok := milliseconds(s)
	return d, ok && d > 0
}

func grpcTimeout(s string) (time.Duration, bool) {
	const maxDigits = 8
	if len(s) < 2 || len(s) > maxDigits+1 {
		return 0, false
	}
	unit := strings.IndexByte("HMSmun", s[len(s)-1])
	if unit < 0 {
		return 0, false
	}
	units := [...]time.Duration{time.Hour, time.Minute, time.Second, time.Millisecond, time.Microsecond, time.Nanosecond}
	return whole(s[:len(s)-1], units[unit])
}

func decimalSeconds(s string) (time.Duration, bool) {
	seconds, fraction, dotted := strings.Cut(s, ".")
	if !isDigits(seconds) || dotted && !isDigits(fraction) {
		return 0, false
	}
	d, err := time.ParseDuration(s + "s")
	if err != nil {
		return math.MaxInt64, true // only its size can be wrong
	}
	return d, true
}

// FormatTimeout returns d as the value of TimeoutMs, rounded down.
func FormatTimeout(d time.Duration) string { return strconv.FormatInt(max(d.Milliseconds(), 0), 10) }

// IsRepeat reports whether h says that curfew or Envoy is retrying above.
func IsRepeat(h http.Header) bool {
	for _, header := range [...]string{Attempt, "X-Envoy-Attempt-Count"} {
		if values := h[header]; len(values) > 0 {
			if number, ok := whole(values[0], 1); ok && number > 1 {
				return true
			}
		}
	}
	return false
}

// FormatAttempt returns the value of Attempt for a repeat. A first attempt made
// for a repeat above counts as a second.
func FormatAttempt(number int) string { return strconv.Itoa(max(number, 2)) }

// RetryAfter returns the pause that h asks for, or zero. A date is read against
// the sender's own Date where the two clocks disagree.
func RetryAfter(h http.Header, now time.Time) time.Duration {
	value := strings.TrimSpace(h.Get("Retry-After"))
	if d, ok := whole(value, time.Second); ok {
		return d
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	const rounding = 2 * time.Second
	if sent, err := http.ParseTime(h.Get("Date")); err == nil && now.Sub(sent).Abs() > rounding {
		now = sent
	}
	return max(until.Sub(now), 0)
}

// FormatRetryAfter returns d in whole seconds, rounded up.
func FormatRetryAfter(d time.Duration) string {
	return strconv.FormatInt(int64(math.Ceil(d.Seconds())), 10)
}
