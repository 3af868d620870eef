package curfewpgx_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewpgx"
	"github.com/curfew-go/curfew/internal/adaptertest"
	"github.com/curfew-go/curfew/internal/testserver"
)

// short is a limit that a test waits out.
const short = 200 * time.Millisecond

func TestBehaviours(t *testing.T) {
	both(t, func(t *testing.T, via through) {
		adaptertest.Run(t, adaptertest.Adapter{
			Serve: func(t *testing.T) (string, func(string) int) {
				d := newDatabase(t)
				return d.url, d.runs
			},
			Dial: func(t *testing.T, url string, p curfew.Policy) adaptertest.Client {
				c := via(t, newPool(t, url, p))
				return adaptertest.Client{
					Dependency: c.Dependency(),
					Write:      func(ctx context.Context, id string) error { return c.exec(ctx, insert, id) },
					Read: func(ctx context.Context, id string) error {
						_, err := c.count(curfewpgx.Idempotent(ctx), countRuns, id)
						return err
					},
					Miss: func(ctx context.Context) error {
						_, err := c.count(ctx, "SELECT 1 WHERE false")
						if err != pgx.ErrNoRows && err != sql.ErrNoRows { //nolint:errorlint // Callers compare so.
							return fmt.Errorf("got %w, want ErrNoRows itself", err)
						}
						return nil
					},
				}
			},
		})
	})
}

// Case C47.
func TestTimeoutsStopStatementsAndKeepConnections(t *testing.T) {
	const size = 10
	queries := int32(500)
	if testing.Short() {
		queries = 100 // the server forks for each cancel request
	}
	d := newDatabase(t)
	// With a breaker, few of the queries would reach the server.
	pool := newPool(t, d.url, curfew.Policy{Timeout: 20 * time.Millisecond, Breaker: curfew.Breaker{Off: true}}, poolOf(size))
	clients := []client{throughPgx(t, pool), throughSQL(t, pool)}

	var (
		workers sync.WaitGroup
		sent    atomic.Int32
	)
	for i := range size {
		workers.Go(func() {
			for sent.Load() < queries {
				err := clients[i%2].exec(t.Context(), sleep)
				e, ok := errors.AsType[*curfew.Error](err)
				if !ok || !e.Timeout() {
					t.Errorf("got %v, want a timeout", err)
					return
				}
				if e.MayHaveRun {
					sent.Add(1)
				}
			}
		})
	}
	workers.Wait()

	d.awaitIdle()
	adaptertest.Eventually(t, "the server has no more connections than the pool", func() bool {
		return d.count("SELECT count(*)"+otherSessions) <= size
	})
	// A busy machine may be late to confirm a few; pgx alone loses every one.
	made := pool.Unwrap().Stat().NewConnsCount()
	t.Logf("%d timeouts took %d connections", sent.Load(), made)
	if made > size+int64(queries/5) {
		t.Errorf("the pool made %d connections", made)
	}
}

func TestACancelRequestNeverStopsTheNextStatement(t *testing.T) {
	both(t, func(t *testing.T, via through) {
		c := via(t, newPool(t, newDatabase(t).url, curfew.Policy{Breaker: curfew.Breaker{Off: true}}, poolOf(1)))
		for i := range 40 {
			// The deadline falls before, about and after the end of the statement.
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*100*time.Microsecond)
			err := c.exec(ctx, "SELECT pg_sleep(0.001)")
			cancel()
			if err != nil && !errors.Is(err, context.DeadlineExceeded) {
				t.Fatal(err)
			}
			must(t, c.exec(t.Context(), "SELECT pg_sleep(0.003)"))
		}
	})
}

