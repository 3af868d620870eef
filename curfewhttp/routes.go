package curfewhttp

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"

	"github.com/curfew-go/curfew"
)

// routes matches requests to the keys of Admission.Routes with a ServeMux of
// its own, so that it does not matter which router the service uses.
type routes struct {
	mux *http.ServeMux // nil if there are none
}

func newRoutes(limits map[string]curfew.Route) (*routes, error) {
	r := new(routes)
	if len(limits) > 0 {
		r.mux = http.NewServeMux()
	}
	for _, pattern := range slices.Sorted(maps.Keys(limits)) {
		if err := r.add(pattern); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// registeredAt is the place in our source that ServeMux adds to its complaints.
var registeredAt = regexp.MustCompile(` \(registered at [^)]*\)`)

func (r *routes) add(pattern string) (err error) {
	defer func() {
		if problem := recover(); problem != nil {
			err = fmt.Errorf("curfewhttp: Admission.Routes[%q] is not a usable pattern: %s",
				pattern, registeredAt.ReplaceAllString(fmt.Sprint(problem), ""))
		}
	}()
	r.mux.Handle(pattern, matched{})
	return nil
}

// matched tells a real match from a redirect that ServeMux would make.
type matched struct{ http.Handler }

func (r *routes) match(req *http.Request) string {
	if r.mux == nil {
		return ""
	}
	if h, pattern := r.mux.Handler(req); h == (matched{}) {
		return pattern
	}
	return ""
}
