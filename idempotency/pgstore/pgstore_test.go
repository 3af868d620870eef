package pgstore_test

import (
	"crypto/rand"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/goleak"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewpgx"
	"github.com/curfew-go/curfew/idempotency/pgstore"
	"github.com/curfew-go/curfew/idempotency/storetest"
	"github.com/curfew-go/curfew/internal/testserver"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	if url := os.Getenv(serveEnv); url != "" {
		servePayments(url)
		return
	}
	goleak.VerifyTestMain(testserver.Wrap(m))
}

func TestConformance(t *testing.T) {
	for name, configure := range map[string]func(*pgx.ConnConfig){
		"Default":        func(*pgx.ConnConfig) {},
		"Serializable":   func(c *pgx.ConnConfig) { c.RuntimeParams["default_transaction_isolation"] = "serializable" },
		"SimpleProtocol": func(c *pgx.ConnConfig) { c.DefaultQueryExecMode = pgx.QueryExecModeSimpleProtocol },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config, err := pgxpool.ParseConfig(testserver.Postgres(t))
			must(t, err)
			configure(config.ConnConfig)
			pool, err := pgxpool.NewWithConfig(t.Context(), config)
			must(t, err)
			t.Cleanup(pool.Close)
			storetest.Run(t, newStore(t, pool, pgstore.Options{}))
		})
	}
}

func TestProcessesThatStartTogetherShareOneTable(t *testing.T) {
	url := testserver.Postgres(t)
	var wg sync.WaitGroup
	for range 6 {
		wg.Go(func() {
			store, err := pgstore.Open(t.Context(), url, pgstore.Options{})
			if err != nil {
				t.Error(err)
				return
			}
			store.Close()
		})
	}
	wg.Wait()
	wantCount(t, connect(t, url), `pg_indexes WHERE tablename = 'curfew_idempotency'`, 2)
}

func TestTableNameStaysAName(t *testing.T) {
	pool := connect(t, testserver.Postgres(t))
	exec(t, pool, `CREATE SCHEMA billing`)
	store := newStore(t, pool, pgstore.Options{Table: `billing.Odd "keys"; --`})
	_, err := store.Claim(t.Context(), "id", []byte("a"), time.Hour)
	must(t, err)
	wantCount(t, pool, `billing."Odd ""keys""; --"`, 1)
}

func TestUnfitTableIsReportedAtTheStart(t *testing.T) {
	pool := connect(t, testserver.Postgres(t))
	exec(t, pool, `CREATE TABLE orders (id text)`)
	for _, table := range []string{"orders", "nowhere.keys"} {
		name := table[strings.Index(table, ".")+1:]
		if _, err := pgstore.New(t.Context(), pool, pgstore.Options{Table: table}); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("New with the table %s = %v, want an error that names it", table, err)
		}
	}
}

func TestSweepDeletesOnlyWhatHasExpired(t *testing.T) {
	ctx, pool := t.Context(), connect(t, testserver.Postgres(t))
	store := newStore(t, pool, pgstore.Options{})
	exec(t, pool, `INSERT INTO curfew_idempotency SELECT n, 'old', now() - interval '1s' FROM generate_series(1, 2500) n`)
	for id, lease := range map[string]time.Duration{"live": time.Hour, "renewed": 0} {
		_, err := store.Claim(ctx, id, []byte(id), lease)
		must(t, err)
	}
	_, err := store.Renew(ctx, "renewed", []byte("renewed"), time.Hour)
	must(t, err)

	must(t, store.Sweep(ctx))
	wantCount(t, pool, `curfew_idempotency WHERE record = 'old'`, 0)
	for _, id := range []string{"live", "renewed"} {
		if got, err := store.Claim(ctx, id, []byte(rand.Text()), time.Hour); err != nil || string(got) != id {
			t.Errorf("after the sweep, Claim(%s) = %q, %v; want its record", id, got, err)
		}
	}
}

func TestBadURLIsNotQuoted(t *testing.T) {
	_, err := pgstore.Open(t.Context(), "postgres://u:hunter2%zz@127.0.0.1/db", pgstore.Options{})
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("Open = %v, want an error without the password", err)
	}
}

func connect(t *testing.T, url string) *pgxpool.Pool {
	pool, err := pgxpool.New(t.Context(), url)
	must(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func connectUnderPolicy(t *testing.T, url string) *curfewpgx.Pool {
	pool, err := curfewpgx.New(t.Context(), url, curfew.Policy{})
	must(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func newStore(t *testing.T, pool pgstore.DB, o pgstore.Options) *pgstore.Store {
	store, err := pgstore.New(t.Context(), pool, o)
	must(t, err)
	t.Cleanup(func() { store.Close() })
	return store
}

func exec(t *testing.T, pool *pgxpool.Pool, sql string) {
	t.Helper()
	_, err := pool.Exec(t.Context(), sql)
	must(t, err)
}

func wantCount(t *testing.T, pool *pgxpool.Pool, rows string, want int) {
	t.Helper()
	var got int
	must(t, pool.QueryRow(t.Context(), `SELECT count(*) FROM `+rows).Scan(&got))
	if got != want {
		t.Errorf("%d rows in %s, want %d", got, rows, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
