package curfewotel

import (
	"context"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// A meter makes instruments, and remembers those that are read on collection.
// Counters are among them: adding to an atomic of our own costs a small part of
// what the SDK's lookup of a series does, and lets a series start at zero.
type meter struct {
	metric.Meter
	observables  []metric.Observable
	registration metric.Registration
}

// secondsBuckets reach from a cache hit to beyond the default timeout.
var secondsBuckets = []float64{0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 15, 30}

func (m *meter) seconds(name, description string) metric.Float64Histogram {
	return handled(m.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description),
		metric.WithExplicitBucketBoundaries(secondsBuckets...)))
}

func (m *meter) counter(name, unit, description string) metric.Int64Observable {
	c := handled(m.Int64ObservableCounter(name, metric.WithUnit(unit), metric.WithDescription(description)))
	m.observables = append(m.observables, c)
	return c
}

func (m *meter) gauge(name, unit, description string) metric.Int64Observable {
	g := handled(m.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description)))
	m.observables = append(m.observables, g)
	return g
}

func (m *meter) register(collectors ...func(metric.Observer)) {
	var collecting sync.Mutex // a provider may have several readers
	m.registration = handled(m.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		collecting.Lock()
		defer collecting.Unlock()
		for _, collect := range collectors {
			collect(o)
		}
		return nil
	}, m.observables...))
}

func (m *meter) unregister() error {
	if m.registration == nil {
		return nil
	}
	return m.registration.Unregister()
}

// handled reports err the OpenTelemetry way. An instrument works regardless.
func handled[T any](value T, err error) T {
	if err != nil {
		otel.Handle(err)
	}
	return value
}

// labels are the attributes of a series, ready for use without an allocation.
type labels struct {
	set     attribute.Set
	records []metric.RecordOption
}

func newLabels(attrs ...attribute.KeyValue) labels {
	set := attribute.NewSet(attrs...)
	return labels{set: set, records: []metric.RecordOption{metric.WithAttributeSet(set)}}
}

func (l *labels) observe(o metric.Observer, instrument metric.Int64Observable, value int64, further ...attribute.KeyValue) {
	o.ObserveInt64(instrument, value, metric.WithAttributes(append(l.set.ToSlice(), further...)...))
}
