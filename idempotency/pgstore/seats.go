package pgstore

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

// seats keeps transactions from taking a pool's last connection. Each lasts as
// long as its work, and would otherwise shut out the renewal of its own lease.
// Nil means no limit.
type seats chan struct{}

func seatsFor(db DB) seats {
	pool, _ := db.(*pgxpool.Pool)
	if wrapper, ok := db.(interface{ Unwrap() *pgxpool.Pool }); ok {
		pool = wrapper.Unwrap()
	}
	if pool == nil {
		return nil
	}
	return make(seats, max(pool.Stat().MaxConns()-1, 1))
}

// maxSeatWait limits the wait of a caller who has no deadline.
const maxSeatWait = 15 * time.Second

// take waits for a seat. leave may be called more than once.
func (s seats) take(ctx context.Context) (leave func(), err error) {
	if s == nil {
		return func() {}, nil
	}
	if _, limited := ctx.Deadline(); !limited {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, maxSeatWait)
		defer cancel()
	}
	select {
	case s <- struct{}{}:
		return sync.OnceFunc(func() { <-s }), nil
	case <-ctx.Done():
		return nil, fmt.Errorf("pgstore: the transaction did not run, since %d others fill the pool: %w", cap(s), ctx.Err())
	}
}
