package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
	"github.com/curfew-go/curfew/curfewotel"
	"github.com/curfew-go/curfew/curfewtest"
)

// A system is a shop and its stock service, on a network in memory.
type system struct {
	network *curfewtest.Network
	stock   *curfewtest.Injector
	visitor *http.Client
}

func newSystem(telemetry *curfewotel.Telemetry) *system {
	s := &system{network: curfewtest.NewNetwork(), stock: curfewtest.Inject(nil)}
	s.visitor = &http.Client{Transport: s.network.Transport()}
	s.network.Serve("stock", s.stock)

	client := &http.Client{Transport: curfewhttp.NewStaleTransport(
		curfewhttp.NewTransport(s.network.Transport(), telemetry.Policy(curfew.Policy{})),
		curfewhttp.StaleOptions{Name: "stock", Degradation: telemetry.Degradation(curfew.DegradationOptions{})},
	)}
	shop := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := get(r.Context(), client, "http://stock/kettle"); err != nil {
			curfewhttp.WriteError(w, r, err)
		}
	})
	s.network.Serve("shop", curfewhttp.Handler(shop, telemetry.Admission("shop", curfew.Admission{Timeout: time.Second})))
	return s
}

// drive visits the shop until ctx ends.
func (s *system) drive(ctx context.Context, cycle time.Duration) {
	for start := time.Now(); ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		if time.Since(start)%cycle < cycle/2 {
			s.stock.Set(curfewtest.Latency(20 * time.Millisecond))
		} else {
			s.stock.Set(curfewtest.Fail(http.StatusInternalServerError))
		}
		_ = get(ctx, s.visitor, "http://shop/") // the metrics tell how it went
	}
}

func (s *system) close() { s.network.Close() }

func get(ctx context.Context, client *http.Client, url string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", url, resp.Status)
	}
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}
