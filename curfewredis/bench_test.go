package curfewredis_test

import (
	"context"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/internal/adaptertest"
	"github.com/curfew-go/curfew/internal/testserver"
)

// compare sets call beside go-redis with its default options.
func compare(b *testing.B, call func(context.Context, redis.Cmdable) error) {
	url := testserver.Redis(b)
	bare, guarded := bareClient(b, url), newClient(b, optionsOf(b, url), curfew.Policy{})
	must(b, bare.Set(b.Context(), "key", "value", 0).Err())
	adaptertest.Compare(b,
		func(ctx context.Context) error { return call(ctx, bare) },
		func(ctx context.Context) error { return call(ctx, guarded) })
}

func BenchmarkGet(b *testing.B) {
	compare(b, func(ctx context.Context, c redis.Cmdable) error { return c.Get(ctx, "key").Err() })
}

func BenchmarkPipelineOfTen(b *testing.B) {
	compare(b, func(ctx context.Context, c redis.Cmdable) error {
		p := c.Pipeline()
		for range 10 {
			p.Get(ctx, "key")
		}
		_, err := p.Exec(ctx)
		return err
	})
}
