package curfewtest

import (
	"context"
	"math"
	"net"
	"net/http"
)

// Transport returns a new transport that dials on the network. It keeps every
// idle connection, and has no timeouts.
func (n *Network) Transport() *http.Transport {
	return &http.Transport{DialContext: n.DialContext, MaxIdleConnsPerHost: math.MaxInt}
}

// Serve serves h over HTTP/1.1 until the network is closed, so that a request
// for "http://host/" reaches it. The host may have a port. Serve panics if it
// cannot listen there. For TLS, HTTP/2 or other settings, give your own
// [http.Server] a listener from [Network.Listen].
func (n *Network) Serve(host string, h http.Handler) {
	l, err := n.Listen(host)
	if err != nil {
		panic("curfewtest: " + err.Error())
	}
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			// Counted apart from its connection, which it outlives if it hijacks.
			n.serving.Add(1)
			defer n.serving.Done()
			h.ServeHTTP(w, r)
		}),
		BaseContext: func(net.Listener) context.Context { return n.ctx },
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				n.serving.Add(1)
			case http.StateClosed, http.StateHijacked:
				n.serving.Done()
			default:
			}
		},
	}
	n.serving.Go(func() { _ = server.Serve(l) }) // fails only once l is closed
}
