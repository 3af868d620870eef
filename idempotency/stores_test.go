package idempotency_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
	"github.com/curfew-go/curfew/idempotency"
	"github.com/curfew-go/curfew/idempotency/pgstore"
	"github.com/curfew-go/curfew/idempotency/redisstore"
	"github.com/curfew-go/curfew/internal/testserver"
)

// The tests in this file run on sockets, against each of the three stores.

// A backend is a store on a real server, or in memory.
type backend struct {
	*testing.T
	till
	store idempotency.Store
	proxy *testserver.Proxy // nil in memory
	trips atomic.Int32      // on the wire
}

func onEachStore(t *testing.T, f func(*backend)) {
	t.Parallel()
	t.Run("Memory", func(t *testing.T) { f(&backend{T: t, store: &idempotency.MemoryStore{}}) })
	onEachServer(t, f)
}

func onEachServer(t *testing.T, f func(*backend)) {
	t.Run("Redis", func(t *testing.T) {
		b := &backend{T: t, proxy: testserver.NewProxy(t, testserver.Redis(t))}
		config, err := redis.ParseURL(b.proxy.URL())
		must(t, err)
		config.Dialer, config.ContextTimeoutEnabled, config.MaxRetries, config.DialerRetries = b.dial, true, -1, 1
		client := redis.NewClient(config)
		t.Cleanup(func() { client.Close() })
		b.store = redisstore.New(client, redisstore.Options{})
		f(b)
	})
	t.Run("PostgreSQL", func(t *testing.T) {
		b := &backend{T: t, proxy: testserver.NewProxy(t, testserver.Postgres(t))}
		config, err := pgxpool.ParseConfig(b.proxy.URL())
		must(t, err)
		config.ConnConfig.DialFunc = b.dial
		config.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false } // or a pause would count
		pool, err := pgxpool.NewWithConfig(t.Context(), config)
		must(t, err)
		t.Cleanup(pool.Close)
		store, err := pgstore.New(t.Context(), pool, pgstore.Options{})
		must(t, err)
		t.Cleanup(func() { store.Close() })
		b.store = store
		f(b)
	})
}

func (b *backend) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return &countedConn{Conn: conn, trips: &b.trips}, nil
}

// A countedConn counts each turn from listening to talking.
type countedConn struct {
	net.Conn
	trips   *atomic.Int32
	talking atomic.Bool
}

func (c *countedConn) Read(p []byte) (int, error) {
	defer c.talking.Store(false)
	return c.Conn.Read(p)
}

func (c *countedConn) Write(p []byte) (int, error) {
	if !c.talking.Swap(true) {
		c.trips.Add(1)
	}
	return c.Conn.Write(p)
}

// patient keeps a slow machine from ending a lease or a wait.
var patient = idempotency.Options{Lease: time.Minute, StoreTimeout: time.Minute}

// serve starts a server with a guard of its own, as a process would have.
func (b *backend) serve(o idempotency.Options, ho idempotency.HandlerOptions, h http.HandlerFunc) caller {
	return b.listen(idempotency.New(b.store, o).Handler(b.count(h), ho))
}

func (b *backend) listen(h http.Handler) caller {
	server := httptest.NewServer(curfewhttp.Handler(h, curfew.Admission{Adaptive: curfew.Adaptive{Off: true}}))
	b.Cleanup(server.Close)
	return caller{server.Client(), server.URL}
}

var anyone = idempotency.HandlerOptions{}

// Case C38.
func TestAnswerTooLargeToKeepIsNotRunAgain(t *testing.T) {
	onEachStore(t, func(b *backend) {
		const limit = 1 << 20
		for _, size := range []int{limit - 100, limit, limit + 1, 2 * limit} {
			large, key := strings.Repeat("x", size), header(idempotency.KeyHeader, fmt.Sprint(size))
			b.runs.Store(0)
			c := b.serve(patient, anyone, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Location", "/exports/1")
				w.WriteHeader(http.StatusCreated)
				_, _ = io.WriteString(w, large[:size/3])
				_, _ = io.WriteString(w, large[size/3:])
			})
			if got := c.post(key).want(b.T, http.StatusCreated, first, ""); got.body != large {
				b.Errorf("the first caller got %d of %d bytes", len(got.body), size)
			}
			retry := c.post(key).wantHeader(b.T, "Location", "/exports/1")
			if size < limit {
				retry.want(b.T, http.StatusCreated, replayed, large)
			} else {
				retry.want(b.T, http.StatusGone, replayed, "already completed").want(b.T, http.StatusGone, replayed, `"firstStatus":201`)
			}
			b.wantRuns(b.T, 1)
		}
	})
}

