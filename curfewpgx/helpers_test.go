package curfewpgx_test

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"log/slog"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/goleak"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewpgx"
	"github.com/curfew-go/curfew/internal/adaptertest"
	"github.com/curfew-go/curfew/internal/testserver"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // the tests mostly wait
	goleak.VerifyTestMain(testserver.Wrap(m))
}

// schema has a table for the effects of tests, and ways to conflict on cue. A
// sequence counts the tries, since a rollback leaves it as it is.
const schema = `
CREATE TABLE runs (id text NOT NULL);
CREATE SEQUENCE tries;
CREATE FUNCTION fail(times int, state text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	IF nextval('tries') <= times THEN RAISE 'on cue' USING ERRCODE = state; END IF;
END $$;
CREATE FUNCTION fail_once() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	PERFORM fail(1, '40001');
	RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON runs INITIALLY DEFERRED
	FOR EACH ROW WHEN (NEW.id = 'fails at commit') EXECUTE FUNCTION fail_once()`

const (
	insert    = "INSERT INTO runs VALUES ($1)"
	countRuns = "SELECT count(*) FROM runs WHERE id = $1"
	sleep     = "SELECT pg_sleep(60)"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantAnswer ends the test unless err is the server's, unwrapped, with code.
func wantAnswer(t testing.TB, err error, code string) {
	t.Helper()
	_, wrapped := errors.AsType[*curfew.Error](err)
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); !ok || wrapped || pgErr.Code != code {
		t.Fatalf("got error %v, want the server's own %s", err, code)
	}
}

// A database is seen through a bare connection, past any proxy.
type database struct {
	t     testing.TB
	url   string
	admin *pgx.Conn
}

func newDatabase(t testing.TB) *database {
	url := testserver.Postgres(t)
	admin, err := pgx.Connect(t.Context(), url)
	must(t, err)
	t.Cleanup(func() { _ = admin.Close(context.Background()) })
	d := &database{t, url, admin}
	d.exec(schema)
	return d
}

func (d *database) exec(query string) {
	d.t.Helper()
	_, err := d.admin.Exec(d.t.Context(), query)
	must(d.t, err)
}

func (d *database) count(query string, args ...any) (n int) {
	d.t.Helper()
	must(d.t, d.admin.QueryRow(d.t.Context(), query, args...).Scan(&n))
	return n
}

func (d *database) runs(id string) int { return d.count(countRuns, id) }

func (d *database) wantRuns(id string, want int) {
	d.t.Helper()
	if got := d.runs(id); got != want {
		d.t.Errorf("%q is stored %d times, want %d", id, got, want)
	}
}

const otherSessions = " FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"

// awaitIdle waits until no statement runs and no transaction is open.
func (d *database) awaitIdle() {
	d.t.Helper()
	adaptertest.Eventually(d.t, "the server is idle", func() bool {
		return d.count("SELECT count(*)"+otherSessions+" AND state <> 'idle'") == 0
	})
}

func (d *database) awaitSleepers(n int) {
	d.t.Helper()
	adaptertest.Eventually(d.t, "the statements run", func() bool {
		return d.count("SELECT count(*)"+otherSessions+" AND wait_event = 'PgSleep'") == n
	})
}

func quiet(p curfew.Policy) curfew.Policy {
	p.Logger = slog.New(slog.DiscardHandler)
	return p
}

// newPool returns a pool, and checks at the end that nothing of it is held.
func newPool(t testing.TB, url string, p curfew.Policy, adjust ...func(*pgxpool.Config)) *curfewpgx.Pool {
	config, err := pgxpool.ParseConfig(url)
	must(t, err)
	for _, f := range adjust {
		f(config)
	}
	pool, err := curfewpgx.NewWithConfig(t.Context(), config, quiet(p))
	must(t, err)
	t.Cleanup(func() {
		adaptertest.Eventually(t, "every slot and connection is free", func() bool {
			return pool.Dependency().Stats().InFlight == 0 && pool.Unwrap().Stat().AcquiredConns() == 0
		})
		pool.Close()
	})
	return pool
}

func poolOf(size int32) func(*pgxpool.Config) {
	return func(c *pgxpool.Config) { c.MaxConns = size }
}

type execFunc func(ctx context.Context, query string, args ...any) error

// A client hides whether a test goes through pgx or database/sql.
type client struct {
	*curfewpgx.Pool
	exec     execFunc
	count    func(ctx context.Context, query string, args ...any) (int, error)
	begin    func(context.Context) (handTx, error)
	transact func(context.Context, func(context.Context, execFunc) error) error // serializable
}

// A handTx is a transaction that the test ends itself.
type handTx struct {
	exec             execFunc
	commit, rollback func() error
}

func (c client) use(t testing.TB, p curfew.Policy) { must(t, c.Dependency().SetPolicy(quiet(p))) }

func execWith[T any](f func(context.Context, string, ...any) (T, error)) execFunc {
	return func(ctx context.Context, query string, args ...any) error {
		_, err := f(ctx, query, args...)
		return err
	}
}

func throughPgx(_ testing.TB, pool *curfewpgx.Pool) client {
	return client{
		Pool: pool,
		exec: execWith(pool.Exec),
		count: func(ctx context.Context, query string, args ...any) (n int, err error) {
			err = pool.QueryRow(ctx, query, args...).Scan(&n)
			return n, err
		},
		begin: func(ctx context.Context) (handTx, error) {
			tx, err := pool.Begin(ctx)
			if err != nil {
				return handTx{}, err
			}
			return handTx{execWith(tx.Exec), func() error { return tx.Commit(ctx) }, func() error { return tx.Rollback(ctx) }}, nil
		},
		transact: func(ctx context.Context, fn func(context.Context, execFunc) error) error {
			return pool.Transact(ctx, pgx.TxOptions{IsoLevel: pgx.Serializable}, func(ctx context.Context, tx pgx.Tx) error {
				return fn(ctx, execWith(tx.Exec))
			})
		},
	}
}

func openDB(t testing.TB, pool *curfewpgx.Pool) *sql.DB {
	db := curfewpgx.OpenDB(pool)
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}

func throughSQL(t testing.TB, pool *curfewpgx.Pool) client {
	db := openDB(t, pool)
	return client{
		Pool: pool,
		exec: execWith(db.ExecContext),
		count: func(ctx context.Context, query string, args ...any) (n int, err error) {
			err = db.QueryRowContext(ctx, query, args...).Scan(&n)
			return n, err
		},
		begin: func(ctx context.Context) (handTx, error) {
			tx, err := db.BeginTx(ctx, nil)
			return handTx{execWith(tx.ExecContext), tx.Commit, tx.Rollback}, err
		},
		transact: func(ctx context.Context, fn func(context.Context, execFunc) error) error {
			options := &sql.TxOptions{Isolation: sql.LevelSerializable}
			return curfewpgx.TransactSQL(ctx, db, options, func(ctx context.Context, tx *sql.Tx) error {
				return fn(ctx, execWith(tx.ExecContext))
			})
		},
	}
}

type through func(testing.TB, *curfewpgx.Pool) client

// both runs test through pgx and through database/sql.
func both(t *testing.T, test func(*testing.T, through)) {
	t.Parallel()
	for name, via := range map[string]through{"pgx": throughPgx, "sql": throughSQL} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, via)
		})
	}
}