func TestTimeoutsAreToldApart(t *testing.T) {
	both(t, func(t *testing.T, via through) {
		d := newDatabase(t)
		proxy := testserver.NewProxy(t, d.url)
		c := via(t, newPool(t, proxy.URL(), curfew.Policy{}, poolOf(1)))

		holder, err := c.begin(t.Context())
		must(t, err)
		c.use(t, curfew.Policy{PoolTimeout: 10 * time.Millisecond})
		for range 10 {
			adaptertest.WantError(t, c.exec(t.Context(), insert, "unsent"), curfew.ReasonTimeout,
				"awaiting a connection from the pool", "Policy.PoolTimeout", "did not run", "1 attempt")
		}
		must(t, holder.commit()) // so a full pool has not opened the breaker

		c.use(t, curfew.Policy{FirstByteTimeout: short})
		adaptertest.WantError(t, c.exec(t.Context(), sleep), curfew.ReasonTimeout,
			"awaiting the first byte", "Policy.FirstByteTimeout", "may have run")
		d.awaitIdle()

		c.use(t, curfew.Policy{})
		err = c.exec(curfewpgx.Idempotent(t.Context()), "SET LOCAL statement_timeout = 5; "+sleep)
		adaptertest.WantError(t, err, curfew.ReasonFailed, "statement timeout", "1 attempt")

		c.Unwrap().Reset()
		adaptertest.Eventually(t, "the pool is empty", func() bool { return c.Unwrap().Stat().TotalConns() == 0 })
		proxy.Always(testserver.Hang, "")
		defer proxy.Down()
		c.use(t, curfew.Policy{ConnectTimeout: short, Retry: curfew.Retry{Off: true}})
		adaptertest.WantError(t, c.exec(t.Context(), insert, "unsent"), curfew.ReasonTimeout,
			"while connecting", "Policy.ConnectTimeout", "did not run")
		d.wantRuns("unsent", 0)
	})
}

func TestAnswersPassUnchanged(t *testing.T) {
	both(t, func(t *testing.T, via through) {
		c := via(t, newPool(t, newDatabase(t).url, curfew.Policy{Breaker: curfew.Breaker{FailuresInARow: 1}}))
		ctx := curfewpgx.Idempotent(t.Context())
		wantAnswer(t, c.exec(ctx, insert, nil), "23502")
		wantAnswer(t, c.exec(ctx, "SELEC"), "42601")
		_, err := c.count(ctx, "SELECT 1/(2-n) FROM generate_series(1, 2) n")
		wantAnswer(t, err, "22012")
		wantAnswer(t, c.exec(t.Context(), "SELECT fail(1, '40001')"), "40001")
		if err := c.exec(ctx, insert, func() {}); err == nil {
			t.Error("a function was taken for a text")
		}
		if s := c.Dependency().Stats(); s.Answered != 5 || s.Attempts != 5 {
			t.Errorf("stats = %+v, want 5 answered attempts", s)
		}
	})
}

func TestOnlyAnIdempotentStatementIsRepeatedAfterAFailure(t *testing.T) {
	both(t, func(t *testing.T, via through) {
		d := newDatabase(t)
		c := via(t, newPool(t, d.url, curfew.Policy{Retry: curfew.Retry{NoPause: true}}))
		adaptertest.WantError(t, c.exec(t.Context(), "SELECT fail(1, '53200')"), curfew.ReasonFailed, "not safe to repeat")
		for _, state := range []string{"53200", "40001"} {
			d.exec("ALTER SEQUENCE tries RESTART")
			must(t, c.exec(curfewpgx.Idempotent(t.Context()), "SELECT fail(2, $1)", state))
		}
	})
}

func TestARestartCostsOneStatement(t *testing.T) {
	both(t, func(t *testing.T, via through) {
		d := newDatabase(t)
		c := via(t, newPool(t, d.url, curfew.Policy{}, poolOf(4)))
		var holders []handTx
		for range 4 {
			holder, err := c.begin(t.Context())
			must(t, err)
			holders = append(holders, holder)
		}
		for _, holder := range holders {
			must(t, holder.commit())
		}
		d.exec("SELECT pg_terminate_backend(pid, 20000)" + otherSessions)

		_ = c.exec(t.Context(), insert, "first") // it fails, unless the pool has been idle
		for range 4 {
			must(t, c.exec(t.Context(), insert, "later"))
		}
		d.wantRuns("later", 4)
	})
}

