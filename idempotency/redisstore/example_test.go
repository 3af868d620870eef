package redisstore_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/curfew-go/curfew/idempotency"
	"github.com/curfew-go/curfew/idempotency/redisstore"
)

func ExampleOpen() {
	ctx := context.Background()
	store, err := redisstore.Open(ctx, os.Getenv("REDIS_URL"), redisstore.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
	guard := idempotency.New(store, idempotency.Options{Namespace: "payments"})

	result, err := guard.Do(ctx, idempotency.Request{Key: "invoice-4"}, func(context.Context) ([]byte, error) {
		return []byte("paid"), nil
	})
	fmt.Println(string(result.Value), result.Replayed, err)
}
