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

// Signals is what a request's headers say to admission.
type Signals struct {
	// Timeout is the shortest time announced in any dialect, if HasTimeout.
	Timeout    time.Duration
	HasTimeout bool

	Repeat   bool // curfew, Envoy or gRPC is retrying above
	Tied     bool
	Priority int8 // a curfew.Priority
	Voucher  string
}

// Read returns the signals in h, and ignores malformed values. One pass over the
// usual handful of headers costs less than a lookup for each that it knows.
func Read(h http.Header) (s Signals) {
	for name, values := range h {
		if len(values) == 0 {
			continue
		}
		switch name {
		case TimeoutMs, "Connect-Timeout-Ms":
			s.shorten(values, milliseconds)
		case "X-Envoy-Expected-Rq-Timeout-Ms", "X-Envoy-Upstream-Rq-Timeout-Ms", "X-Yataxi-Client-Timeoutms":
			s.shorten(values, millisecondsOrNone)
		case "Grpc-Timeout":
			s.shorten(values, grpcTimeout)
		case "Expect-Within":
			s.shorten(values, decimalSeconds)
		case Attempt, "X-Envoy-Attempt-Count":
			s.Repeat = s.Repeat || exceeds(values[0], 1)
		case GRPCPreviousAttempts:
			s.Repeat = s.Repeat || exceeds(values[0], 0)
		case Tied:
			s.Tied = true
		case Priority:
			s.Priority = ParsePriority(values[0])
		case Voucher:
			s.Voucher = values[0]
		}
	}
	return s
}

func (s *Signals) shorten(values []string, parse func(string) (time.Duration, bool)) {
	for _, value := range values {
		// A proxy may have folded repeated headers into one.
		for part := range strings.SplitSeq(value, ",") {
			if d, ok := parse(strings.TrimSpace(part)); ok && (!s.HasTimeout || d < s.Timeout) {
				s.Timeout, s.HasTimeout = d, true
			}
		}
	}
}

func exceeds(number string, limit int64) bool {
	n, ok := whole(number, 1)
	return ok && int64(n) > limit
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

// ParsePriority returns the curfew.Priority that a value of Priority names.
func ParsePriority(value string) int8 {
	switch {
	case strings.EqualFold(value, "low"):
		return -1
	case strings.EqualFold(value, "critical"):
		return 1
	default:
		return 0
	}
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
