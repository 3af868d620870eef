package curfewconfig

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/curfew-go/curfew"
)

// A File is a system of services, read from one or more YAML documents.
type File struct {
	// Services holds each service by its name.
	Services map[string]*Service

	// Lab holds the faults and expectations of "curfew lab --config".
	Lab Lab

	order []*Service
}

// All returns the services in the order in which they were written.
func (f *File) All() []*Service { return slices.Clone(f.order) }

// Service returns the named service, or an error that suggests another name.
func (f *File) Service(name string) (*Service, error) {
	if s, ok := f.Services[name]; ok {
		return s, nil
	}
	return nil, fmt.Errorf("no service is named %q; %s", name, suggest(name, slices.Sorted(maps.Keys(f.Services))))
}

// A Service is one program: how it lets requests in, and what it calls.
//
// The fields from Plain on describe the service to "curfew check" and "curfew
// lab". They change nothing in a running program or proxy.
type Service struct {
	Source Source `yaml:"-"`
	Name   string `yaml:"-"`

	curfew.Admission

	// Calls lists the calls that one request makes, in order.
	Calls []*Call

	// Proxy tells "curfew proxy" how to stand in front of the service.
	Proxy Inbound

	// Plain marks a service that does not run curfew, so that none of curfew's
	// defaults apply: what is not written here or in a manifest is not there.
	Plain bool

	// PassesDeadline says that a plain service heeds its caller's deadline and
	// hands it on, as a gRPC service does that passes its context along.
	PassesDeadline bool

	// Host is the service's name in Istio and Gateway API manifests, such as
	// "stock.prod". Empty means the service's own name, in any namespace.
	Host string

	// Rate is the requests a second that come from outside the file.
	Rate float64

	// Deadline is how long the callers from outside the file wait.
	// Zero means that it is not known.
	Deadline time.Duration

	// Latency is the time of the service's own work, without its calls.
	Latency Latency

	// ErrorRate is the share of requests, from 0 to 1, that fail on a normal day.
	ErrorRate float64

	// Workers is how many requests are served at once. A request keeps its
	// worker while it waits for a call. Zero means no limit.
	Workers int

	// Goal is how fast the service should answer, calls included.
	Goal Goal

	// Waive lists accepted findings about the service and any of its calls.
	Waive []Waiver
}

// Call returns the call with the given [Call.Name]. If the service is called
// several times under that name, it is the first.
func (s *Service) Call(name string) (*Call, error) {
	var names []string
	for _, c := range s.Calls {
		if c.Name == name {
			return c, nil
		}
		names = append(names, c.Name)
	}
	return nil, s.Source.errorf("%s has no call named %q; %s", s.Name, name, suggest(name, names))
}

// Policy returns the policy of the call with the given [Call.Name].
func (s *Service) Policy(call string) (curfew.Policy, error) {
	c, err := s.Call(call)
	if err != nil {
		return curfew.Policy{}, err
	}
	return c.Policy, nil
}

// A Call is one step of a request: a dependency, and how it is called.
//
// The fields from Parallel on describe the call to "curfew check" and "curfew
// lab". They change nothing in a running program or proxy.
type Call struct {
	Source Source `yaml:"-"`

	// To names the service that is called. It must be under "services".
	To string

	// Name tells apart two calls to one service. Left out, it is the same as To.
	Name string

	curfew.Policy

	// Proxy tells "curfew proxy" how to carry the call.
	Proxy Outbound

	// Parallel starts the call together with the one before it, not after it.
	Parallel bool

	// Times is how often the call is made in turn, as in a loop. Left out, it is 1.
	Times int

	// FanOut is how many such calls are made at once, as to shards. All are
	// waited for. Left out, it is 1.
	FanOut int

	// Idempotent says whether the operation is safe to repeat.
	// Left out, it is taken to be.
	Idempotent *bool

	// Optional says that the request is worth answering without this call.
	Optional bool

	// Fallback says that the service answers even when this call fails.
	Fallback bool

	// NoJitter says that a plain service pauses for exactly Retry.Pause.
	NoJitter bool

	// Route chooses among the routes that manifests give to the callee, by a
	// route's name or by a path such as "/api/items". Empty means the route that
	// matches every request or, if there is none, the first.
	Route string

	// Waive lists accepted findings about the call.
	Waive []Waiver
}

// SafeToRepeat reports whether a second attempt cannot double an effect.
func (c *Call) SafeToRepeat() bool { return c.Idempotent == nil || *c.Idempotent || c.HonorsKeys }

// A Latency describes how long work takes. Give a median, with a p99 or with a
// slow share.
type Latency struct {
	// Median is the time that half of the requests stay within.
	Median time.Duration

	// P99 is the time that 99% of the requests stay within; times then follow a
	// log-normal distribution. Zero means that all take the median.
	P99 time.Duration

	// SlowShare is the share of requests, from 0 to 1, that take Slow instead.
	SlowShare float64

	// Slow is how long the slow share takes.
	Slow time.Duration
}

// A Goal says how fast a service should answer.
type Goal struct {
	// Latency is the time to answer within. Zero means no goal.
	Latency time.Duration

	// Share is the share of requests, from 0 to 1, that should make it.
	// Zero means 0.99.
	Share float64
}

// A Waiver accepts the findings of one rule of "curfew check".
type Waiver struct {
	Source Source `yaml:"-"`

	// Rule is the rule's name, such as "no-timeout".
	Rule string

	// Reason says why the finding is acceptable. It must be given.
	Reason string
}
