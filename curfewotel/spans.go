package curfewotel

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/curfew-go/curfew"
)

func traceCall(ctx context.Context, e *curfew.Event) {
	var name string
	switch {
	case e.Kind == curfew.EventAttempt:
		name = "curfew.attempt"
	case e.Kind == curfew.EventCall && e.Err != nil:
		name = "curfew.call.failed"
	default:
		return
	}
	span := trace.SpanFromContext(ctx)
	if !span.IsRecording() {
		return
	}
	attrs := append(make([]attribute.KeyValue, 0, 10),
		dependencyKey.String(labelOf(e.Name)),
		attribute.Int("curfew.attempt", e.Attempt),
		attribute.Float64("curfew.duration", e.Duration.Seconds()))
	if e.Kind == curfew.EventAttempt {
		attrs = append(attrs, outcomeKey.String(e.Outcome.String()), attribute.Bool("curfew.hedge", e.Hedge))
	}
	span.AddEvent(name, trace.WithAttributes(appendError(attrs, e.Err)...))
}

func traceRequest(ctx context.Context, e *curfew.Event) {
	if !isRefusal(e) {
		return
	}
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		attrs := []attribute.KeyValue{attribute.Float64("curfew.time_left", e.TimeLeft.Seconds())}
		span.AddEvent("curfew.request.refused", trace.WithAttributes(appendError(attrs, e.Err)...))
	}
}

func traceDegraded(ctx context.Context, name string, reason curfew.Reason) {
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		span.AddEvent("curfew.degraded", trace.WithAttributes(degradationKey.String(labelOf(name)), reasonKey.String(reason.String())))
	}
}

// appendError leaves out the cause, whose text may quote a user's data.
func appendError(attrs []attribute.KeyValue, err *curfew.Error) []attribute.KeyValue {
	if err == nil {
		return attrs
	}
	attrs = append(attrs, reasonKey.String(err.Reason.String()), attribute.Bool("curfew.may_have_run", err.MayHaveRun))
	for _, attr := range [...]attribute.KeyValue{
		attribute.String("curfew.phase", err.Phase.String()),
		attribute.String("curfew.option", err.Option),
		attribute.String("curfew.not_repeated", err.NotRepeated),
	} {
		if attr.Value.AsString() != "" {
			attrs = append(attrs, attr)
		}
	}
	return attrs
}
