package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/curfew-go/curfew/idempotency"
)

var errNoOrder = errors.New("no such order")

// pendingBatch is the most orders that pendingSince returns.
const pendingBatch = 100

type orderStore interface {
	get(ctx context.Context, id string) (order, error)

	// add stores o, unless its ID is taken. It returns the order with that ID.
	add(ctx context.Context, o order) (order, error)

	// resolve records o.Payment, and reports true, if the order was pending.
	resolve(ctx context.Context, o order) (bool, error)

	pendingSince(ctx context.Context, t time.Time) ([]order, error)
}

// A counter knows how many of each item were sold.
type counter interface {
	count(ctx context.Context, item string) (int64, error)
	increment(ctx context.Context, item string) error
}

// A ledger holds the charges of the payments service, and their keys.
type ledger interface {
	keys() idempotency.Store
	book(ctx context.Context, orderID string, cents int64) error
}

type storage struct {
	orders orderStore
	sales  counter
	ledger ledger
}

// openStorage uses memory for each server that c does not name.
func openStorage(ctx context.Context, c config, atExit func(func())) (storage, error) {
	m := newMemory()
	s := storage{orders: m, sales: m, ledger: m}
	if c.postgres != "" {
		p, err := openPostgres(ctx, c.postgres)
		if err != nil {
			return s, fmt.Errorf("-postgres: %w", err)
		}
		atExit(p.close)
		s.orders, s.ledger = p, p
	}
	if c.redis != "" {
		r, err := openRedis(c.redis)
		if err != nil {
			return s, fmt.Errorf("-redis: %w", err)
		}
		atExit(func() { _ = r.Close() })
		s.sales = r
	}
	return s, nil
}
