package main

import (
	"context"
	"net/http"
	"sync/atomic"
)

// The states of a service.
const (
	up      = "up"
	failing = "failing"
	hung    = "hung"
)

// An outage is a switch that breaks a service. At first the service is up.
type outage struct{ state atomic.Value }

// strikes reports whether a request is to fail. If the service is hung, it first
// waits for the request to end.
func (o *outage) strikes(ctx context.Context) bool {
	state := o.state.Load()
	if state == hung {
		<-ctx.Done()
	}
	return state == hung || state == failing
}

func (o *outage) wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if o.strikes(r.Context()) {
			http.Error(w, "out of order", http.StatusServiceUnavailable)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// outages holds the switch of each service, by name.
type outages map[string]*outage

// around adds PUT /services/{name}/{state} to shop.
func (all outages) around(shop http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", shop)
	for name, o := range all {
		for _, state := range []string{up, failing, hung} {
			mux.HandleFunc("PUT /services/"+name+"/"+state, func(http.ResponseWriter, *http.Request) { o.state.Store(state) })
		}
	}
	return mux
}
