package curfewhttp_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
	"github.com/curfew-go/curfew/curfewtest"
)

func ExampleNewClient() {
	stock := httptest.NewServer(curfewtest.Inject(nil, curfewtest.Fail(http.StatusServiceUnavailable)))
	defer stock.Close()

	client := curfewhttp.NewClient(curfew.Policy{Timeout: 2 * time.Second})
	resp, err := client.Get(stock.URL)
	if err != nil {
		log.Print(err)
		return
	}
	defer resp.Body.Close()

	stats := client.Transport.(*curfewhttp.Transport).Stats()
	fmt.Println(resp.Status, "after", stats[0].Attempts, "attempts")
	// Output: 503 Service Unavailable after 3 attempts
}

func ExampleTransport_SetPolicyFor() {
	transport := curfewhttp.NewTransport(nil, curfew.Policy{Timeout: time.Second})
	if err := transport.SetPolicyFor("reports:8080", curfew.Policy{Timeout: time.Minute, MaxConcurrent: 4}); err != nil {
		log.Fatal(err)
	}

	fmt.Println(transport.Dependency("reports:8080").Policy().Timeout, transport.Dependency("stock:8080").Policy().Timeout)
	// Output: 1m0s 1s
}

func ExampleTransport_SetReplicas() {
	network := curfewtest.NewNetwork()
	defer network.Close()
	network.Serve("stock-2", curfewtest.Inject(nil)) // and stock-1 is down
	base := network.Transport()

	transport := curfewhttp.NewTransport(base, curfew.Policy{Hedge: &curfew.Hedge{}})
	if err := transport.SetReplicas("stock", curfew.Replicas{Addresses: []string{"stock-1:80", "stock-2:80"}}); err != nil {
		log.Print(err)
		return
	}
	resp, err := (&http.Client{Transport: transport}).Get("http://stock/items/42")
	if err != nil {
		log.Print(err)
		return
	}
	defer resp.Body.Close()

	fmt.Println(resp.Status)
	// Output: 200 OK
}

func ExampleIdempotent() {
	search := httptest.NewServer(curfewtest.Inject(nil, curfewtest.Fail(http.StatusBadGateway)))
	defer search.Close()
	transport := curfewhttp.NewTransport(nil, curfew.Policy{})
	req, _ := http.NewRequest(http.MethodPost, search.URL, strings.NewReader(`{"query": "tea"}`))

	req = curfewhttp.Idempotent(req) // a search, though sent by POST
	req = curfewhttp.WithPolicy(req, curfew.Policy{Timeout: 2 * time.Second})

	if resp, err := transport.RoundTrip(req); err == nil {
		defer resp.Body.Close()
	}
	fmt.Println(transport.Stats()[0].Retries, "retries")
	// Output: 2 retries
}

func ExampleHandler() {
	mux := http.NewServeMux()

	handler := curfewhttp.Handler(mux, curfew.Admission{
		Timeout: 2 * time.Second,
		Routes: map[string]curfew.Route{
			"GET /export/{id}": {Timeout: 5 * time.Minute, MinTime: 10 * time.Second, MaxConcurrent: 4},
			"GET /healthz":     {Exempt: true},
		},
		Trusted: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")},
	})

	req, answer := httptest.NewRequest(http.MethodGet, "/export/7", nil), httptest.NewRecorder()
	req.Header.Set("Curfew-Timeout-Ms", "500")
	handler.ServeHTTP(answer, req)
	fmt.Println(answer.Code, answer.Header().Get("Curfew-Outcome"))
	// Output: 504 not-run
}

func ExampleServer_Drain() {
	ctx, mux := context.Background(), http.NewServeMux()

	admitted := curfewhttp.NewServer(mux, curfew.Admission{})
	server := &http.Server{Handler: admitted, ReadHeaderTimeout: 10 * time.Second}

	// On SIGTERM:
	if err := admitted.Drain(ctx); err != nil {
		log.Print(err)
	}
	if err := server.Shutdown(ctx); err != nil {
		log.Print(err)
	}

	answer := httptest.NewRecorder()
	admitted.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/", nil))
	fmt.Println(answer.Code, answer.Header().Get("Curfew-Outcome"))
	// Output: 503 not-run
}
