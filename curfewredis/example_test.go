package curfewredis_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewredis"
)

func Example() {
	ctx := context.Background()
	cache := curfewredis.NewClient(&redis.Options{Addr: os.Getenv("REDIS_ADDR")}, curfew.Policy{Timeout: 2 * time.Second})
	defer cache.Close()

	price, err := cache.Get(ctx, "price:tea").Result()
	if errors.Is(err, redis.Nil) {
		price = "4.50"
		err = cache.Set(curfewredis.Idempotent(ctx), "price:tea", price, time.Minute).Err()
	}
	fmt.Println(price, err)
}

func ExampleClient_Dependency() {
	ctx := context.Background()
	cache := curfewredis.NewClient(&redis.Options{Addr: os.Getenv("REDIS_ADDR")}, curfew.Policy{})
	defer cache.Close()

	if err := cache.Dependency().SetPolicy(curfew.Policy{MaxConcurrent: 100}); err != nil {
		log.Print(err)
	}
	cache.Dependency().ForceOpen()
	err := cache.Incr(ctx, "visits").Err()
	if failure, ok := errors.AsType[*curfew.Error](err); ok {
		fmt.Println(failure.Reason, failure.MayHaveRun, cache.Dependency().Stats().Refused)
	}
}
