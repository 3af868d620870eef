package idempotency_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
	"github.com/curfew-go/curfew/curfewtest"
	"github.com/curfew-go/curfew/idempotency"
)

// The reply to a payment is lost. The client repeats it, and it is charged once.
func Example() {
	var charges atomic.Int32
	mux := http.NewServeMux()
	mux.HandleFunc("POST /payments", func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusCreated)
		fmt.Fprintf(w, "payment %d", charges.Add(1))
	})

	guard := idempotency.New(&idempotency.MemoryStore{}, idempotency.Options{})
	handler := curfewhttp.Handler(guard.Handler(mux, idempotency.HandlerOptions{}), curfew.Admission{})

	server := httptest.NewServer(losingFirstReply(handler))
	defer server.Close()

	client := idempotency.NewClient(curfew.Policy{HonorsKeys: true})
	resp, err := client.Post(server.URL+"/payments", "application/json", strings.NewReader(`{"cents":500}`))
	if err != nil {
		log.Panic(err)
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	fmt.Printf("%s: %s, replayed: %s\n", resp.Status, body, resp.Header.Get(idempotency.ReplayedHeader))
	fmt.Println("charges:", charges.Load())
	// Output:
	// 201 Created: payment 1, replayed: true
	// charges: 1
}

// Each account has its own keys, and a POST without one is refused.
func ExampleGuard_Handler() {
	guard := idempotency.New(&idempotency.MemoryStore{}, idempotency.Options{})
	account := func(r *http.Request) string { return r.Header.Get("Account") } // as set by authentication
	pay := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "charged ", account(r)) })

	handler := guard.Handler(pay, idempotency.HandlerOptions{
		Caller:        account,
		Required:      true,
		Documentation: "https://api.example.com/docs/idempotency",
	})

	for _, who := range []string{"first", "second", "first"} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/payments", nil)
		r.Header.Set("Account", who)
		r.Header.Set(idempotency.KeyHeader, `"k1"`)
		handler.ServeHTTP(w, r)
		fmt.Println(w.Body, w.Header().Values(idempotency.ReplayedHeader))
	}
	// Output:
	// charged first []
	// charged second []
	// charged first [true]
}

// The bank cannot be reached at first, so the key stays free for the retry.
func ExampleNotRun() {
	guard := idempotency.New(&idempotency.MemoryStore{}, idempotency.Options{})
	bank := curfew.NewDependency("bank", curfew.Policy{})
	charge := func(context.Context) ([]byte, error) { return []byte("receipt 1"), nil }

	work := func(ctx context.Context) ([]byte, error) {
		receipt, err := curfew.Do(ctx, bank, charge)
		if failure, ok := errors.AsType[*curfew.Error](err); ok && !failure.MayHaveRun {
			idempotency.NotRun(ctx)
		}
		return receipt, err
	}

	bank.ForceOpen()
	_, err := guard.Do(context.Background(), idempotency.Request{Key: "k1"}, work)
	fmt.Println("failed:", err != nil)
	bank.ResetBreaker()
	result, err := guard.Do(context.Background(), idempotency.Request{Key: "k1"}, work)
	fmt.Println(string(result.Value), result.Replayed, err)
	// Output:
	// failed: true
	// receipt 1 false <nil>
}

func losingFirstReply(h http.Handler) http.Handler {
	var lost atomic.Bool
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if lost.Swap(true) {
			h.ServeHTTP(w, r)
		} else {
			curfewtest.Reset()(h).ServeHTTP(w, r)
		}
	})
}

// A queue delivers a message twice.
func ExampleGuard_Do() {
	ctx := context.Background()
	guard := idempotency.New(&idempotency.MemoryStore{}, idempotency.Options{})
	message := struct{ ID, Body string }{"m-17", "ship order 4"}

	for range 2 {
		request := idempotency.Request{Key: message.ID, Fingerprint: message.Body}
		result, err := guard.Do(ctx, request, func(context.Context) ([]byte, error) {
			fmt.Println("shipping")
			return []byte("parcel 9"), nil
		})
		fmt.Println(string(result.Value), result.Replayed, err)
	}
	// Output:
	// shipping
	// parcel 9 false <nil>
	// parcel 9 true <nil>
}
