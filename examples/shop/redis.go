package main

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewredis"
)

const soldPrefix = "shop:sold:"

type redisCounter struct{ *curfewredis.Client }

func openRedis(url string) (redisCounter, error) {
	options, err := redis.ParseURL(url)
	if err != nil {
		return redisCounter{}, errors.New("want a URL such as redis://host:6379/0") // err may quote the password
	}
	return redisCounter{curfewredis.NewClient(options, curfew.Policy{})}, nil
}

// count is a read, so curfew repeats it after a failure.
func (r redisCounter) count(ctx context.Context, item string) (int64, error) {
	n, err := r.Get(ctx, soldPrefix+item).Int64()
	if errors.Is(err, redis.Nil) {
		return 0, nil
	}
	return n, err
}

// increment is a write, so curfew repeats it only if it certainly did not run.
func (r redisCounter) increment(ctx context.Context, item string) error {
	return r.Incr(ctx, soldPrefix+item).Err()
}
