package pgstore_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
	"github.com/curfew-go/curfew/idempotency"
	"github.com/curfew-go/curfew/idempotency/pgstore"
)

type payment struct{ Invoice, Cents int }

func pay(store *pgstore.Store) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var p payment
		if err := json.NewDecoder(r.Body).Decode(&p); err != nil {
			http.Error(w, "not a payment", http.StatusBadRequest)
			return
		}
		var id int
		err := store.Transact(r.Context(), pgx.TxOptions{}, func(tx pgx.Tx) error {
			const charge = `INSERT INTO charges (invoice, cents) VALUES ($1, $2) RETURNING id`
			return tx.QueryRow(r.Context(), charge, p.Invoice, p.Cents).Scan(&id)
		})
		if err != nil {
			http.Error(w, "not charged", http.StatusInternalServerError)
			return
		}
		w.Header().Set("Location", fmt.Sprint("/charges/", id))
		w.WriteHeader(http.StatusCreated)
	}
}

func ExampleStore_Transact() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	store, err := pgstore.New(ctx, pool, pgstore.Options{})
	if err != nil {
		log.Fatal(err)
	}
	guard := idempotency.New(store, idempotency.Options{})
	handler := curfewhttp.Handler(guard.Handler(pay(store), idempotency.HandlerOptions{Required: true}), curfew.Admission{})

	server := &http.Server{Addr: "127.0.0.1:8080", Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	log.Fatal(server.ListenAndServe())
}
