package curfewpgx

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"

	"github.com/jackc/pgx/v5/stdlib"
)

// idleHandles is how many [sqlConn] values a database keeps. They hold nothing,
// but a new one must prepare each [sql.Stmt] again.
const idleHandles = 256

// OpenDB returns a database that shares the connections and the policy of p.
// Each statement is one call, as with p itself. Closing it does not close p.
//
// Size p, not the database: a wait caused by [sql.DB.SetMaxOpenConns] comes
// before the call, where the policy does not limit it.
func OpenDB(p *Pool) *sql.DB {
	db := sql.OpenDB(sqlDriver{p})
	db.SetMaxIdleConns(idleHandles)
	return db
}

type sqlDriver struct{ pool *Pool }

func (d sqlDriver) Driver() driver.Driver { return d }

func (d sqlDriver) Connect(context.Context) (driver.Conn, error) { return d.Open("") }

func (d sqlDriver) Open(string) (driver.Conn, error) {
	return &sqlConn{pool: d.pool, forSQL: true}, nil
}

// A sqlConn is what database/sql takes for a connection. It gets a real one
// inside its first call, so that waiting, connecting and retries are part of
// that call, and keeps it until database/sql is done with the sqlConn.
type sqlConn struct {
	session
	borrowed *stdlib.Conn // from TransactSQL, whose call covers every statement
}

var (
	_ driver.ExecerContext      = (*sqlConn)(nil)
	_ driver.QueryerContext     = (*sqlConn)(nil)
	_ driver.ConnPrepareContext = (*sqlConn)(nil)
	_ driver.ConnBeginTx        = (*sqlConn)(nil)
	_ driver.Pinger             = (*sqlConn)(nil)
	_ driver.NamedValueChecker  = (*sqlConn)(nil)
	_ driver.SessionResetter    = (*sqlConn)(nil)
	_ driver.Validator          = (*sqlConn)(nil)
)

// IsValid is called when database/sql takes c back.
func (c *sqlConn) IsValid() bool {
	c.borrowed = nil
	c.release()
	return true
}

// ResetSession only tells database/sql that c survives a cancelled transaction.
func (c *sqlConn) ResetSession(context.Context) error { return nil }

func (c *sqlConn) Close() error {
	c.release()
	return nil
}

// CheckNamedValue leaves every argument to pgx.
func (c *sqlConn) CheckNamedValue(*driver.NamedValue) error { return nil }

// std returns pgx's own driver, during a call.
func (c *sqlConn) std() *stdlib.Conn {
	if c.borrowed != nil {
		return c.borrowed
	}
	return c.link.std
}

// call runs f as a call, unless it is part of one.
func (c *sqlConn) call(ctx context.Context, step step, f func(context.Context) error) error {
	if c.borrowed != nil {
		return f(ctx)
	}
	return c.do(ctx, step, f)
}

func hideBadConn(err error) error {
	if err == driver.ErrBadConn { //nolint:errorlint // A wrapped one would not be pgx's.
		return errUnsent
	}
	return err
}

func (c *sqlConn) Ping(ctx context.Context) error { return c.ping(ctx) }

func (c *sqlConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (result driver.Result, err error) {
	err = c.call(ctx, step{pins: true}, func(ctx context.Context) (err error) {
		result, err = c.std().ExecContext(ctx, query, args)
		return hideBadConn(err)
	})
	return result, err
}

func (c *sqlConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	rows := &sqlRows{s: &c.session}
	err := c.call(ctx, step{pins: true, opens: true}, func(ctx context.Context) error {
		raw, err := c.std().QueryContext(ctx, query, args)
		rows.Rows, _ = raw.(*stdlib.Rows)
		return hideBadConn(err)
	})
	switch {
	case err != nil:
		return nil, err
	case c.borrowed != nil:
		return rows.Rows, nil
	}
	c.results = rows
	return rows, nil
}

type sqlRows struct {
	*stdlib.Rows
	s   *session // nil once closed
	err error
}

var _ driver.RowsColumnScanner = (*sqlRows)(nil)

func (r *sqlRows) NextRow() error                 { return r.closeOn(r.Rows.NextRow()) }
func (r *sqlRows) Next(dest []driver.Value) error { return r.closeOn(r.Rows.Next(dest)) }

// closeOn ends the call if err is a failure, and returns the error for the reader.
func (r *sqlRows) closeOn(err error) error {
	if err != nil && err != io.EOF && r.Close() != nil { //nolint:errorlint // Only the bare value is the end.
		return r.err
	}
	return err
}

func (r *sqlRows) Close() error {
	if s := r.s; s != nil {
		r.s, r.err = nil, s.finish(r.Rows.Close())
	}
	return r.err
}

func (r *sqlRows) discard() { _ = r.Close() }

// PrepareContext has the server check query. pgx prepares it on each connection
// that comes to run it.
func (c *sqlConn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	err := c.call(ctx, step{harmless: true}, func(ctx context.Context) error {
		_, err := c.std().Conn().Prepare(ctx, "", query)
		return err
	})
	if err != nil {
		return nil, err
	}
	return sqlStmt{c, query}, nil
}

type sqlStmt struct {
	conn  *sqlConn
	query string
}

func (s sqlStmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.conn.ExecContext(ctx, s.query, args)
}

func (s sqlStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.conn.QueryContext(ctx, s.query, args)
}

func (sqlStmt) NumInput() int { return -1 } // pgx counts them
func (sqlStmt) Close() error  { return nil }

// database/sql never calls these, since each has a form with a context.

func (*sqlConn) Prepare(string) (driver.Stmt, error)       { return nil, errors.ErrUnsupported }
func (*sqlConn) Begin() (driver.Tx, error)                 { return nil, errors.ErrUnsupported }
func (sqlStmt) Exec([]driver.Value) (driver.Result, error) { return nil, errors.ErrUnsupported }
func (sqlStmt) Query([]driver.Value) (driver.Rows, error)  { return nil, errors.ErrUnsupported }

// borrowKey is the context key by which TransactSQL lends its connection.
type borrowKey struct{}

func (c *sqlConn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	if c.borrowed, _ = ctx.Value(borrowKey{}).(*stdlib.Conn); c.borrowed != nil {
		t, err := c.borrowed.BeginTx(ctx, options)
		return t, hideBadConn(err)
	}
	t := &sqlTx{ctx: ctx, s: &c.session}
	err := c.call(ctx, step{harmless: true, pins: true}, func(ctx context.Context) (err error) {
		t.raw, err = c.std().BeginTx(ctx, options) // pgx keeps ctx for COMMIT, which is safe since it never ends
		return hideBadConn(err)
	})
	if err != nil {
		return nil, err
	}
	return t, nil
}

type sqlTx struct {
	ctx context.Context
	s   *session
	raw driver.Tx
}

func (t *sqlTx) Commit() error {
	err := t.s.do(t.ctx, step{}, func(context.Context) error { return t.raw.Commit() })
	if err != nil {
		_ = t.Rollback() // in case the call was refused
	}
	return err
}

func (t *sqlTx) Rollback() error {
	return t.s.rollback(t.ctx, func(context.Context) error { return t.raw.Rollback() })
}
