package curfewpgx

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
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
	pooled *pgxpool.Conn
	std    *stdlib.Conn // in place of pooled, if forSQL

	pinned bool // the connection has state, so no other will do

	open    *curfew.Attempt // whose results are still to be read
	results results         // those results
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
	_, open, err := curfew.Begin(ctx, s.pool.dependency, curfew.Operation[struct{}]{
		Traits: curfew.Traits{Idempotent: isIdempotent(ctx) || step.harmless, Transfer: true},
		Try:    func(a *curfew.Attempt) (struct{}, curfew.Verdict) { return struct{}{}, s.try(a, step, f) },
	})
	if open != nil {
		s.open = open
		linkOf(s.conn).reader.Store(open)
	}
	return err
}

func (s *session) try(a *curfew.Attempt, step step, f func(context.Context) error) (v curfew.Verdict) {
	if !s.pinned {
		if err := s.acquire(a); err != nil {
			return acquireVerdict(err)
		}
	}
	defer func() {
		if !s.pinned && !v.Open {
			s.release()
		}
	}()
	if step.uploads {
		l := linkOf(s.conn)
		l.writer.Store(a)
		defer l.writer.Store(nil)
	}

	a.Enter(curfew.PhaseFirstByte)
	err := f(a.Context())
	if err == nil {
		s.pinned = s.pinned || step.pins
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
	a := s.open
	s.open, s.results = nil, nil
	var v curfew.Verdict
	if err != nil {
		v = s.verdict(a, err)
	}
	linkOf(s.conn).reader.Store(nil)
	if !s.pinned {
		s.release()
	}
	return a.End(v)
}

// An acquisition is the context in which an attempt waits for a connection.
// Through it the pool's hooks tell the attempt what it is waiting for.
type acquisition struct {
	context.Context
	attempt *curfew.Attempt
}

type attemptKey struct{}

func (c *acquisition) Value(key any) any {
	if key == (attemptKey{}) {
		return c.attempt
	}
	return c.Context.Value(key)
}

func connecting(ctx context.Context) {
	if a, ok := ctx.Value(attemptKey{}).(*curfew.Attempt); ok {
		a.Enter(curfew.PhaseConnect)
	}
}

func (s *session) acquire(a *curfew.Attempt) error {
	a.Enter(curfew.PhasePool)
	ctx := &acquisition{a.Context(), a}
	if s.forSQL {
		conn, err := s.pool.connector.Connect(ctx)
		if err != nil {
			return err
		}
		s.std = conn.(*stdlib.Conn)
		s.conn = s.std.Conn()
	} else {
		pooled, err := s.pool.pool.Acquire(ctx)
		if err != nil {
			return err
		}
		s.pooled, s.conn = pooled, pooled.Conn()
	}
	linkOf(s.conn).calling.Store(true)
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
	linkOf(s.conn).calling.Store(false)
	if s.forSQL {
		_ = s.std.Close()
	} else {
		s.pooled.Release()
	}
	s.conn, s.pooled, s.std, s.pinned = nil, nil, nil, false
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
	detached := context.WithoutCancel(ctx)
	ctx, cancel := context.WithTimeout(detached, limit)
	defer cancel()
	return linkOf(s.conn).guard(ctx, func() error { return f(detached) })
}
