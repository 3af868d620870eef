package curfewpgx

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// A tx is a transaction, or a savepoint, whose statements are calls.
type tx struct {
	pgx.Tx
	s      *session
	nested bool
}

func (t *tx) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	return t.s.exec(ctx, t, sql, args)
}

func (t *tx) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	return t.s.query(ctx, t, sql, args)
}

func (t *tx) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return t.s.queryRow(ctx, t, sql, args)
}

func (t *tx) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	return t.s.sendBatch(ctx, t, b)
}

func (t *tx) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, source pgx.CopyFromSource) (int64, error) {
	return t.s.copyFrom(ctx, t, table, columns, source)
}

func (t *tx) Prepare(ctx context.Context, name, sql string) (description *pgconn.StatementDescription, err error) {
	err = t.s.doIn(ctx, t, step{harmless: true}, func(ctx context.Context) (err error) {
		description, err = t.Tx.Prepare(ctx, name, sql)
		return err
	})
	return description, err
}

func (t *tx) Begin(ctx context.Context) (pgx.Tx, error) {
	savepoint := &tx{s: t.s, nested: true}
	err := t.s.doIn(ctx, t, step{}, func(ctx context.Context) (err error) {
		savepoint.Tx, err = t.Tx.Begin(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	return savepoint, nil
}

func (t *tx) Commit(ctx context.Context) error {
	err := t.s.doIn(ctx, t, step{}, t.Tx.Commit)
	switch {
	case t.nested:
	case err != nil:
		_ = t.Rollback(ctx) // in case the call was refused
	default:
		t.s.release()
	}
	return err
}

func (t *tx) Rollback(ctx context.Context) error {
	s := t.s
	if !s.pinned {
		return pgx.ErrTxClosed
	}
	if t.nested {
		return s.rollback(ctx, t.Tx.Rollback)
	}
	defer s.release()
	return s.rollback(ctx, func(ctx context.Context) error {
		if s.open != nil {
			s.results.discard() // their call must not outlive the connection
		}
		return t.Tx.Rollback(ctx)
	})
}
