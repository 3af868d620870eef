package proxy

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func FuzzBaggage(f *testing.F) {
	for _, seed := range []string{"", "a=1", "a=1;p, b = 2 ", " curfew-context = x ;p,a=1", "x-curfew-context=1,a=curfew-context", ",,=;"} {
		f.Add(seed, "curfew-context=2")
	}
	f.Fuzz(func(t *testing.T, one, two string) {
		h := http.Header{headerBaggage: {one, two}}
		others := slices.DeleteFunc(members(h), func(member string) bool {
			return strings.TrimSpace(member[:strings.IndexAny(member+"=", "=;")]) == baggageKey
		})
		takeBaggage(h)
		addBaggage(h, "token")
		added := strings.HasPrefix(first(h, headerBaggage), baggageKey+"=token")
		if got := takeBaggage(h); added != (got == "token") || !added && got != "" {
			t.Errorf("took %q, added %v", got, added)
		}
		if got := members(h); !slices.Equal(got, others) {
			t.Errorf("the other members are %q, want %q", got, others)
		}
	})
}

func members(h http.Header) []string {
	var all []string
	for member := range strings.SplitSeq(strings.Join(h[headerBaggage], ","), ",") {
		if member = strings.Trim(member, " \t"); member != "" {
			all = append(all, member)
		}
	}
	return all
}

func TestTheTableOfLinksIsBounded(t *testing.T) {
	ls := newLinks()
	var tokens []string
	unanswered := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		tokens = append(tokens, strconv.FormatUint(r.Context().Value(linkKey{}).(*link).id, 16))
	})
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	for range 2*maxAbandoned + 1 {
		ls.serve(unanswered, nil, r)
	}
	_, oldest := ls.find(tokens[0])
	_, recent := ls.find(tokens[len(tokens)-maxAbandoned])
	if oldest || !recent || len(ls.live) > 0 {
		t.Errorf("remembers the oldest: %v, a recent one: %v; %d are live", oldest, recent, len(ls.live))
	}
}
