package curfewhttp

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/curfew-go/curfew"
)

const (
	defaultMaxStale       = time.Hour
	defaultStaleBytes     = 64 << 20
	defaultStaleBodyBytes = 1 << 20
)

// StaleOptions configure a [StaleTransport]. The zero value is the recommended
// setting.
type StaleOptions struct {
	// Name appears in logs and counts. Empty means "stale-if-error".
	Name string

	// MaxStale is how long a copy may be used once it is no longer fresh. A
	// shorter stale-if-error directive, in the response or the request, comes
	// first. Zero means what those say or else 1 hour, which outlasts most outages.
	MaxStale time.Duration

	// Private also keeps what a shared cache may not: responses that are marked
	// private, and answers to requests with an Authorization header. Each still
	// answers only the same credentials, but does so even if they were revoked
	// during the failure.
	Private bool

	// IgnoreHeaders names further request headers that say nothing about the
	// user, such as your own request ID. A header that differs with each request
	// and is not ignored keeps any copy from being used.
	IgnoreHeaders []string

	// MaxBytes bounds the memory of the copies; the least recently used goes
	// first. Bodies that are still being read may take as much again.
	// Zero means 64 MiB.
	MaxBytes int

	// MaxBodyBytes is the longest body that is kept. Zero means 1 MiB.
	MaxBodyBytes int

	// Degradation says when a copy is given, and who hears of it.
	Degradation curfew.DegradationOptions
}

// Validate returns an error that names the first wrong field, if there is one.
func (o StaleOptions) Validate() error {
	wrong := func(field string, value any, rule string) error {
		return fmt.Errorf("curfewhttp: StaleOptions.%s is %v, but must not %s", field, value, rule)
	}
	switch {
	case o.MaxStale < 0:
		return wrong("MaxStale", o.MaxStale, "be negative")
	case o.MaxBytes < 0:
		return wrong("MaxBytes", o.MaxBytes, "be negative")
	case o.MaxBodyBytes < 0:
		return wrong("MaxBodyBytes", o.MaxBodyBytes, "be negative")
	case o.MaxBytes > 0 && o.MaxBodyBytes > o.MaxBytes, o.MaxBytes == 0 && o.MaxBodyBytes > defaultStaleBytes:
		return wrong("MaxBodyBytes", o.MaxBodyBytes, "exceed MaxBytes")
	}
	for i, name := range o.IgnoreHeaders {
		if slices.Contains(credentialHeaders, http.CanonicalHeaderKey(name)) {
			return wrong(fmt.Sprintf("IgnoreHeaders[%d]", i), name, "name credentials: one user's response could reach another")
		}
	}
	return o.Degradation.Validate()
}
