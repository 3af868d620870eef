package curfewpgx_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/internal/adaptertest"
	"github.com/curfew-go/curfew/internal/testserver"
)

// smallest leaves the least work to hide the adapter's behind.
const smallest = "SELECT $1::int"

func barePool(b *testing.B, url string) *pgxpool.Pool {
	pool, err := pgxpool.New(b.Context(), url)
	must(b, err)
	b.Cleanup(pool.Close)
	return pool
}

func BenchmarkQueryRow(b *testing.B) {
	url := testserver.Postgres(b)
	query := func(db dbtx) adaptertest.Call {
		return func(ctx context.Context) error { return db.QueryRow(ctx, smallest, 1).Scan(new(int)) }
	}
	adaptertest.Compare(b, query(barePool(b, url)), query(newPool(b, url, curfew.Policy{})))
}

func BenchmarkDatabaseSQL(b *testing.B) {
	url := testserver.Postgres(b)
	config, err := pgx.ParseConfig(url)
	must(b, err)
	bare := stdlib.OpenDB(*config)
	defer bare.Close()
	query := func(db *sql.DB) adaptertest.Call {
		return func(ctx context.Context) error { return db.QueryRowContext(ctx, smallest, 1).Scan(new(int)) }
	}
	adaptertest.Compare(b, query(bare), query(openDB(b, newPool(b, url, curfew.Policy{}))))
}

func BenchmarkTransact(b *testing.B) {
	url := testserver.Postgres(b)
	bare, pool := barePool(b, url), newPool(b, url, curfew.Policy{})
	work := func(ctx context.Context, tx pgx.Tx) error { return tx.QueryRow(ctx, smallest, 1).Scan(new(int)) }
	adaptertest.Compare(b,
		func(ctx context.Context) error {
			return pgx.BeginFunc(ctx, bare, func(tx pgx.Tx) error { return work(ctx, tx) })
		},
		func(ctx context.Context) error { return pool.Transact(ctx, pgx.TxOptions{}, work) })
}
