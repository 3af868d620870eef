// Package proxy gives a service in any language the protection that curfewhttp
// gives one in Go.
//
// Requests for the application pass through these steps, outermost first:
//
//  1. A reply, which puts the proxy's own marks on the answer.
//  2. Admission, by a [curfewhttp.Server].
//  3. Idempotency keys, if they are on.
//  4. A link, by which the application's own calls find this request.
//  5. An upstream: [httputil.ReverseProxy] over a [curfewhttp.Transport].
//
// Each dependency has a loopback listener with the same steps, but for keys,
// where the link is followed rather than made.
//
// The package uses only curfew's public API, and its headers as any other
// program would.
package proxy