// Case C39.
func TestWorkOutlivesAHangUpAndIsReplayed(t *testing.T) {
	onEachStore(t, func(b *backend) {
		type outerKey struct{}
		ctx, hangUp := context.WithCancel(b.Context())
		defer hangUp()
		guarded := idempotency.New(b.store, patient).Handler(b.count(func(w http.ResponseWriter, r *http.Request) {
			hangUp()
			<-r.Context().Value(outerKey{}).(context.Context).Done()
			w.WriteHeader(http.StatusCreated)
			fmt.Fprint(w, "context error: ", r.Context().Err())
		}), anyone)
		c := b.listen(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			guarded.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), outerKey{}, r.Context())))
		}))

		if got := c.post(under(ctx)); !errors.Is(got.err, context.Canceled) {
			b.Errorf("the caller who left got %d, %v", got.status, got.err)
		}
		b.serve(patient, anyone, nil).post().want(b.T, http.StatusCreated, replayed, "context error: <nil>")
		b.wantRuns(b.T, 1)
	})
}

// Case C40, with short leases. The tests of Do have its exact times.
func TestCrashFreesAKeyAndALiveOwnerKeepsIt(t *testing.T) {
	onEachStore(t, func(b *backend) {
		// takenOver runs work that lasts until a duplicate has waited, in another process.
		takenOver := func(lease, wait time.Duration, crash bool) bool {
			req, way := idempotency.Request{Key: rand.Text()}, &link{Store: b.store}
			duplicate := idempotency.New(b.store, idempotency.Options{Wait: wait, StoreTimeout: time.Minute})
			ran := false
			_, err := idempotency.New(way, idempotency.Options{Lease: lease, StoreTimeout: time.Minute}).Do(b.Context(), req, func(ctx context.Context) ([]byte, error) {
				idempotency.NotRun(ctx) // so that nothing waits to be recorded
				way.down.Store(crash)
				_, err := duplicate.Do(b.Context(), req, func(context.Context) ([]byte, error) { ran = true; return nil, nil })
				return nil, err
			})
			if ran == errors.Is(err, idempotency.ErrInProgress) || ran && err != nil {
				b.Errorf("the duplicate ran: %t, with the error %v", ran, err)
			}
			return ran
		}
		if !takenOver(50*time.Millisecond, 20*time.Second, true) {
			b.Error("the key of a crashed owner stayed taken")
		}
		// A busy machine can miss a renewal, but not at every length of lease.
		for lease := 150 * time.Millisecond; takenOver(lease, 4*lease, false); lease *= 4 {
			if lease > time.Second {
				b.Fatal("a live owner lost its key")
			}
		}
	})
}

// Case C41, on two servers.
func TestSimultaneousDuplicatesRunOnce(t *testing.T) {
	onEachStore(t, func(b *backend) {
		const callers = 20
		for _, noWait := range []bool{false, true} {
			o := patient
			o.NoWait, o.Namespace = noWait, fmt.Sprint(noWait)
			b.runs.Store(0)
			var pending sync.WaitGroup // the work lasts until each has arrived, or with NoWait been refused
			pending.Add(callers - 1)
			var arrived atomic.Int32
			var servers [2]caller
			for i := range servers {
				guarded := idempotency.New(b.store, o).Handler(b.count(func(w http.ResponseWriter, _ *http.Request) {
					pending.Wait()
					w.Header().Set("Location", "/payments/1")
					w.WriteHeader(http.StatusCreated)
					fmt.Fprint(w, "payment 1")
				}), anyone)
				servers[i] = b.listen(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if !noWait && arrived.Add(1) > 1 {
						pending.Done()
					}
					guarded.ServeHTTP(w, r)
				}))
			}

			var (
				wg                 sync.WaitGroup
				conflicts, replays atomic.Int32
			)
			for i := range callers {
				wg.Go(func() {
					got := servers[i%2].post()
					if got.status == http.StatusConflict && noWait {
						conflicts.Add(1)
						got.want(b.T, http.StatusConflict, first, "still running").wantHeader(b.T, "Retry-After", "1")
						pending.Done()
						return
					}
					replay := got.header.Get(idempotency.ReplayedHeader) != ""
					if replay {
						replays.Add(1)
					}
					got.want(b.T, http.StatusCreated, replay, "payment 1").wantHeader(b.T, "Location", "/payments/1")
				})
			}
			wg.Wait()
			b.wantRuns(b.T, 1)
			if conflicts.Load()+replays.Load() != callers-1 {
				b.Errorf("NoWait %t: %d conflicts and %d replays among %d callers", noWait, conflicts.Load(), replays.Load(), callers)
			}
		}
	})
}