func TestASilentIdleConnectionIsReplacedWithinTheCall(t *testing.T) {
	t.Parallel()
	proxy := testserver.NewProxy(t, newDatabase(t).url)
	pool := newPool(t, proxy.URL(), curfew.Policy{ConnectTimeout: time.Minute}, func(c *pgxpool.Config) {
		c.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return true }
	})
	must(t, pool.Ping(t.Context()))
	proxy.Once(testserver.Hang, "ping")
	defer proxy.Down()
	must(t, execWith(pool.Exec)(t.Context(), insert, "once"))
}

func TestAWrongPasswordIsNeitherRetriedNorShown(t *testing.T) {
	t.Parallel()
	u, err := url.Parse(newDatabase(t).url)
	must(t, err)
	u.User = url.UserPassword("postgres", "open-sesame")
	err = newPool(t, u.String(), curfew.Policy{}).Ping(t.Context())
	adaptertest.WantError(t, err, curfew.ReasonFailed, "28P01", "did not run", "1 attempt")
	_, parseErr := curfewpgx.New(t.Context(), u.String()+"&pool_max_conns=many", curfew.Policy{})
	if parseErr == nil || strings.Contains(err.Error()+parseErr.Error(), "open-sesame") {
		t.Errorf("got %v and %v, want two errors without the password", err, parseErr)
	}
}

func TestAClosedPoolRefusesAtOnce(t *testing.T) {
	t.Parallel()
	pool := newPool(t, newDatabase(t).url, curfew.Policy{})
	pool.Close()
	adaptertest.WantError(t, pool.Ping(t.Context()), curfew.ReasonFailed, "closed pool", "did not run", "1 attempt")
}

func TestAnUnwrappedConnectionOutlivesAWaitForANotification(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	pool := newPool(t, d.url, curfew.Policy{}, poolOf(1))
	must(t, pool.Ping(t.Context()))
	conn, err := pool.Unwrap().Acquire(t.Context())
	must(t, err)
	defer conn.Release()
	must(t, execWith(conn.Exec)(t.Context(), "LISTEN news"))

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if _, err := conn.Conn().WaitForNotification(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %v, want a timeout", err)
	}
	d.exec("NOTIFY news")
	_, err = conn.Conn().WaitForNotification(t.Context())
	must(t, err)
}

func TestACancellationStopsTheStatement(t *testing.T) {
	both(t, func(t *testing.T, via through) {
		d := newDatabase(t)
		c := via(t, newPool(t, d.url, curfew.Policy{}))
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		result := make(chan error, 1)
		go func() { result <- c.exec(ctx, sleep) }()
		d.awaitSleepers(1)
		cancel()
		adaptertest.WantError(t, <-result, curfew.ReasonCanceled, "may have run")
		d.awaitIdle()
	})
}

func TestAPolicyWithHedgeSendsNoCopy(t *testing.T) {
	both(t, func(t *testing.T, via through) {
		d := newDatabase(t)
		hedge := &curfew.Hedge{Delay: time.Millisecond, Budget: curfew.Budget{Off: true}}
		c := via(t, newPool(t, d.url, curfew.Policy{Hedge: hedge}))
		ctx := curfewpgx.Idempotent(t.Context())
		const slowRead = "SELECT nextval('tries') FROM pg_sleep(0.03)"
		_, err := c.count(ctx, slowRead)
		must(t, errors.Join(err, c.exec(ctx, slowRead), c.transact(ctx, script(new(int), "once", slowRead))))
		if s, tries := c.Dependency().Stats(), d.count("SELECT last_value FROM tries"); s.Attempts != 3 || tries != 3 {
			t.Errorf("3 calls took %d attempts, and ran %d times", s.Attempts, tries)
		}
	})
}

func TestAStatementIsStoppedThroughTLS(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	u, err := url.Parse(d.url)
	must(t, err)
	front := testserver.NewTLSFront(t, u.Host)
	u.Host = front.Addr
	pool := newPool(t, u.String(), curfew.Policy{FirstByteTimeout: short}, func(c *pgxpool.Config) {
		c.ConnConfig.TLSConfig, c.ConnConfig.SSLNegotiation = front.Config, "direct"
	})
	adaptertest.WantError(t, execWith(pool.Exec)(t.Context(), sleep), curfew.ReasonTimeout)
	d.awaitIdle()
}
