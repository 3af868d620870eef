package curfewtest_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
	"github.com/curfew-go/curfew/curfewtest"
)

// The manual quotes the tests in this file.

func TestStockTimesOutAndRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := curfewtest.NewNetwork()
		defer network.Close()
		stock := curfewtest.Inject(nil, curfewtest.Hang())
		network.Serve("stock", stock)

		policy := curfew.Policy{Timeout: 30 * time.Second}
		client := &http.Client{Transport: curfewhttp.NewTransport(network.Transport(), policy)}

		start := time.Now()
		_, err := client.Get("http://stock/")
		if took := time.Since(start); !errors.Is(err, context.DeadlineExceeded) || took != policy.Timeout {
			t.Fatalf("GET = %v after %v, want a timeout after 30s", err, took)
		}

		stock.Set() // no faults
		resp, err := client.Get("http://stock/")
		if err != nil {
			t.Fatal(err)
		}
		resp.Body.Close()
	})
}

func TestFaultsCompose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stock := curfewtest.Inject(nil,
			curfewtest.Workers(20),
			curfewtest.Latency(50*time.Millisecond),
			curfewtest.Share(0.05, 1, curfewtest.Fail(http.StatusInternalServerError)),
		)

		var calls sync.WaitGroup
		var failed atomic.Int32
		start := time.Now()
		for range 400 {
			calls.Go(func() {
				answer := httptest.NewRecorder()
				stock.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/", nil))
				if answer.Code != http.StatusOK {
					failed.Add(1)
				}
			})
		}
		calls.Wait()
		if took, n := time.Since(start), failed.Load(); took != time.Second || n < 10 || n > 30 {
			t.Errorf("400 requests took %v and %d failed, want 1s and about 20", took, n)
		}
	})
}
