// Package curfewotel reports what curfew does to OpenTelemetry: metrics with
// bounded labels, and an event on the current span for each attempt.
//
// It works through the hooks of the option structs, and so with every adapter:
//
//	telemetry := curfewotel.New(curfewotel.Options{})
//	client := curfewhttp.NewClient(telemetry.Policy(curfew.Policy{}))
//	handler := curfewhttp.Handler(mux, telemetry.Admission("shop", curfew.Admission{}))
//
// docs/metrics.md lists the metrics and the events.
package curfewotel
