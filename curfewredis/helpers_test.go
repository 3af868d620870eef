package curfewredis_test

import (
	"errors"
	"flag"
	"log/slog"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewredis"
	"github.com/curfew-go/curfew/internal/adaptertest"
	"github.com/curfew-go/curfew/internal/testserver"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // the tests mostly wait
	logging.Disable()
	// After many failed dials go-redis sleeps for a second, even once closed.
	goleak.VerifyTestMain(testserver.Wrap(m), goleak.IgnoreAnyFunction("github.com/redis/go-redis/v9/internal/pool.(*ConnPool).tryDial"))
}

// short is a limit that a test waits out.
const short = 200 * time.Millisecond

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func quiet(p curfew.Policy) curfew.Policy {
	p.Logger, p.Retry.Pause = slog.New(slog.DiscardHandler), time.Millisecond
	return p
}

func optionsOf(t testing.TB, url string) *redis.Options {
	options, err := redis.ParseURL(url)
	must(t, err)
	return options
}

func bareClient(t testing.TB, url string) *redis.Client {
	c := redis.NewClient(optionsOf(t, url))
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// newClient returns a client, and checks at the end that no call is left.
func newClient(t testing.TB, options *redis.Options, p curfew.Policy) *curfewredis.Client {
	c := curfewredis.NewClient(options, quiet(p))
	t.Cleanup(func() {
		adaptertest.Eventually(t, "every slot is free", func() bool { return c.Dependency().Stats().InFlight == 0 })
		_ = c.Close()
	})
	return c
}

func counter(t testing.TB, c *redis.Client, key string) int {
	n, err := c.Get(t.Context(), key).Int()
	if !errors.Is(err, redis.Nil) {
		must(t, err)
	}
	return n
}

// A rig is a client behind a proxy, and a bare one that sees the server itself.
type rig struct {
	*curfewredis.Client
	t     *testing.T
	proxy *testserver.Proxy
	bare  *redis.Client
}

// newRig connects before p applies, so that no short limit is spent on that.
func newRig(t *testing.T, p curfew.Policy, adjust ...func(*redis.Options)) *rig {
	t.Parallel()
	url := testserver.Redis(t)
	r := &rig{t: t, proxy: testserver.NewProxy(t, url), bare: bareClient(t, url)}
	options := optionsOf(t, r.proxy.URL())
	for _, f := range adjust {
		f(options)
	}
	r.Client = newClient(t, options, curfew.Policy{})
	must(t, r.Ping(t.Context()).Err())
	r.use(p)
	return r
}

func (r *rig) use(p curfew.Policy) { must(r.t, r.Dependency().SetPolicy(quiet(p))) }

func (r *rig) wantCounter(key string, want int) {
	r.t.Helper()
	if got := counter(r.t, r.bare, key); got != want {
		r.t.Errorf("%s = %d, want %d", key, got, want)
	}
}

func (r *rig) wantRetries(want uint64) {
	r.t.Helper()
	if s := r.Dependency().Stats(); s.Retries != want || s.Breaker != curfew.BreakerClosed {
		r.t.Errorf("%d retries with the breaker %v, want %d with it closed", s.Retries, s.Breaker, want)
	}
}
