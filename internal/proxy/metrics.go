package proxy

import (
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/curfew-go/curfew/curfewotel"
)

// metrics are those of curfewotel and of the process, on a page for Prometheus.
type metrics struct {
	*curfewotel.Telemetry
	page http.Handler
}

func newMetrics() (*metrics, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collectors.NewGoCollector())
	reader, err := exporter.New(exporter.WithRegisterer(registry), exporter.WithoutScopeInfo(), exporter.WithoutTargetInfo())
	if err != nil {
		return nil, fmt.Errorf("cannot set up metrics: %w", err)
	}
	return &metrics{
		Telemetry: curfewotel.New(curfewotel.Options{MeterProvider: metric.NewMeterProvider(metric.WithReader(reader))}),
		page:      promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
	}, nil
}
