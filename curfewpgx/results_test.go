package curfewpgx_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewpgx"
	"github.com/curfew-go/curfew/internal/adaptertest"
	"github.com/curfew-go/curfew/internal/lookout"
	"github.com/curfew-go/curfew/internal/testserver"
)

// dbtx is what sqlc's code for pgx asks for, with batches and COPY.
type dbtx interface {
	Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
	Query(context.Context, string, ...any) (pgx.Rows, error)
	QueryRow(context.Context, string, ...any) pgx.Row
	CopyFrom(context.Context, pgx.Identifier, []string, pgx.CopyFromSource) (int64, error)
	SendBatch(context.Context, *pgx.Batch) pgx.BatchResults
}

// stallingRows fills the server's buffer with rows, and then falls silent.
const stallingRows = "SELECT repeat('x', 20000), pg_sleep(CASE n WHEN 5 THEN 60 ELSE 0 END)::text FROM generate_series(1, 5) n"

var runsTable, idColumn = pgx.Identifier{"runs"}, []string{"id"}

func batchOf(ids ...any) *pgx.Batch {
	b := new(pgx.Batch)
	for _, id := range ids {
		b.Queue(insert, id)
	}
	return b
}

func TestEveryKindOfQuery(t *testing.T) {
	t.Parallel()
	d, ctx := newDatabase(t), t.Context()
	pool := newPool(t, d.url, curfew.Policy{}, poolOf(1))
	exercise := func(db dbtx) {
		must(t, execWith(db.Exec)(ctx, "DELETE FROM runs"))
		copied, err := db.CopyFrom(ctx, runsTable, idColumn, pgx.CopyFromRows([][]any{{"a"}, {"b"}}))
		must(t, err)

		b := batchOf("c")
		b.Queue(countRuns, "c")
		b.Queue("SELECT 1 WHERE false")
		b.Queue("SELECT id FROM runs ORDER BY id")
		results := db.SendBatch(ctx, b)
		tag, err := results.Exec()
		must(t, err)
		var n int
		must(t, results.QueryRow().Scan(&n))
		missing := results.QueryRow().Scan(new(int))
		rows, _ := results.Query()
		ids, err := pgx.CollectRows(rows, pgx.RowTo[string])
		must(t, errors.Join(err, results.Close(), results.Close()))
		if copied != 2 || tag.RowsAffected() != 1 || n != 1 || !errors.Is(missing, pgx.ErrNoRows) || !slices.Equal(ids, []string{"a", "b", "c"}) {
			t.Errorf("got %d copied, %q, %d, %v and %q", copied, tag, n, missing, ids)
		}

		type run struct{ ID string }
		rows, _ = db.Query(ctx, "SELECT id FROM runs WHERE id > @after ORDER BY id", pgx.NamedArgs{"after": "a"})
		runs, err := pgx.CollectRows(rows, pgx.RowToStructByName[run])
		if err != nil || !slices.Equal(runs, []run{{"b"}, {"c"}}) || rows.CommandTag().RowsAffected() != 2 {
			t.Errorf("got %v, %v and %q", runs, err, rows.CommandTag())
		}
		if err := db.QueryRow(ctx, "SELECT 'text'").Scan(&n); err == nil {
			t.Error("a text was scanned into a number")
		}
	}
	exercise(pool)
	must(t, pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error { exercise(tx); return nil }))
	must(t, pool.Transact(ctx, pgx.TxOptions{}, func(_ context.Context, tx pgx.Tx) error { exercise(tx); return nil }))
}

func TestRowsCutShortAreAnError(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	proxy := testserver.NewProxy(t, d.url)
	pool := newPool(t, proxy.URL(), curfew.Policy{StallTimeout: short})
	db, ctx := openDB(t, pool), curfewpgx.Idempotent(t.Context())
	type cursor interface {
		Next() bool
		Err() error
	}
	for _, query := range []func() (cursor, error){
		func() (cursor, error) { return pool.Query(ctx, stallingRows) },
		func() (cursor, error) { return db.QueryContext(ctx, stallingRows) },
	} {
		read := func(meanwhile func()) error {
			rows, err := query()
			must(t, err)
			for meanwhile(); rows.Next(); {
				continue
			}
			return rows.Err()
		}
		must(t, pool.Dependency().SetPolicy(quiet(curfew.Policy{StallTimeout: short})))
		adaptertest.WantError(t, read(func() {}), curfew.ReasonTimeout, "Policy.StallTimeout", "1 attempt")
		must(t, pool.Dependency().SetPolicy(quiet(curfew.Policy{})))
		adaptertest.WantError(t, read(proxy.Down), curfew.ReasonFailed, "while reading", "1 attempt")
		proxy.Heal()
	}
}

