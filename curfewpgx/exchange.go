package curfewpgx

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/internal/lookout"
)

// An exchange is one attempt's use of a connection. As a context it ends the
// wait for that connection, and lets the pool's hooks find the attempt.
type exchange struct {
	lookout.Context
	attempt *curfew.Attempt

	link     atomic.Pointer[link] // nil until there is a connection
	stopping *link                // the same, if the attempt has ended on it
}

func (p *Pool) exchange(a *curfew.Attempt) *exchange {
	e := &exchange{attempt: a}
	e.Start(a.Context(), &p.lookout, a.Timeout(), e)
	return e
}

// on makes the end of the attempt stop what runs on l. It returns an error if
// the attempt has ended already.
func (e *exchange) on(l *link) error {
	e.attempt.Enter(curfew.PhaseFirstByte)
	e.link.Store(l)
	return e.attempt.Context().Err()
}

// Watching implements [lookout.Owner].
func (e *exchange) Watching() {}

// Interrupted implements [lookout.Owner].
func (e *exchange) Interrupted() {
	l := e.link.Load()
	if l == nil {
		return
	}
	e.stopping = l
	unread := l.reader.Load() == e.attempt && !l.reading.Load()
	l.HandleCancel(e)
	// The engine frees unread results itself only if e was watched before it ended.
	if unread {
		_ = e.attempt.End(curfew.Verdict{})
	}
}

// end returns once nothing of e can disturb the connection. It may be repeated.
func (e *exchange) end() {
	if e.Stop(); e.stopping != nil {
		e.stopping.HandleUnwatchAfterCancel()
		e.stopping = nil
	}
}

type attemptKey struct{}

func (e *exchange) Value(key any) any {
	if key == (attemptKey{}) {
		return e.attempt
	}
	return e.Context.Value(key)
}

// connecting tells the attempt behind ctx that it no longer waits for the pool.
func connecting(ctx context.Context) {
	if a, ok := ctx.Value(attemptKey{}).(*curfew.Attempt); ok {
		a.Enter(curfew.PhaseConnect)
	}
}

// detached is an exchange as the context of a statement. It never ends, so
// that pgx does not watch what the exchange watches for less.
type detached exchange

func (*detached) Deadline() (time.Time, bool) { return time.Time{}, false }
func (*detached) Done() <-chan struct{}       { return nil }
func (*detached) Err() error                  { return nil }
func (d *detached) Value(key any) any         { return d.Context.Value(key) }
