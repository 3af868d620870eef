package curfewpgx

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/curfew-go/curfew"
)

// Transact runs fn in a transaction, which it commits if fn returns nil and
// rolls back otherwise. The whole transaction is one call, under one deadline.
//
// After a serialization failure or a deadlock, also at COMMIT, it runs again
// from its start, so fn should have no effect outside the database. If the
// reply to COMMIT is lost, the error says that it may have run, and it is
// repeated only if it is read-only or [Idempotent]. An error of fn's own is
// returned as it is.
func (p *Pool) Transact(ctx context.Context, options pgx.TxOptions, fn func(context.Context, pgx.Tx) error) error {
	s := p.session()
	return s.transact(ctx, options.AccessMode == pgx.ReadOnly, func(endless context.Context) (transaction, error) {
		t, err := s.conn.BeginTx(endless, options)
		if err != nil {
			return transaction{}, err
		}
		return transaction{
			work:     func(ctx context.Context) error { return fn(ctx, &workTx{t, ctx, endless}) },
			commit:   t.Commit,
			rollback: t.Rollback,
			inspect:  func(f func()) { f() },
		}, nil
	})
}

// A workTx keeps pgx from watching the attempt, which its exchange does already.
type workTx struct {
	pgx.Tx
	attempt, endless context.Context
}

func (t *workTx) unwatched(ctx context.Context) context.Context {
	if ctx == t.attempt && ctx.Err() == nil {
		return t.endless
	}
	return ctx
}

func (t *workTx) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	return t.Tx.Exec(t.unwatched(ctx), sql, args...)
}

func (t *workTx) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	return t.Tx.Query(t.unwatched(ctx), sql, args...)
}

func (t *workTx) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return t.Tx.QueryRow(t.unwatched(ctx), sql, args...)
}

var errForeignDB = errors.New("curfewpgx: TransactSQL needs a database from OpenDB")

// TransactSQL is [Pool.Transact] for a database from [OpenDB].
func TransactSQL(ctx context.Context, db *sql.DB, options *sql.TxOptions, fn func(context.Context, *sql.Tx) error) error {
	d, ok := db.Driver().(sqlDriver)
	if !ok {
		return errForeignDB
	}
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()

	s := &session{pool: d.pool, forSQL: true}
	return s.transact(ctx, options != nil && options.ReadOnly, func(ctx context.Context) (transaction, error) {
		t, err := conn.BeginTx(context.WithValue(ctx, borrowKey{}, s.link.std), options)
		return transaction{
			work:     func(ctx context.Context) error { return fn(ctx, t) },
			commit:   func(context.Context) error { return t.Commit() },
			rollback: func(context.Context) error { return t.Rollback() },
			// database/sql closes rows on a goroutine of its own, under this lock.
			inspect: func(f func()) { _ = conn.Raw(func(any) error { f(); return nil }) },
		}, err
	})
}

// A transaction is one that has begun, through either interface.
type transaction struct {
	work, commit, rollback func(context.Context) error

	inspect func(func()) // runs a function that looks at the connection
}

// txIdle is the status of a connection outside a transaction.
const txIdle = 'I'

type beginFunc func(context.Context) (transaction, error)

// conflictPause is the default window of the first pause. The engine's suits a
// server that must recover, whereas a rival is gone within a transaction's time.
const conflictPause = 20 * time.Millisecond

func (s *session) transact(ctx context.Context, readOnly bool, begin beginFunc) error {
	traits := curfew.Traits{Idempotent: readOnly || isIdempotent(ctx)}
	if retry := s.pool.dependency.Policy().Retry; retry.Pause == 0 && retry.MaxPause == 0 && !retry.NoPause {
		retry.Pause, retry.Budget = conflictPause, curfew.Budget{}
		traits.Policy = &curfew.Policy{Retry: retry}
	}
	_, _, err := curfew.Begin(ctx, s.pool.dependency, curfew.Operation[struct{}]{
		Traits: traits,
		Try:    func(a *curfew.Attempt) (struct{}, curfew.Verdict) { return struct{}{}, s.tryTransaction(a, begin) },
	})
	return err
}

func (s *session) tryTransaction(a *curfew.Attempt, begin beginFunc) (v curfew.Verdict) {
	// The exchange stops the work even if that uses another context, or none.
	e := s.pool.exchange(a)
	defer s.end(e)
	if err := s.acquire(e); err != nil {
		return acquireVerdict(err)
	}
	var t transaction
	err := e.on(s.link)
	if err == nil {
		t, err = begin((*detached)(e))
	}
	if err != nil {
		v = s.verdict(a, err)
		v.Unsent = true
		return v
	}

	ctx, committing := a.Context(), false
	defer func() {
		if !committing {
			e.end()                         // or its cancel requests could hit the rollback
			_ = s.rollback(ctx, t.rollback) // if it fails, the connection is closed
		}
	}()
	a.Enter(0) // from here on, statements and the caller's code take turns
	if err = cmp.Or(t.work(ctx), ctx.Err()); err == nil {
		committing = true
		if err = t.commit((*detached)(e)); err == nil {
			return v
		}
	}
	t.inspect(func() {
		v = s.verdict(a, err)
		// If the work has ended the transaction itself, it may have committed.
		if isConflict(err) && (committing || s.conn.PgConn().TxStatus() != txIdle) {
			v.Outcome, v.Unsent = curfew.OutcomeRefused, true
		}
	})
	return v
}
