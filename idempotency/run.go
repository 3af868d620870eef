package idempotency

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// A run is the work for one key, from its claim to its record.
type run struct {
	g     *Guard
	id    string
	claim record
	ended chan struct{}
	freed bool // it ended with no record, so that a retry runs again

	mu     sync.Mutex
	effect effect
	closed bool // the work has returned
}

// An effect is what the work has said about the changes that it makes.
type effect struct {
	none          bool
	transactional bool        // all of them are in transactions
	escaped       bool        // but one of those may have committed without the record
	tx            Transaction // the one that awaits its commit, or nil
}

type runKey struct{}

func runOf(ctx context.Context) *run {
	r, _ := ctx.Value(runKey{}).(*run)
	return r
}

// NotRun says that the keyed work of ctx has had no effect, as when it refuses
// a request or cannot reach its backend. Its answer is then not recorded, and
// the key is free for a retry. Outside keyed work, NotRun does nothing.
func NotRun(ctx context.Context) {
	if r := runOf(ctx); r != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.effect.none = true
	}
}

func (g *Guard) newRun(id string, claim record) *run {
	r := &run{g: g, id: id, claim: claim, ended: make(chan struct{})}
	g.running.Store(id, r)
	return r
}

// end lets duplicates ask the store.
func (r *run) end() {
	r.g.running.CompareAndDelete(r.id, r)
	close(r.ended)
}

// do runs work and settles its key, which was claimed no earlier than claimed.
func (r *run) do(caller context.Context, claimed time.Time, detach detacher, work func(context.Context) ([]byte, error)) (Result, error) {
	ctx, cancel := detach(caller)
	defer cancel()
	ctx, interrupt := context.WithCancelCause(context.WithValue(ctx, runKey{}, r))
	defer interrupt(nil)
	stopRenewing := r.keepLease(caller, claimed, interrupt)

	returned := false
	defer func() {
		if !returned {
			stopRenewing()
			_ = r.settle(caller, stateFailed, nil) // only a commit can fail
		}
	}()
	value, err := work(ctx)
	returned = true
	stopRenewing()

	s, kept := stateSucceeded, value
	if len(value) > r.g.options.MaxResultBytes {
		s, kept = stateNotKept, nil
	}
	if err != nil {
		s = stateFailed
	}
	if err := r.settle(caller, s, kept); err != nil {
		return Result{}, err
	}
	return Result{Value: value}, err
}

// settle records the end of the work, or frees the key if it left no trace.
func (r *run) settle(ctx context.Context, s state, value []byte) error {
	r.mu.Lock()
	e := r.effect
	r.closed = true
	r.mu.Unlock()

	switch {
	case e.none, e.transactional && !e.escaped && s == stateFailed:
		r.abandon(ctx, e.tx)
	case e.tx != nil:
		return r.commit(ctx, e.tx, r.claim.ended(s, value))
	default:
		r.complete(ctx, r.claim.ended(s, value))
	}
	return nil
}

// abandon rolls back tx, if there is one, and frees the key.
func (r *run) abandon(ctx context.Context, tx Transaction) {
	defer r.end()
	r.freed = true
	if tx != nil {
		ctx, cancel := r.g.storeContext(ctx)
		defer cancel()
		_ = tx.Rollback(ctx) // it cannot commit either way
	}
	r.g.release(ctx, r.id, r.claim)
}

func (r *run) commit(ctx context.Context, tx Transaction, result record) error {
	ctx, cancel := r.g.storeContext(ctx)
	defer cancel()
	owned, err := tx.Complete(ctx, r.id, r.claim, result, r.g.options.Retention)
	switch {
	case err != nil:
	case !owned:
		err = ErrLeaseLost
	default:
		err = tx.Commit(ctx)
	}
	if err != nil {
		r.abandon(ctx, tx) // if it did commit, the claim is gone and the result stays
		return fmt.Errorf("%w: %w", ErrUncommitted, err)
	}
	r.end()
	return nil
}

// The bounds on results that wait for the store to come back.
const (
	maxBacklog    = 1000
	maxBacklogAge = 5 * time.Minute
)

// complete records result. If the store fails, the caller still gets its answer,
// since that is what stops it from retrying, and recording goes on behind it.
func (r *run) complete(ctx context.Context, result record) {
	err := r.tryComplete(ctx, result)
	if err == nil {
		r.end()
		return
	}
	finish := func(err error) {
		if err != nil {
			r.g.logger().ErrorContext(ctx, "idempotency: a result was not recorded, so a retry would run its work again", "id", r.id, "error", err)
		}
		r.g.backlog.Add(-1)
		r.end()
	}
	if r.g.backlog.Add(1) > maxBacklog {
		finish(err)
		return
	}
	go func() {
		giveUp := time.Now().Add(maxBacklogAge)
		for pause := firstPoll; err != nil && time.Now().Before(giveUp); pause = min(2*pause, slowestPoll) {
			time.Sleep(pause)
			err = r.tryComplete(ctx, result)
		}
		finish(err)
	}()
}

func (r *run) tryComplete(ctx context.Context, result record) error {
	ctx, cancel := r.g.storeContext(ctx)
	defer cancel()
	owned, err := r.g.store.Complete(ctx, r.id, r.claim, result, r.g.options.Retention)
	if err == nil && !owned {
		r.g.logger().ErrorContext(ctx, "idempotency: a duplicate took over a lapsed lease, so its work may have run twice", "id", r.id)
	}
	return err
}
