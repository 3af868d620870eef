package curfewpgx

import (
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// rows tell their owner when they end, and show the error that it returns.
type rows struct {
	pgx.Rows
	owner  interface{ finish(error) error }
	peeked bool // the first row has been read ahead
	closed bool
	err    error
}

func failedRows(err error) pgx.Rows {
	failed, _ := pgx.FailedBatchResults(new(pgx.Batch), err).Query()
	return failed
}

func (r *rows) Next() bool {
	more := !r.closed && (r.peeked || r.Rows.Next())
	if r.peeked = false; !more {
		r.Close()
	}
	return more
}

func (r *rows) Scan(dest ...any) error { return r.closeOn(r.Rows.Scan(dest...)) }

func (r *rows) Values() ([]any, error) {
	values, err := r.Rows.Values()
	return values, r.closeOn(err)
}

func (r *rows) closeOn(err error) error {
	if err != nil {
		r.Close()
	}
	return err
}

func (r *rows) Close() {
	if !r.closed {
		r.closed = true
		r.Rows.Close()
		r.err = r.owner.finish(r.Rows.Err())
	}
}

func (r *rows) discard() { r.Close() }

func (r *rows) Err() error { return r.err }

// A row is the first of its rows.
type row struct{ rows pgx.Rows }

var errDriverBytes = errors.New("cannot scan into *pgtype.DriverBytes from QueryRow")

func (r row) Scan(dest ...any) error {
	defer r.rows.Close()
	for _, d := range dest {
		if _, borrows := d.(*pgtype.DriverBytes); borrows {
			return errDriverBytes
		}
	}
	found := r.rows.Next()
	if found {
		_ = r.rows.Scan(dest...) // it becomes the error of the rows
		r.rows.Close()
	}
	if err := r.rows.Err(); err != nil || found {
		return err
	}
	return pgx.ErrNoRows
}

// batchResults end their call when they are closed, or on a failure.
type batchResults struct {
	s      *session
	raw    pgx.BatchResults
	tx     *tx // begun by the batch, or nil
	closed bool
	err    error
}

func (b *batchResults) Exec() (pgconn.CommandTag, error) {
	tag, err := b.raw.Exec()
	return tag, b.finish(err)
}

func (b *batchResults) Query() (pgx.Rows, error) {
	raw, err := b.raw.Query()
	if err != nil {
		err = b.finish(err)
		return failedRows(err), err
	}
	return &rows{Rows: raw, owner: b}, nil
}

func (b *batchResults) QueryRow() pgx.Row {
	r, _ := b.Query() // the rows carry the error
	return row{r}
}

// finish returns the error for the reader of one result. No result can follow
// an error, so the batch ends with it.
func (b *batchResults) finish(err error) error {
	if err == nil {
		return nil
	}
	if closeErr := b.Close(); closeErr != nil {
		return closeErr
	}
	return err
}

func (b *batchResults) Close() (err error) {
	if b.closed {
		return b.err
	}
	b.closed = true
	defer func() { // a callback may panic
		if b.tx != nil && !b.tx.nested && b.s.conn.PgConn().TxStatus() == txIdle {
			b.s.pinned = false // the transaction did not begin
		}
		b.err = b.s.finish(err)
		err = b.err
	}()
	return b.raw.Close()
}

func (b *batchResults) discard() { _ = b.Close() }

func (b *batchResults) Tx() pgx.Tx {
	if b.tx == nil {
		return nil
	}
	return b.tx
}
