package main

import (
	"cmp"
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewpgx"
	"github.com/curfew-go/curfew/idempotency"
	"github.com/curfew-go/curfew/idempotency/pgstore"
)

const schema = `
CREATE TABLE IF NOT EXISTS shop_orders (
	id      text PRIMARY KEY,
	item    text NOT NULL,
	cents   bigint NOT NULL,
	payment text NOT NULL,
	placed  timestamptz NOT NULL
);
CREATE INDEX IF NOT EXISTS shop_orders_pending ON shop_orders (placed) WHERE payment = 'pending';
CREATE TABLE IF NOT EXISTS shop_charges (order_id text NOT NULL, cents bigint NOT NULL);`

// postgres holds the shop's orders, and the ledger of the payments service.
type postgres struct {
	pool    *curfewpgx.Pool
	records *pgstore.Store
}

func openPostgres(ctx context.Context, url string) (_ *postgres, err error) {
	p := new(postgres)
	if p.pool, err = curfewpgx.New(ctx, url, curfew.Policy{}); err != nil {
		return nil, err
	}
	if _, err = p.pool.Exec(ctx, schema); err == nil {
		p.records, err = pgstore.Open(ctx, url, pgstore.Options{Table: "shop_payment_keys"})
	}
	if err != nil {
		p.pool.Close()
		return nil, err
	}
	return p, nil
}

func (p *postgres) close() {
	_ = p.records.Close()
	p.pool.Close()
}

// query runs a statement that is safe to repeat, and returns its orders.
func (p *postgres) query(ctx context.Context, sql string, args ...any) ([]order, error) {
	rows, err := p.pool.Query(curfewpgx.Idempotent(ctx), sql, args...)
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, pgx.RowToStructByName[order])
}

func one(orders []order, err error) (order, error) {
	if len(orders) == 0 {
		return order{}, cmp.Or(err, errNoOrder)
	}
	return orders[0], nil
}

func (p *postgres) get(ctx context.Context, id string) (order, error) {
	return one(p.query(ctx, `SELECT * FROM shop_orders WHERE id = $1`, id))
}

func (p *postgres) add(ctx context.Context, o order) (order, error) {
	// The update changes nothing, but returns the row that was there.
	return one(p.query(ctx, `INSERT INTO shop_orders VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (id) DO UPDATE SET id = excluded.id RETURNING *`, o.ID, o.Item, o.Cents, o.Payment, o.Placed))
}

func (p *postgres) resolve(ctx context.Context, o order) (bool, error) {
	changed, err := p.query(ctx, `UPDATE shop_orders SET payment = $2 WHERE id = $1 AND payment = 'pending' RETURNING *`, o.ID, o.Payment)
	return len(changed) > 0, err
}

func (p *postgres) pendingSince(ctx context.Context, t time.Time) ([]order, error) {
	return p.query(ctx, `SELECT * FROM shop_orders WHERE payment = 'pending' AND placed > $1 ORDER BY placed LIMIT $2`, t, pendingBatch)
}

func (p *postgres) keys() idempotency.Store { return p.records }

// book commits the charge together with its key, so that not even a crash can
// double it.
func (p *postgres) book(ctx context.Context, orderID string, cents int64) error {
	return p.records.Transact(ctx, pgx.TxOptions{}, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `INSERT INTO shop_charges VALUES ($1, $2)`, orderID, cents)
		return err
	})
}
