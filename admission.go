package curfew

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"time"
)

// An Admission says how a service lets requests in. The zero value is the
// recommended setting.
type Admission struct {
	// Timeout is the most that any request gets, to its last byte. The caller's
	// deadline applies if it is earlier. Zero means 15 seconds, which does not
	// cut a moving transfer, and which only a trusted caller can lengthen.
	Timeout time.Duration

	// MinTime is the least time that the work needs. A request with less left
	// is refused without being started. Zero refuses only expired requests.
	MinTime time.Duration

	// Adaptive configures the limit that each route finds for itself.
	Adaptive Adaptive

	// MaxConcurrent is a fixed cap on the requests being served, streams
	// apart. Zero means no fixed cap.
	MaxConcurrent int

	// MaxWait is how long a request may wait for a place under MaxConcurrent, in
	// order of arrival. Zero refuses it at once.
	MaxWait time.Duration

	// Routes holds the limits of single routes. The keys are the adapter's: for
	// HTTP they are patterns of [net/http.ServeMux], such as "GET /export/{id}".
	Routes map[string]Route

	// Trusted lists the networks whose callers may lengthen the default timeout
	// and raise their priority. Nil trusts nobody. See also [Trust].
	Trusted []netip.Prefix

	// ObserveOnly serves the requests that would be refused, and counts them in
	// [GateStats].WouldRefuse. Deadlines and [Gate.Drain] still apply.
	ObserveOnly bool

	// OnEvent is told of every request. It runs on the path of the request,
	// concurrently, with no lock held.
	OnEvent func(context.Context, Event)

	// Logger gets a line every 10 seconds at most while requests are refused
	// for overload. Nil means [slog.Default].
	Logger *slog.Logger
}

// Adaptive configures adaptive admission. While a service keeps up, everything
// passes. When a queue builds up inside it, the route concerned finds the limit
// that keeps its workers just busy. Requests over it wait outside, by priority,
// and are refused once they could no longer finish.
type Adaptive struct {
	// Off leaves only the deadlines and the fixed caps.
	Off bool
}

// A Route holds the limits of one route.
type Route struct {
	// Timeout replaces Admission.Timeout, and may be longer: a long poll or an
	// export declares its time here. Zero keeps the Admission's.
	Timeout time.Duration

	// MinTime replaces Admission.MinTime. Zero keeps the Admission's.
	MinTime time.Duration

	// MaxConcurrent is a fixed cap on the route's requests, streams included.
	// Zero means no fixed cap.
	MaxConcurrent int

	// Exempt spares the route from refusals for overload, and from
	// Admission.MinTime. It is meant for health checks.
	Exempt bool
}

// Validate returns an error that names the first wrong field, if there is one.
func (a Admission) Validate() error {
	c := checker{prefix: "Admission."}
	c.duration("Timeout", a.Timeout)
	c.duration("MinTime", a.MinTime)
	c.below("MinTime", a.MinTime, "Timeout", a.Timeout)
	c.count("MaxConcurrent", a.MaxConcurrent)
	c.duration("MaxWait", a.MaxWait)
	c.require(a.MaxWait == 0 || a.MaxConcurrent > 0, "MaxWait", a.MaxWait, "has no effect without Admission.MaxConcurrent")
	for i, network := range a.Trusted {
		c.require(network.IsValid(), fmt.Sprintf("Trusted[%d]", i), network, "must be a network such as 10.0.0.0/8")
	}
	for _, key := range slices.Sorted(maps.Keys(a.Routes)) {
		r := a.Routes[key]
		c.prefix = fmt.Sprintf("Admission.Routes[%q].", key)
		c.duration("Timeout", r.Timeout)
		c.duration("MinTime", r.MinTime)
		c.count("MaxConcurrent", r.MaxConcurrent)
		r = a.inherit(r)
		c.below("MinTime", r.MinTime, "its Timeout", r.Timeout)
	}
	return c.err
}

// inherit fills the unset times of r from a.
func (a Admission) inherit(r Route) Route {
	if r.Timeout == 0 {
		r.Timeout = a.Timeout
	}
	if r.MinTime == 0 && !r.Exempt {
		r.MinTime = a.MinTime
	}
	return r
}

type trustKey struct{}

// Trust marks the context of an incoming request as coming from a trusted
// caller. Use it ahead of admission, once a certificate or a token has been
// checked, where [Admission].Trusted cannot tell callers by their address.
func Trust(ctx context.Context) context.Context {
	return context.WithValue(ctx, trustKey{}, true)
}

func (a *Admission) trusts(ctx context.Context, peer string) bool {
	if ctx.Value(trustKey{}) != nil {
		return true
	}
	if len(a.Trusted) == 0 {
		return false
	}
	from, err := netip.ParseAddrPort(peer)
	return err == nil && slices.ContainsFunc(a.Trusted, func(network netip.Prefix) bool {
		return network.Contains(from.Addr().Unmap().WithZone(""))
	})
}
