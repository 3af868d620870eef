package curfewotel_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.uber.org/goleak"

	"github.com/curfew-go/curfew/curfewotel"
	"github.com/curfew-go/curfew/curfewtest"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

const ms = time.Millisecond

var errBoom = errors.New("boom")

func succeed(context.Context) (int, error) { return 1, nil }
func fail(context.Context) (int, error)    { return 0, errBoom }

func hang(ctx context.Context) (int, error) {
	<-ctx.Done()
	return 0, ctx.Err()
}

// A rig is a Telemetry on the real SDK.
type rig struct {
	testing.TB
	*curfewotel.Telemetry
	reader  *sdkmetric.ManualReader
	network *curfewtest.Network // nil outside a bubble
}

func newRig(t testing.TB) *rig {
	reader := sdkmetric.NewManualReader()
	o := curfewotel.Options{MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))}
	return &rig{TB: t, Telemetry: curfewotel.New(o), reader: reader}
}

func inBubble(t *testing.T, f func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.network = curfewtest.NewNetwork()
		defer r.network.Close()
		f(r)
	})
}

func (r *rig) metrics() (all []metricdata.Metrics) {
	var data metricdata.ResourceMetrics
	if err := r.reader.Collect(context.Background(), &data); err != nil {
		r.Fatal(err)
	}
	for _, scope := range data.ScopeMetrics {
		all = append(all, scope.Metrics...)
	}
	return all
}

// series returns each value by a name such as "calls{dependency=a result=ok}".
// A histogram gives a count and a sum.
func (r *rig) series() map[string]float64 {
	all := make(map[string]float64)
	for _, m := range r.metrics() {
		var points []metricdata.DataPoint[int64]
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			points = data.DataPoints
		case metricdata.Gauge[int64]:
			points = data.DataPoints
		case metricdata.Histogram[float64]:
			for _, p := range data.DataPoints {
				all[describe(m.Name+".count", p.Attributes.ToSlice())] = float64(p.Count)
				all[describe(m.Name+".sum", p.Attributes.ToSlice())] = p.Sum
			}
		}
		for _, p := range points {
			all[describe(m.Name, p.Attributes.ToSlice())] = float64(p.Value)
		}
	}
	return all
}

func describe(name string, attrs []attribute.KeyValue) string {
	var pairs []string
	for _, attr := range attrs {
		pairs = append(pairs, fmt.Sprintf("%s=%v", attr.Key, attr.Value.AsInterface()))
	}
	return strings.ReplaceAll(name+"{"+strings.Join(pairs, " ")+"}", "curfew.", "")
}

func (r *rig) want(want map[string]float64) {
	r.Helper()
	all := r.series()
	for name, value := range want {
		if got, ok := all[name]; !ok || got != value {
			r.Errorf("%s = %v (exported: %v), want %v", name, got, ok, value)
		}
	}
}

// spanEvents runs f in a span, and returns its events.
func spanEvents(f func(context.Context)) (events []string) {
	recorder := tracetest.NewSpanRecorder()
	ctx, span := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)).Tracer("test").Start(context.Background(), "work")
	f(ctx)
	span.End()
	for _, e := range recorder.Ended()[0].Events() {
		events = append(events, describe(e.Name, e.Attributes))
	}
	return events
}

func get(ctx context.Context, rt http.RoundTripper, url string) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		panic(err)
	}
	if resp, err := (&http.Client{Transport: rt}).Do(req); err == nil {
		_, _ = io.Copy(io.Discard, resp.Body)
		resp.Body.Close()
	}
}
