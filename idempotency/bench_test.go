package idempotency_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/curfew-go/curfew/idempotency"
	"github.com/curfew-go/curfew/idempotency/pgstore"
	"github.com/curfew-go/curfew/idempotency/redisstore"
	"github.com/curfew-go/curfew/internal/testserver"
)

// firstAndReplay times send with a new key each time, and with the same.
func firstAndReplay(b *testing.B, send func(b *testing.B, key string)) {
	keys := 0
	b.Run("First", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			keys++
			send(b, strconv.Itoa(keys))
		}
	})
	b.Run("Replay", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			send(b, "same")
		}
	})
}

// roomy is a store that no length of run fills.
func roomy() idempotency.Store { return &idempotency.MemoryStore{MaxBytes: 1<<31 - 1} }

func BenchmarkDo(b *testing.B) {
	receipt := make([]byte, 100)
	on := func(b *testing.B, store idempotency.Store) {
		guard := idempotency.New(store, idempotency.Options{})
		firstAndReplay(b, func(b *testing.B, key string) {
			_, err := guard.Do(context.Background(), idempotency.Request{Key: key, Fingerprint: "pay 500"},
				func(context.Context) ([]byte, error) { return receipt, nil })
			if err != nil {
				b.Fatal(err)
			}
		})
	}
	b.Run("Memory", func(b *testing.B) { on(b, roomy()) })
	b.Run("Redis", func(b *testing.B) {
		store, err := redisstore.Open(b.Context(), testserver.Redis(b), redisstore.Options{})
		must(b, err)
		defer store.Close()
		on(b, store)
	})
	b.Run("PostgreSQL", func(b *testing.B) {
		store, err := pgstore.Open(b.Context(), testserver.Postgres(b), pgstore.Options{})
		must(b, err)
		defer store.Close()
		on(b, store)
	})
}

// BenchmarkHandler has no socket. Bare is the cost of the benchmark itself.
func BenchmarkHandler(b *testing.B) {
	bare := new(till).count(nil)
	guarded := idempotency.New(roomy(), idempotency.Options{}).Handler(bare, idempotency.HandlerOptions{})
	send := func(b *testing.B, h http.Handler, key ...string) {
		r, _ := http.NewRequest(http.MethodPost, shopURL, strings.NewReader(`{"cents":500}`))
		r.Header["Authorization"], r.Header[idempotency.KeyHeader] = []string{"Bearer example"}, key
		w := httptest.NewRecorder()
		if h.ServeHTTP(w, r); w.Code != http.StatusCreated {
			b.Fatal(w.Code, w.Body)
		}
	}
	for _, c := range []struct {
		name string
		h    http.Handler
	}{{"Bare", bare}, {"NoKey", guarded}} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				send(b, c.h)
			}
		})
	}
	firstAndReplay(b, func(b *testing.B, key string) { send(b, guarded, key) })
}
