package curfewgrpc_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	pb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewgrpc"
	"github.com/curfew-go/curfew/curfewhttp"
	"github.com/curfew-go/curfew/curfewpgx"
	"github.com/curfew-go/curfew/internal/adaptertest"
	"github.com/curfew-go/curfew/internal/testserver"
)

// get returns an error unless url answers 200.
func get(ctx context.Context, c *http.Client, url string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	resp, err := c.Do(req)
	if err != nil {
		return err
	}
	if resp.Body.Close(); resp.StatusCode != http.StatusOK {
		return errors.New(resp.Status)
	}
	return nil
}

// frontOf returns an HTTP service that calls c.
func frontOf(c pb.TestServiceClient, a curfew.Admission) http.Handler {
	return curfewhttp.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := call(r.Context(), c, safe); err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
		}
	}), a)
}

// chain serves HTTP → gRPC → HTTP with back at its end, and returns a call to it.
func (w world) chain(back http.HandlerFunc) func(context.Context) error {
	trusting := curfew.Admission{Trusted: loopback}
	client := &http.Client{Transport: curfewhttp.NewTransport(w.network.Transport(), curfew.Policy{})}
	w.Cleanup(client.CloseIdleConnections)
	w.network.Serve("back", curfewhttp.Handler(back, trusting))
	w.serve("middle", answering(func(ctx context.Context, _ int) error { return get(ctx, client, "http://back/") }), curfewgrpc.ServerOptions(trusting)...)
	w.network.Serve("front", frontOf(pb.NewTestServiceClient(w.dial("middle", curfewgrpc.DialOptions(curfew.Policy{})...)), trusting))
	return func(ctx context.Context) error { return get(ctx, client, "http://front/") }
}

func TestDeadlineAndPriorityCrossHTTPAndGRPC(t *testing.T) {
	for _, priority := range []curfew.Priority{curfew.PriorityLow, curfew.PriorityNormal, curfew.PriorityCritical} {
		inWorld(t, func(w world) {
			seen := make(chan string, 1)
			do := w.chain(func(_ http.ResponseWriter, r *http.Request) {
				seen <- fmt.Sprint(left(r.Context()), curfew.PriorityOf(r.Context()))
			})
			must(w, do(curfew.WithPriority(w.within(time.Second), priority)))
			// Each of three hops keeps back 2%.
			if got, want := <-seen, fmt.Sprint(941*ms, priority); got != want {
				w.Errorf("the last hop got %q, want %q", got, want)
			}
		})
	}
}

func TestOnlyTheHopNextToAFailureRetries(t *testing.T) {
	inWorld(t, func(w world) {
		var requests atomic.Int64
		err := w.chain(func(w http.ResponseWriter, _ *http.Request) {
			requests.Add(1)
			w.WriteHeader(http.StatusServiceUnavailable)
		})(w.Context())
		if err == nil || requests.Load() != 3 {
			w.Errorf("got %v after %d requests at the last hop, want an error after 3, not 27", err, requests.Load())
		}
	})
}

func TestOneDeadlineEndsWorkFromHTTPThroughGRPCToPostgreSQL(t *testing.T) {
	pool, err := curfewpgx.New(t.Context(), testserver.Postgres(t), curfew.Policy{})
	must(t, err)
	t.Cleanup(pool.Close)
	sleeping := func() (n int) {
		const query = "select count(*) from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'"
		must(t, pool.QueryRow(t.Context(), query).Scan(&n))
		return n
	}
	sleeping() // connects

	// No hop has a limit below an hour, so only the caller's can end the statement.
	const patience = time.Second
	hour, had := curfew.Admission{Timeout: time.Hour}, make(chan time.Duration, 3)
	middle := curfewgrpc.NewServer(hour)
	addr := serveLoopback(t, answering(func(ctx context.Context, _ int) error {
		had <- left(ctx)
		_, err := pool.Exec(ctx, "select pg_sleep(600)")
		return err
	}), middle.Options()...)
	front := httptest.NewServer(frontOf(pb.NewTestServiceClient(dial(t, addr, curfewgrpc.DialOptions(curfew.Policy{})...)), hour))
	t.Cleanup(front.Close)
	client := curfewhttp.NewClient(curfew.Policy{Timeout: patience})
	t.Cleanup(client.CloseIdleConnections)

	result := make(chan error, 1)
	go func() { result <- get(t.Context(), client, front.URL) }()
	adaptertest.Eventually(t, "the statement runs", func() bool { return sleeping() == 1 })
	if err := <-result; err == nil {
		t.Error("the request succeeded")
	}
	adaptertest.Eventually(t, "the statement and the handler have ended", func() bool { return sleeping() == 0 && middle.Stats().InFlight == 0 })
	if got := <-had; got <= 0 || got >= patience || len(had) > 0 {
		t.Errorf("the gRPC handler had %v and ran %d more times, want one run with less than %v", got, len(had), patience)
	}
}