// Case C42.
func TestEachCallerHasItsOwnKeys(t *testing.T) {
	onEachStore(t, func(b *backend) {
		account := func(r *http.Request) string { return strings.Split(r.Header.Get("Authorization"), "/")[0] }
		c := b.serve(patient, idempotency.HandlerOptions{Caller: account}, nil)
		c.post(header("Authorization", "a/1")).want(b.T, http.StatusCreated, first, "payment 1")
		c.post(header("Authorization", "b/1")).want(b.T, http.StatusCreated, first, "payment 2")
		c.post(header("Authorization", "a/refreshed")).want(b.T, http.StatusCreated, replayed, "payment 1")
		c.post(header("Authorization", "b/refreshed")).want(b.T, http.StatusCreated, replayed, "payment 2")
		c.post().want(b.T, http.StatusCreated, first, "payment 3")
	})
}

func TestFirstRequestCostsTwoRoundTripsAndAReplayOne(t *testing.T) {
	t.Parallel()
	onEachServer(t, func(b *backend) {
		wantTrips := func(what string, want int32, do func()) {
			b.Helper()
			b.trips.Store(0)
			if do(); b.trips.Load() != want {
				b.Errorf("%s took %d round trips, want %d", what, b.trips.Load(), want)
			}
		}
		c := b.serve(patient, anyone, nil)
		c.post(header(idempotency.KeyHeader, "connect and prepare"))
		wantTrips("a first request", 2, func() { c.post().want(b.T, http.StatusCreated, first, "") })
		wantTrips("a replay", 1, func() { c.post().want(b.T, http.StatusCreated, replayed, "") })
		wantTrips("a misused key", 1, func() { c.post(body("other")).want(b.T, http.StatusUnprocessableEntity, first, "") })
		wantTrips("a request with no key", 0, func() { c.post(noKey).want(b.T, http.StatusCreated, first, "") })

		if store, ok := b.store.(*pgstore.Store); ok {
			c := b.serve(patient, anyone, func(_ http.ResponseWriter, r *http.Request) {
				if err := store.Transact(r.Context(), pgx.TxOptions{}, func(pgx.Tx) error { return nil }); err != nil {
					b.Error(err)
				}
			})
			wantTrips("a transaction with no key", 2, func() { c.post(noKey) })
			wantTrips("a transaction with a key", 2+2, func() { c.post(header(idempotency.KeyHeader, "k2")) })
		}
	})
}

func TestStoreThatIsDownRefusesAndRecovers(t *testing.T) {
	t.Parallel()
	onEachServer(t, func(b *backend) {
		c := b.serve(idempotency.Options{}, anyone, nil)
		b.proxy.Down()
		got := c.post().want(b.T, http.StatusServiceUnavailable, first, "was not started").wantHeader(b.T, "Retry-After", "1")
		if strings.Contains(got.body, "127.0.0.1") {
			b.Errorf("the answer names the store: %s", got.body)
		}
		b.wantRuns(b.T, 0)

		b.proxy.Heal()
		for start := time.Now(); got.status == http.StatusServiceUnavailable && time.Since(start) < 30*time.Second; got = c.post() {
			time.Sleep(10 * time.Millisecond)
		}
		got.want(b.T, http.StatusCreated, first, "payment 1")
	})
}

func TestLostRepliesOfTheStoreChangeNothing(t *testing.T) {
	t.Parallel()
	onEachServer(t, func(b *backend) {
		c := b.serve(idempotency.Options{Lease: time.Minute}, anyone, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Lose") != "" {
				b.proxy.Once(testserver.LoseReply, "receipt")
			}
			fmt.Fprint(w, "receipt")
		})
		c.post(header(idempotency.KeyHeader, "connect and prepare"))
		b.proxy.Once(testserver.LoseReply, "") // to the claim
		c.post(header("Lose", "the reply to the result")).want(b.T, http.StatusOK, first, "receipt")
		c.post().want(b.T, http.StatusOK, replayed, "receipt")
		b.wantRuns(b.T, 2)
	})
}
