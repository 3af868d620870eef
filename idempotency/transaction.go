package idempotency

import (
	"context"
	"errors"
	"time"
)

// A Transaction holds all the effects of keyed work, in the database that also
// holds its record. The guard commits the two together, or rolls back and frees
// the key if the work fails. Programs get one through package pgstore.
type Transaction interface {
	// Complete is [Store].Complete inside the transaction.
	Complete(ctx context.Context, id string, claim, result []byte, retention time.Duration) (bool, error)

	// Commit is called at most once.
	Commit(ctx context.Context) error

	// Rollback is also called after a Commit that failed.
	Rollback(ctx context.Context) error
}

// ErrTransactionEnded is the error for work that has ended its [Transaction]
// itself. It may have committed, so its key is not freed.
var ErrTransactionEnded = errors.New("idempotency: the work ended its transaction itself, and may have run; leave Commit and Rollback to the store")

var (
	errOtherStore        = errors.New("idempotency: the transaction is not one of the store that the guard was made with")
	errSecondTransaction = errors.New("idempotency: keyed work can commit only one transaction with its record")
	errWorkEnded         = errors.New("idempotency: the keyed work has already returned")
)

// Enlist serves a store that offers transactions. It calls prepare, which begins
// one and makes the changes in it, or else rolls back and returns an error. In
// keyed work, the transaction is left open for the guard to end when the work
// returns. Elsewhere it is committed at once.
func Enlist(ctx context.Context, store Store, prepare func() (Transaction, error)) error {
	r := runOf(ctx)
	if r == nil {
		tx, err := prepare()
		if err != nil {
			return err
		}
		return tx.Commit(ctx)
	}
	if store != r.g.store {
		return errOtherStore
	}
	// From here on, a failure leaves nothing behind, even one to begin.
	if err := r.enlist(nil); err != nil {
		return err
	}
	tx, err := prepare()
	if errors.Is(err, ErrTransactionEnded) {
		r.mu.Lock()
		r.effect.escaped = true
		r.mu.Unlock()
	}
	if err != nil {
		return err
	}
	if err = r.enlist(tx); err != nil {
		_ = tx.Rollback(ctx) // it cannot commit either way
	}
	return err
}

func (r *run) enlist(tx Transaction) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.closed:
		return errWorkEnded
	case r.effect.tx != nil, r.effect.escaped:
		return errSecondTransaction
	}
	r.effect.transactional, r.effect.tx = true, tx
	return nil
}

// awaitsCommit reports whether the work's answer could still turn out untrue.
func (r *run) awaitsCommit() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.effect.tx != nil
}
