package redisstore_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewredis"
	"github.com/curfew-go/curfew/idempotency"
	"github.com/curfew-go/curfew/idempotency/redisstore"
	"github.com/curfew-go/curfew/idempotency/storetest"
	"github.com/curfew-go/curfew/internal/testserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(testserver.Wrap(m)) }

func TestConformance(t *testing.T) {
	store, err := redisstore.Open(t.Context(), testserver.Redis(t), redisstore.Options{})
	must(t, err)
	defer store.Close()
	storetest.Run(t, store)
}

func TestConformanceUnderAPolicy(t *testing.T) {
	options, err := redis.ParseURL(testserver.Redis(t))
	must(t, err)
	client := curfewredis.NewClient(options, curfew.Policy{})
	defer client.Close()
	storetest.Run(t, redisstore.New(client, redisstore.Options{}))
}

func TestFullServerRefusesNewKeysAndStillRecordsAndReplays(t *testing.T) {
	ctx, client := t.Context(), connect(t)
	store := redisstore.New(client, redisstore.Options{})
	_, err := store.Claim(ctx, "old", []byte("a"), time.Hour)
	must(t, err)

	must(t, client.ConfigSet(ctx, "maxmemory", "1").Err())
	defer client.ConfigSet(ctx, "maxmemory", "0")
	if _, err := store.Claim(ctx, "new", []byte("b"), time.Hour); !errors.Is(err, idempotency.ErrFull) {
		t.Errorf("Claim of a new id = %v, want ErrFull", err)
	}
	if owned, err := store.Complete(ctx, "old", []byte("a"), []byte("paid"), time.Hour); err != nil || !owned {
		t.Errorf("Complete = %t, %v; want true", owned, err)
	}
	if got, err := store.Claim(ctx, "old", []byte("b"), time.Hour); err != nil || string(got) != "paid" {
		t.Errorf("Claim of the old id = %q, %v; want its result", got, err)
	}
}

func TestServerThatEvictsIsRefused(t *testing.T) {
	ctx, client := t.Context(), connect(t)
	defer client.Do(ctx, "CONFIG", "SET", "maxmemory", "0", "maxmemory-policy", "noeviction")
	for _, c := range []struct {
		limit, policy string
		refused       bool
	}{{"1gb", "volatile-lru", true}, {"1gb", "noeviction", false}, {"0", "allkeys-lru", false}} {
		must(t, client.Do(ctx, "CONFIG", "SET", "maxmemory", c.limit, "maxmemory-policy", c.policy).Err())
		store, err := redisstore.Open(ctx, testserver.Redis(t), redisstore.Options{})
		if err == nil {
			store.Close()
		}
		if (err != nil) != c.refused || c.refused && !strings.Contains(err.Error(), c.policy) {
			t.Errorf("%+v: Open = %v", c, err)
		}
	}
}

func TestKeysHaveThePrefixAndAnExpiry(t *testing.T) {
	client := connect(t)
	store := redisstore.New(client, redisstore.Options{Prefix: "shop:"})
	_, err := store.Claim(t.Context(), "id", []byte("a"), time.Hour)
	must(t, err)
	must(t, store.Close()) // which leaves our client open
	if left, err := client.TTL(t.Context(), "shop:id").Result(); err != nil || left < 50*time.Minute || left > time.Hour {
		t.Errorf("TTL = %v, %v; want about an hour", left, err)
	}
}

func TestBadURLIsNotQuoted(t *testing.T) {
	for _, url := range []string{"redis://u:hunter2@127.0.0.1:port", "http://u:hunter2@127.0.0.1", "redis://u:hunter2%zz@127.0.0.1"} {
		if _, err := redisstore.Open(t.Context(), url, redisstore.Options{}); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("Open(%q) = %v, want an error without the password", url, err)
		}
	}
}

func connect(t *testing.T) *redis.Client {
	config, err := redis.ParseURL(testserver.Redis(t))
	must(t, err)
	client := redis.NewClient(config)
	t.Cleanup(func() { client.Close() })
	return client
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
