package proxy

import (
	"net/http"
	"strings"
)

// baggageKey names the member of W3C baggage that carries a link's token.
const baggageKey = "curfew-context"

// Past these limits of the standard, a tracing library may drop members, or the
// whole header.
const (
	maxBaggageMembers = 64
	maxBaggageBytes   = 8192
)

// addBaggage adds token to the baggage in h, unless that could cost the caller a
// member of its own.
func addBaggage(h http.Header, token string) {
	baggage := strings.Join(append([]string{baggageKey + "=" + token}, h[headerBaggage]...), ",")
	if len(baggage) <= maxBaggageBytes && strings.Count(baggage, ",") < maxBaggageMembers {
		h[headerBaggage] = []string{baggage}
	}
}

// takeBaggage removes our members from the baggage in h, and returns the value of
// the first. The other members stay as they were written.
func takeBaggage(h http.Header) (token string) {
	var lines []string
	found := false
	for _, line := range h[headerBaggage] {
		var others []string
		for member := range strings.SplitSeq(line, ",") {
			pair, _, _ := strings.Cut(member, ";")
			switch key, value, _ := strings.Cut(pair, "="); {
			case strings.TrimSpace(key) != baggageKey:
				others = append(others, member)
			case !found:
				token, found = strings.TrimSpace(value), true
			}
		}
		if rest := strings.Trim(strings.Join(others, ","), " \t"); rest != "" {
			lines = append(lines, rest)
		}
	}
	switch {
	case found && len(lines) == 0:
		delete(h, headerBaggage)
	case found:
		h[headerBaggage] = lines
	}
	return token
}
