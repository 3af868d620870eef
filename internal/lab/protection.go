package lab

import (
	"net/http"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
)

// A Protection is a library under test. One other than curfew translates the
// settings that a scenario names into its own. The zero Protection is plain
// net/http; any other sets every field.
type Protection struct {
	// Name identifies the protection to the lab's child processes.
	Name string

	// Transport protects the calls of one client.
	Transport func(base http.RoundTripper, p curfew.Policy) http.RoundTripper

	// Handler protects one service.
	Handler func(h http.Handler, a curfew.Admission) http.Handler
}

// Curfew returns this library as a Protection.
func Curfew() Protection {
	return Protection{
		Name: "curfew",
		Transport: func(base http.RoundTripper, p curfew.Policy) http.RoundTripper {
			return curfewhttp.NewTransport(base, p)
		},
		Handler: curfewhttp.Handler,
	}
}

func (p Protection) isPlain() bool { return p.Name == "" }
