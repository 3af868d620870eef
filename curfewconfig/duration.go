package curfewconfig

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	durationTerm = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)[\s\p{Zs}]*(\pL+)[\s\p{Zs}]*`)
	isoDuration  = regexp.MustCompile(`^(?i)P(?:([\d.]+)D)?(?:T(?:([\d.]+)H)?(?:([\d.]+)M)?(?:([\d.]+)S)?)?$`)
	clockTime    = regexp.MustCompile(`^(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)$`)

	errTooLong = errors.New("the duration is too long")
)

// parseDuration reads Go's "1m30s", and also "90 seconds", ISO 8601's "PT1M30S"
// and "00:01:30". It guesses no unit.
func parseDuration(text string) (time.Duration, error) {
	if d, err := time.ParseDuration(text); err == nil {
		return d, nil
	}
	if rest, ok := strings.CutPrefix(text, "-"); ok && !strings.HasPrefix(rest, "-") {
		d, err := parseDuration(rest)
		return -d, err
	}
	if x, err := strconv.ParseFloat(text, 64); err == nil && decimal.MatchString(text) {
		if x == 0 {
			return 0, nil
		}
		return 0, fmt.Errorf("%[1]s has no unit; write %[1]sms or %[1]ss", clip(text))
	}
	if m := isoDuration.FindStringSubmatch(text); m != nil && strings.ContainsAny(text, "0123456789") {
		return sumTerms(text, m[1:], "d", "h", "m", "s")
	}
	if m := clockTime.FindStringSubmatch(text); m != nil {
		return sumTerms(text, m[1:], "h", "m", "s")
	}
	var numbers, units []string
	for rest := text; rest != "" || numbers == nil; {
		m := durationTerm.FindStringSubmatch(rest)
		if m == nil {
			return 0, notADuration(text)
		}
		numbers, units, rest = append(numbers, m[1]), append(units, m[2]), rest[len(m[0]):]
	}
	return sumTerms(text, numbers, units...)
}

func notADuration(text string) error {
	switch {
	case strings.Contains(text, ","):
		return fmt.Errorf("in %q, a comma could mark thousands or decimals; write 1500ms or 1.5s", clip(text))
	case strings.Count(text, ":") == 1:
		return fmt.Errorf("%q could be minutes or hours; write it like 1m30s", clip(text))
	}
	return fmt.Errorf("%q is not a duration; write it like 500ms, 2s or 1m30s", clip(text))
}

// sumTerms adds up numbers, some of which may be empty, in their units.
func sumTerms(text string, numbers []string, units ...string) (time.Duration, error) {
	var sum time.Duration
	for i, number := range numbers {
		if number == "" {
			continue
		}
		if units[i] == "M" {
			return 0, fmt.Errorf("in %q, M could mean minutes or months; write m for minutes", clip(text))
		}
		unit, times := goUnit(units[i])
		if _, err := strconv.ParseFloat(number, 64); err != nil || times == 0 {
			return 0, notADuration(text)
		}
		d, err := time.ParseDuration(number + unit)
		if err != nil || d > (math.MaxInt64-sum)/times {
			return 0, errTooLong
		}
		sum += d * times
	}
	return sum, nil
}

// goUnit returns a unit as a multiple of one that Go knows, or zero times.
func goUnit(unit string) (name string, times time.Duration) {
	switch strings.ToLower(unit) {
	case "ns", "nanos", "nanosecond", "nanoseconds":
		return "ns", 1
	case "us", "µs", "μs", "usec", "micros", "microsecond", "microseconds":
		return "us", 1
	case "ms", "msec", "msecs", "millis", "millisecond", "milliseconds":
		return "ms", 1
	case "s", "sec", "secs", "second", "seconds":
		return "s", 1
	case "m", "min", "mins", "minute", "minutes":
		return "m", 1
	case "h", "hr", "hrs", "hour", "hours":
		return "h", 1
	case "d", "day", "days":
		return "h", 24
	}
	return "", 0
}
