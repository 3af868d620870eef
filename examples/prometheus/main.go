// Prometheus shows curfew's metrics. It runs a shop that calls a stock service,
// sends the shop traffic, and takes stock down for part of each cycle.
//
//	go run ./examples/prometheus
//	curl http://127.0.0.1:9464/metrics
//
// prometheus.yml scrapes it, and alerts.yml holds rules that fit any service.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/curfew-go/curfew/curfewotel"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:9464", "where to serve /metrics")
	cycle := flag.Duration("cycle", 10*time.Minute, "stock is down for the second half of each cycle")
	flag.Parse()
	if *cycle <= 0 {
		log.Fatalf("-cycle is %v, but must be positive", *cycle)
	}
	if err := run(*listen, *cycle); err != nil {
		log.Fatal(err)
	}
}

func run(listen string, cycle time.Duration) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	telemetry, metrics, err := newTelemetry()
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metrics)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second}
	defer server.Close()
	go server.Serve(listener) //nolint:errcheck // It ends with Close.
	fmt.Printf("Metrics are at http://%s/metrics\n", listener.Addr())

	s := newSystem(telemetry)
	defer s.close()
	s.drive(ctx, cycle)
	return nil
}

// newTelemetry returns a Telemetry, and the handler that Prometheus scrapes.
func newTelemetry() (*curfewotel.Telemetry, http.Handler, error) {
	registry := prometheus.NewRegistry()
	exporter, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return nil, nil, err
	}
	telemetry := curfewotel.New(curfewotel.Options{MeterProvider: metric.NewMeterProvider(metric.WithReader(exporter))})
	return telemetry, promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), nil
}
