package scenario

import (
	"net/http"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewtest"
	"github.com/curfew-go/curfew/internal/lab"
)

const ms = time.Millisecond

// The system that most scenarios under stress share.
const (
	workers  = 20
	work     = 50 * ms
	capacity = float64(workers * time.Second / work) // requests a second
	deadline = time.Second
	steady   = 200 // requests a second, where overload is not the point
)

var manners = []lab.Manner{lab.Heeds, lab.Ignores}

// inBothManners returns a case with handlers that heed their context, and one
// with handlers that ignore it.
func inBothManners(prefix string, run func(*lab.World, lab.Manner) []lab.Figure) []lab.Case {
	var cases []lab.Case
	for _, m := range manners {
		cases = append(cases, lab.Case{
			Name: prefix + string(m),
			Run:  func(w *lab.World) []lab.Figure { return run(w, m) },
		})
	}
	return cases
}

// serve starts a service at the default settings that succeeds, but for faults.
func serve(w *lab.World, name string, faults ...curfewtest.Fault) *lab.Service {
	return w.Serve(name, curfew.Admission{}, curfewtest.Inject(nil, faults...))
}

// layers puts two relays in front of bottom, and returns the URL of the top
// one. With the caller's own, that makes three calls in a row.
func layers(w *lab.World, bottom *lab.Service, habits ...lab.Habit) string {
	url := bottom.URL
	for _, name := range []string{"middle", "top"} {
		url = w.Serve(name, curfew.Admission{}, lab.Relay(w.Client(curfew.Policy{}, habits...), url)).URL
	}
	return url
}

// steadyTraffic is traffic that a healthy service carries with ease.
func steadyTraffic(url string, during lab.Span) lab.Traffic {
	return lab.Traffic{URL: url, During: during, Rate: steady, Deadline: lab.Fixed(deadline)}
}

// failing fails a random share of the requests.
func failing(w *lab.World, share float64) curfewtest.Fault {
	return curfewtest.Share(share, w.Seed(), curfewtest.Fail(http.StatusInternalServerError))
}

// observe calls see with each request on its way to the handler.
func observe(see func(*http.Request)) curfewtest.Fault {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			see(r)
			next.ServeHTTP(w, r)
		})
	}
}

// after calls f once d has passed, and returns a function that waits for its result.
func after[T any](d time.Duration, f func() T) func() T {
	result := make(chan T, 1)
	time.AfterFunc(d, func() { result <- f() })
	return func() T { return <-result }
}
