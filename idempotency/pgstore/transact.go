package pgstore

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/curfew-go/curfew/idempotency"
)

// Transact calls fn in a transaction, and rolls that back if fn fails or panics.
// fn must leave Commit and Rollback alone.
//
// In keyed work, the transaction stays open when fn succeeds. It commits along
// with the record once the work has returned, and before the answer is sent.
// By calling Transact, the work promises that it has no other effect that a
// repeat would double: if it fails in any way, as with a status of 500 or above,
// the transaction is rolled back and the key is free for a retry.
//
// Outside keyed work, as for a request with no key, Transact commits at once.
//
// Transactions wait rather than take the pool's last connection, which is left
// for claims and for the renewal of leases.
func (s *Store) Transact(ctx context.Context, o pgx.TxOptions, fn func(pgx.Tx) error) error {
	return idempotency.Enlist(ctx, s, func() (idempotency.Transaction, error) {
		leave, err := s.seats.take(ctx)
		if err != nil {
			return nil, err
		}
		tx, err := s.db.BeginTx(ctx, o)
		if err != nil {
			leave()
			return nil, err
		}
		return fill(ctx, pgxTx{tx, s.sql.complete, leave}, func() error { return fn(uncommittable{tx}) })
	})
}

// TransactSQL is [Store.Transact] for database/sql. db must reach the database
// that holds the store's table, and should not share the store's connections.
func (s *Store) TransactSQL(ctx context.Context, db *sql.DB, o *sql.TxOptions, fn func(*sql.Tx) error) error {
	return idempotency.Enlist(ctx, s, func() (idempotency.Transaction, error) {
		// The context given to BeginTx also governs the commit, which is due later.
		lifetime, end := context.WithCancel(context.WithoutCancel(ctx))
		stop := context.AfterFunc(ctx, end)
		tx, err := db.BeginTx(lifetime, o)
		if stop(); err != nil {
			end()
			return nil, err
		}
		return fill(ctx, sqlTx{tx, s.sql.complete, end}, func() error {
			err := fn(tx)
			if hasEnded(tx) {
				return errors.Join(idempotency.ErrTransactionEnded, err)
			}
			return err
		})
	})
}

// uncommittable keeps work from committing without its record.
type uncommittable struct{ pgx.Tx }

var errOwnCommit = errors.New("pgstore: the function given to Transact must not call Commit")

func (uncommittable) Commit(context.Context) error { return errOwnCommit }

// hasEnded asks without a round trip: Stmt looks at tx before it rejects the
// statement, and keeps its error for Close.
func hasEnded(tx *sql.Tx) bool { return errors.Is(tx.Stmt(new(sql.Stmt)).Close(), sql.ErrTxDone) }

// fill returns tx if fn succeeds, and otherwise rolls it back.
func fill(ctx context.Context, tx idempotency.Transaction, fn func() error) (filled idempotency.Transaction, err error) {
	defer func() {
		if filled == nil {
			_ = tx.Rollback(ctx) // it cannot commit either way
		}
	}()
	if err := fn(); err != nil {
		return nil, err
	}
	return tx, nil
}

type pgxTx struct {
	tx       pgx.Tx
	complete string
	leave    func() // its seat
}

func (t pgxTx) Complete(ctx context.Context, id string, claim, result []byte, retention time.Duration) (bool, error) {
	return wroteRow(t.tx.Exec(ctx, t.complete, id, claim, retention.Microseconds(), result))
}

func (t pgxTx) Commit(ctx context.Context) error {
	defer t.leave()
	return t.tx.Commit(ctx)
}

func (t pgxTx) Rollback(ctx context.Context) error {
	defer t.leave()
	return t.tx.Rollback(ctx)
}

type sqlTx struct {
	tx       *sql.Tx
	complete string
	end      context.CancelFunc // interrupts tx
}

func (t sqlTx) Complete(ctx context.Context, id string, claim, result []byte, retention time.Duration) (bool, error) {
	written, err := t.tx.ExecContext(ctx, t.complete, id, claim, retention.Microseconds(), result)
	if err != nil {
		return false, err
	}
	rows, err := written.RowsAffected()
	return rows == 1, err
}

func (t sqlTx) Commit(ctx context.Context) error   { return t.finish(ctx, t.tx.Commit) }
func (t sqlTx) Rollback(ctx context.Context) error { return t.finish(ctx, t.tx.Rollback) }

// finish gives ctx's limit to an operation for which database/sql takes none.
func (t sqlTx) finish(ctx context.Context, operation func() error) error {
	defer t.end()
	defer context.AfterFunc(ctx, t.end)()
	return operation()
}
