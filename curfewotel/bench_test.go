package curfewotel_test

import (
	"context"
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/curfew-go/curfew"
)

func BenchmarkCall(b *testing.B) {
	r := newRig(b)
	calling := func(ctx context.Context, p curfew.Policy) func(*testing.B) {
		return func(b *testing.B) {
			d := curfew.NewDependency("a", p)
			b.ReportAllocs()
			for b.Loop() {
				_, _ = curfew.Do(ctx, d, succeed)
			}
		}
	}
	traced, span := sdktrace.NewTracerProvider().Tracer("bench").Start(context.Background(), "work")
	defer span.End()

	b.Run("bare", calling(context.Background(), curfew.Policy{}))
	b.Run("empty hook", calling(context.Background(), curfew.Policy{OnEvent: func(context.Context, curfew.Event) {}}))
	b.Run("metrics", calling(context.Background(), r.Policy(curfew.Policy{})))
	b.Run("metrics and a sampled span", calling(traced, r.Policy(curfew.Policy{})))
}

func BenchmarkRequest(b *testing.B) {
	admitting := func(a curfew.Admission) func(*testing.B) {
		return func(b *testing.B) {
			gate := curfew.NewGate(a)
			b.ReportAllocs()
			for b.Loop() {
				ticket, err := gate.Admit(context.Background(), curfew.Request{})
				if err != nil {
					b.Fatal(err)
				}
				ticket.End(true)
			}
		}
	}
	b.Run("bare", admitting(curfew.Admission{}))
	b.Run("metrics", admitting(newRig(b).Admission("shop", curfew.Admission{})))
}
