package curfewtest

import (
	"net/http"
	"slices"
	"sync/atomic"
)

// An Injector is a handler whose faults can be changed while it serves.
type Injector struct {
	healthy http.Handler
	current atomic.Pointer[http.Handler]
}

// Inject returns h with the given faults. A request meets them in order, so
// Workers(20) followed by Latency(d) holds a worker for d. A nil h answers
// every request with an empty 200.
func Inject(h http.Handler, faults ...Fault) *Injector {
	if h == nil {
		h = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	}
	in := &Injector{healthy: h}
	in.Set(faults...)
	return in
}

// Set replaces the faults for requests that arrive from now on. With none, it
// heals the handler.
func (in *Injector) Set(faults ...Fault) {
	h := in.healthy
	for _, fault := range slices.Backward(faults) {
		h = fault(h)
	}
	in.current.Store(&h)
}

// ServeHTTP serves r with the current faults.
func (in *Injector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	(*in.current.Load()).ServeHTTP(w, r)
}