func TestUnreadRowsHoldASlotUntilTheirContextEnds(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	pool := newPool(t, d.url, curfew.Policy{})
	must(t, pool.Ping(t.Context())) // connects, so that a query can be left before it is watched
	for _, age := range []time.Duration{0, 0, 0, 2 * lookout.Delay} {
		ctx, cancel := context.WithCancel(t.Context())
		rows, err := pool.Query(ctx, stallingRows)
		must(t, err)
		t.Cleanup(rows.Close)
		if n := pool.Dependency().Stats().InFlight; n != 1 {
			t.Errorf("%d calls are in flight, want 1", n)
		}
		time.Sleep(age)
		cancel()
		d.awaitIdle()
		adaptertest.Eventually(t, "the slot is free", func() bool { return pool.Dependency().Stats().InFlight == 0 })
		rows.Close()
		adaptertest.WantError(t, rows.Err(), curfew.ReasonCanceled)
	}
}

func TestUnclosedRowsInATransaction(t *testing.T) {
	t.Parallel()
	d, ctx := newDatabase(t), t.Context()
	tx, err := newPool(t, d.url, curfew.Policy{}).Begin(ctx)
	must(t, err)
	must(t, execWith(tx.Query)(ctx, insert, "undone"))
	rows, err := tx.Query(ctx, "SELECT generate_series(1, 3)")
	must(t, err)
	if err := tx.SendBatch(ctx, batchOf("undone")).Close(); err == nil || !strings.Contains(err.Error(), "busy") {
		t.Errorf("got %v, want the connection to be busy", err)
	}
	must(t, tx.Rollback(ctx))
	if rows.Next() {
		t.Error("rows outlived their transaction")
	}
	d.wantRuns("undone", 0)
}

func TestABatchOrACopyIsSentOnce(t *testing.T) {
	t.Parallel()
	d, ctx := newDatabase(t), curfewpgx.Idempotent(t.Context())
	proxy := testserver.NewProxy(t, d.url)
	pool := newPool(t, proxy.URL(), curfew.Policy{})

	wantAnswer(t, pool.SendBatch(ctx, batchOf("undone", nil)).Close(), "23502")
	proxy.Once(testserver.LoseReply, "batched")
	adaptertest.WantError(t, pool.SendBatch(ctx, batchOf("batched", "batched")).Close(), curfew.ReasonFailed, "may have run", "1 attempt")
	adaptertest.Eventually(t, "the batch has run", func() bool { return d.runs("batched") == 2 })

	proxy.Once(testserver.Reset, "copied")
	_, err := pool.CopyFrom(ctx, runsTable, idColumn, pgx.CopyFromRows([][]any{{"copied"}}))
	adaptertest.WantError(t, err, curfew.ReasonFailed, "may have run", "1 attempt")

	_, err = pool.CopyFrom(ctx, runsTable, idColumn, pgx.CopyFromFunc(func() ([]any, error) { return nil, errors.New("bad input") }))
	wantAnswer(t, err, "57014")
	d.wantRuns("undone", 0)
	d.wantRuns("copied", 0)
}

func TestWorkAtTheEndOfACopyIsNoStall(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	d.exec(`CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(1); RETURN NULL; END';
		CREATE TRIGGER slow AFTER INSERT ON runs EXECUTE FUNCTION slow()`)
	pool := newPool(t, d.url, curfew.Policy{StallTimeout: 3 * short})
	_, err := pool.CopyFrom(t.Context(), runsTable, idColumn, pgx.CopyFromRows([][]any{{"copied"}}))
	must(t, err)
}

func TestABatchCanBeginATransaction(t *testing.T) {
	t.Parallel()
	d, ctx := newDatabase(t), t.Context()
	b := new(pgx.Batch)
	b.BeginTx(pgx.TxOptions{})
	b.Queue(insert, "kept")
	results := newPool(t, d.url, curfew.Policy{}).SendBatch(ctx, b)
	must(t, results.Close())
	d.wantRuns("kept", 0)
	must(t, results.Tx().Commit(ctx))
	d.wantRuns("kept", 1)
}

func TestDatabaseSQLKeepsItsStatementsAndSessions(t *testing.T) {
	t.Parallel()
	d, ctx := newDatabase(t), t.Context()
	pool := newPool(t, d.url, curfew.Policy{}, poolOf(2))
	db := openDB(t, pool)
	must(t, db.PingContext(ctx))
	_, err := db.PrepareContext(ctx, "SELEC")
	wantAnswer(t, err, "42601")

	stmt, err := db.PrepareContext(ctx, insert)
	must(t, err)
	defer stmt.Close()
	_, err = stmt.ExecContext(ctx, "kept")
	must(t, err)
	tx, err := db.BeginTx(ctx, nil)
	must(t, err)
	_, err = tx.StmtContext(ctx, stmt).ExecContext(ctx, "undone")
	must(t, errors.Join(err, tx.Rollback()))
	d.wantRuns("kept", 1)
	d.wantRuns("undone", 0)

	conn, err := db.Conn(ctx)
	must(t, err)
	defer conn.Close()
	must(t, execWith(conn.ExecContext)(ctx, "CREATE TEMPORARY TABLE mine ()"))
	wantAnswer(t, execWith(db.ExecContext)(ctx, "TABLE mine"), "42P01")
	must(t, execWith(conn.ExecContext)(ctx, "TABLE mine"))
}
