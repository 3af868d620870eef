// Package curfewhttp protects net/http clients and servers.
//
//	client := curfewhttp.NewClient(curfew.Policy{})        // calls out
//	handler := curfewhttp.Handler(mux, curfew.Admission{}) // calls in
//
// Make outgoing requests with the context of the incoming one. The deadline and
// the priority then travel down the chain, and only the hop next to a failure
// retries.
package curfewhttp
