package curfewhttp

import (
	"errors"
	"iter"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// unlimited stands for a directive that is absent.
const unlimited = time.Duration(math.MaxInt64)

// directives are those of Cache-Control that bear on keeping or using a copy.
type directives struct {
	noStore, noCache, private, public bool
	mustRevalidate, proxyRevalidate   bool

	maxAge, sharedMaxAge, maxStale, staleIfError time.Duration
}

// directivesOf takes the stricter reading of what is in doubt, as RFC 9111
// advises: the least of repeated numbers, zero for a malformed one, and the
// whole response for a directive that names some of its headers.
func directivesOf(h http.Header) directives {
	d := directives{maxAge: unlimited, sharedMaxAge: unlimited, maxStale: unlimited, staleIfError: unlimited}
	for member := range members(h["Cache-Control"]) {
		name, value, hasValue := strings.Cut(member, "=")
		switch strings.ToLower(strings.TrimSpace(name)) {
		case "no-store":
			d.noStore = true
		case "no-cache":
			d.noCache = true
		case "private":
			d.private = true
		case "public":
			d.public = true
		case "must-revalidate":
			d.mustRevalidate = true
		case "proxy-revalidate":
			d.proxyRevalidate = true
		case "max-age":
			d.maxAge = min(d.maxAge, deltaSeconds(value))
		case "s-maxage":
			d.sharedMaxAge = min(d.sharedMaxAge, deltaSeconds(value))
		case "stale-if-error":
			d.staleIfError = min(d.staleIfError, deltaSeconds(value))
		case "max-stale":
			if hasValue {
				d.maxStale = min(d.maxStale, deltaSeconds(value))
			}
		}
	}
	return d
}

func requestDirectives(h http.Header) directives {
	d := directivesOf(h)
	if len(h["Cache-Control"]) == 0 && strings.EqualFold(first(h, "Pragma"), "no-cache") {
		d.noCache = true
	}
	return d
}

// members yields the members of a list header. A comma between quotes does not
// end one, unless the quote is never closed and could hide those that follow.
func members(lines []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, line := range lines {
			for line != "" {
				var member string
				member, line = cutMember(line)
				if member = strings.TrimSpace(member); member != "" && !yield(member) {
					return
				}
			}
		}
	}
}

func cutMember(line string) (member, rest string) {
	quoted := false
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '\\' && quoted:
			i++
		case c == '"':
			quoted = !quoted
		case c == ',' && !quoted:
			return line[:i], line[i+1:]
		}
	}
	if quoted {
		// Without its quotes, the rest is scanned only once more.
		member, rest, _ = strings.Cut(line, ",")
		return member, strings.ReplaceAll(rest, `"`, "")
	}
	return line, ""
}

// deltaSeconds reads whole seconds, up to the 2³¹ that RFC 9111 asks for.
func deltaSeconds(s string) time.Duration {
	n, err := strconv.ParseUint(strings.Trim(s, "\" \t"), 10, 31)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return 0
	}
	return time.Duration(n) * time.Second
}

func ageIn(h http.Header) time.Duration {
	age, _, _ := strings.Cut(first(h, "Age"), ",")
	return deltaSeconds(age)
}

// lifetime returns the age up to which a response is fresh. None is guessed.
func (d directives) lifetime(h http.Header) time.Duration {
	switch {
	case d.sharedMaxAge != unlimited:
		return d.sharedMaxAge
	case d.maxAge != unlimited:
		return d.maxAge
	case len(h["Expires"]) == 0:
		return 0
	}
	expires, err := http.ParseTime(first(h, "Expires"))
	if err != nil {
		return 0
	}
	date, err := http.ParseTime(first(h, "Date"))
	if err != nil {
		date = time.Now()
	}
	return max(expires.Sub(date), 0)
}

// forbidStale reports whether a response may be used only while it is fresh.
func (d directives) forbidStale() bool {
	return d.mustRevalidate || d.proxyRevalidate || d.sharedMaxAge != unlimited
}

// shareAuthorized reports whether a shared cache may keep the answer to a
// request that had an Authorization header.
func (d directives) shareAuthorized() bool {
	return d.public || d.mustRevalidate || d.sharedMaxAge != unlimited
}
