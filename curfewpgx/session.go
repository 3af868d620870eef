package curfewpgx

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/internal/clock"
)

// A session makes calls on a connection, which it takes from the pool inside
// the first attempt. Until it is pinned, each attempt takes its own. It is not
// safe for concurrent use.
type session struct {
	pool   *Pool
	forSQL bool

	conn   *pgx.Conn // nil between connections
	link   *link
	pooled *pgxpool.Conn // nil if link.std holds the connection

	pinned bool // the connection has state, so no other will do

	open    *exchange // whose results are still to be read
	results results   // those results
}

// results are rows or the results of a batch.
type results interface {
	// discard closes them, which calls [session.finish].
	discard()
}

var errBusy = errors.New("curfewpgx: the connection is busy; close the rows or the batch of the previous statement first")

// A step describes what a call does on the connection.
type step struct {
	harmless bool // it changes nothing that outlasts the connection
	once     bool // it uses up its input, and may send it in parts
	opens    bool // its results are read later, until session.finish
	uploads  bool // its writes are the progress of a transfer
	pins     bool // once it is answered, the session keeps the connection
}

// do makes one call, whose attempts run f.
func (s *session) do(ctx context.Context, step step, f func(context.Context) error) error {
	if s.open != nil {
		if s.conn.PgConn().IsBusy() {
			return errBusy
		}
		s.results.discard() // like pgx, forgive unclosed results that were empty
	}
	// With no Discard it is never hedged: a session has one connection.
	_, _, err := curfew.Begin(ctx, s.pool.dependency, curfew.Operation[struct{}]{
		Idempotent: isIdempotent(ctx) || step.harmless, Transfer: true,
		Try: func(a *curfew.Attempt) (struct{}, curfew.Verdict) { return struct{}{}, s.try(a, step, f) },
	})
	return err
}

func (s *session) try(a *curfew.Attempt, step step, f func(context.Context) error) (v curfew.Verdict) {
	e := s.pool.exchange(a)
	defer func() {
		if !v.Open {
			s.end(e)
		}
	}()
	if !s.pinned {
		if err := s.acquire(e); err != nil {
			return acquireVerdict(err)
		}
	}
	if err := e.on(s.link); err != nil {
		return curfew.Verdict{Err: err, Outcome: curfew.OutcomeAbandoned, Unsent: true}
	}
	if step.uploads {
		s.link.writer.Store(a)
		defer s.link.writer.Store(nil)
	}

	err := f((*detached)(e))
	if err == nil {
		if s.pinned = s.pinned || step.pins; step.opens {
			s.open = e
			s.link.reader.Store(a)
		}
		return curfew.Verdict{Open: step.opens}
	}
	v = s.verdict(a, err)
	v.Final = v.Final || s.pinned || step.once
	v.Unsent = step.harmless || !step.once && unsent(err)
	if isConflict(err) && a.Idempotent() && !v.Final {
		v.Outcome = curfew.OutcomeRefused
	}
	return v
}

// finish ends the open call, whose results have been closed with err, and
// returns the error for their reader.
func (s *session) finish(err error) error {
	e := s.open
	s.open, s.results = nil, nil
	var v curfew.Verdict
	if err != nil {
		v = s.verdict(e.attempt, err)
	}
	s.link.reader.Store(nil)
	s.end(e)
	return e.attempt.End(v)
}

// end ends e, and gives the connection back unless it is pinned.
func (s *session) end(e *exchange) {
	if e.end(); !s.pinned {
		s.release()
	}
}

func (s *session) acquire(e *exchange) error {
	e.attempt.Enter(curfew.PhasePool)
	pooled, err := s.pool.pool.Acquire(e)
	if err != nil {
		return err
	}
	conn := pooled.Conn()
	if s.forSQL && linkOf(conn).std == nil {
		// pgx wraps only a connection that it takes from the pool itself. That
		// is too dear for each call, so the wrapper stays with the connection.
		pooled.Release()
		wrapper, err := s.pool.connector.Connect(e)
		if err != nil {
			return err
		}
		std := wrapper.(*stdlib.Conn)
		pooled, conn = nil, std.Conn()
		linkOf(conn).std = std
	}
	s.pooled, s.conn, s.link = pooled, conn, linkOf(conn)
	s.link.calling.Store(true)
	return nil
}

// release gives the connection back, if there is one.
func (s *session) release() {
	if s.conn == nil {
		return
	}
	if s.conn.IsClosed() {
		s.pool.lastLoss.Store(int64(clock.Now()))
	}
	s.link.calling.Store(false)
	if s.pooled != nil {
		s.pooled.Release()
	} else {
		_ = s.link.std.Close()
	}
	s.conn, s.link, s.pooled, s.pinned = nil, nil, nil, false
}

func (s *session) ping(ctx context.Context) error {
	return s.do(ctx, step{harmless: true}, func(ctx context.Context) error { return s.conn.Ping(ctx) })
}

// maxRollback limits a rollback. Closing the connection rolls back as well.
const maxRollback = time.Second

// rollback runs f, which rolls back without watching a context. It is not a
// call, since neither a breaker nor a deadline is a reason to keep locks.
func (s *session) rollback(ctx context.Context, f func(context.Context) error) error {
	limit := maxRollback
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, max(time.Until(deadline), minGrace))
	}
	endless := context.WithoutCancel(ctx)
	ctx, cancel := context.WithTimeout(endless, limit)
	defer cancel()
	watcher := ctxwatch.NewContextWatcher(s.link)
	watcher.Watch(ctx)
	defer watcher.Unwatch()
	return f(endless)
}
