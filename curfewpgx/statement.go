package curfewpgx

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// A querier is a connection or a transaction of pgx.
type querier interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults
	CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, source pgx.CopyFromSource) (int64, error)
}

// via returns t, or the connection itself if there is no transaction.
func (s *session) via(t *tx) querier {
	if t != nil {
		return t.Tx
	}
	return s.conn
}

// doIn is [session.do] in t, which may be nil.
func (s *session) doIn(ctx context.Context, t *tx, step step, f func(context.Context) error) error {
	if t != nil && !s.pinned {
		return pgx.ErrTxClosed
	}
	return s.do(ctx, step, f)
}

func (s *session) exec(ctx context.Context, t *tx, sql string, args []any) (tag pgconn.CommandTag, err error) {
	err = s.doIn(ctx, t, step{}, func(ctx context.Context) (err error) {
		tag, err = s.via(t).Exec(ctx, sql, args...)
		return err
	})
	return tag, err
}

func (s *session) copyFrom(ctx context.Context, t *tx, table pgx.Identifier, columns []string, source pgx.CopyFromSource) (n int64, err error) {
	err = s.doIn(ctx, t, step{once: true, uploads: true}, func(ctx context.Context) (err error) {
		n, err = s.via(t).CopyFrom(ctx, table, columns, source)
		return err
	})
	return n, err
}

func (s *session) query(ctx context.Context, t *tx, sql string, args []any) (pgx.Rows, error) {
	r := &rows{owner: s}
	err := s.doIn(ctx, t, step{opens: true}, func(ctx context.Context) (err error) {
		if r.Rows, err = s.via(t).Query(ctx, sql, args...); err != nil {
			return err
		}
		// Most errors come with the first row, and can still be retried here.
		r.peeked = r.Rows.Next()
		return r.Rows.Err()
	})
	if err != nil {
		return failedRows(err), err
	}
	s.results = r
	return r, nil
}

func (s *session) queryRow(ctx context.Context, t *tx, sql string, args []any) pgx.Row {
	r, _ := s.query(ctx, t, sql, args) // the rows carry the error
	return row{r}
}

func (s *session) sendBatch(ctx context.Context, t *tx, b *pgx.Batch) pgx.BatchResults {
	batch := &batchResults{s: s}
	err := s.doIn(ctx, t, step{once: true, opens: true}, func(ctx context.Context) error {
		batch.raw = s.via(t).SendBatch(ctx, b)
		return nil
	})
	if err != nil {
		return pgx.FailedBatchResults(b, err)
	}
	if begun := batch.raw.Tx(); begun != nil {
		batch.tx, s.pinned = &tx{Tx: begun, s: s, nested: t != nil}, true
	}
	s.results = batch
	return batch
}
