// Package pgstore keeps idempotency records in PostgreSQL. With
// [Store.Transact], a record commits in the same transaction as its work, so
// that not even a crash can double the effect.
package pgstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/curfew-go/curfew/idempotency"
)

// Options configures a [Store]. The zero value is ready to use.
type Options struct {
	// Table is the table's name, or "schema.name". Empty means "curfew_idempotency".
	Table string

	// Logger is told if expired rows cannot be deleted. Nil means [slog.Default].
	Logger *slog.Logger
}

// A DB is a pool of connections, such as a [*pgxpool.Pool] or that of curfewpgx.
type DB interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
	BeginTx(ctx context.Context, o pgx.TxOptions) (pgx.Tx, error)
}

// A Store is an [idempotency.Store] in one table. While it is in use, it deletes
// expired rows once a minute.
type Store struct {
	db      DB
	sql     statements
	seats   seats
	sweeper sweeper
	own     *pgxpool.Pool // the one that Open made, or nil
}

var _ idempotency.Store = (*Store)(nil)

// New returns a store that uses db, and creates its table if that is missing.
func New(ctx context.Context, db DB, o Options) (*Store, error) {
	s := &Store{db: db, sql: newStatements(cmp.Or(o.Table, "curfew_idempotency")), seats: seatsFor(db)}
	err := s.createTable(ctx)
	if err == nil {
		_, err = s.sweepBatch(ctx) // which also shows that the table is fit for use
	}
	if err != nil {
		return nil, fmt.Errorf("pgstore: preparing the table %s: %w", s.sql.table, err)
	}
	s.sweeper.start(s.Sweep, o.Logger)
	return s, nil
}

// Open is [New] with a pool of the store's own, for a URL such as
// "postgres://user@host/database".
func Open(ctx context.Context, url string, o Options) (*Store, error) {
	pool, err := pgxpool.New(ctx, url)
	if err != nil {
		return nil, errors.New("pgstore: the URL is malformed, or has a wrong parameter") // pgx may quote a password
	}
	s, err := New(ctx, pool, o)
	if err != nil {
		pool.Close()
		return nil, err
	}
	s.own = pool
	return s, nil
}

// Close ends the deletion of expired rows, and closes the pool that [Open] made.
// One given to [New] stays open. The error is always nil.
func (s *Store) Close() error {
	s.sweeper.stop()
	if s.own != nil {
		s.own.Close()
	}
	return nil
}

// createTable needs the right to create only if the table is missing.
func (s *Store) createTable(ctx context.Context) error {
	missing := func() (missing bool, err error) {
		err = s.db.QueryRow(ctx, `SELECT to_regclass($1) IS NULL`, s.sql.table).Scan(&missing)
		return missing, err
	}
	if isMissing, err := missing(); err != nil || !isMissing {
		return err
	}
	_, err := s.db.Exec(ctx, s.sql.create)
	if isMissing, checkErr := missing(); checkErr == nil && !isMissing {
		return nil // also if another process was quicker
	}
	return err
}

// Claim implements [idempotency.Store].
func (s *Store) Claim(ctx context.Context, id string, claim []byte, lease time.Duration) ([]byte, error) {
	s.sweeper.poke()
	for {
		var current []byte
		err := s.db.QueryRow(ctx, s.sql.claim, id, claim, lease.Microseconds()).Scan(&current)
		if !errors.Is(err, pgx.ErrNoRows) && !isSerializationFailure(err) {
			return current, err
		}
		// A rival was quicker, and a new statement sees its record.
	}
}

// isSerializationFailure reports how a rival shows in a database whose default
// isolation is stricter than read committed.
func isSerializationFailure(err error) bool {
	failure, ok := errors.AsType[*pgconn.PgError](err)
	return ok && failure.Code == "40001"
}

// Renew implements [idempotency.Store].
func (s *Store) Renew(ctx context.Context, id string, claim []byte, lease time.Duration) (bool, error) {
	return wroteRow(s.db.Exec(ctx, s.sql.renew, id, claim, lease.Microseconds()))
}

// Complete implements [idempotency.Store].
func (s *Store) Complete(ctx context.Context, id string, claim, result []byte, retention time.Duration) (bool, error) {
	return wroteRow(s.db.Exec(ctx, s.sql.complete, id, claim, retention.Microseconds(), result))
}

// Release implements [idempotency.Store].
func (s *Store) Release(ctx context.Context, id string, claim []byte) error {
	_, err := s.db.Exec(ctx, s.sql.release, id, claim)
	return err
}

func wroteRow(tag pgconn.CommandTag, err error) (bool, error) { return tag.RowsAffected() == 1, err }
