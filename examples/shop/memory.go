package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/curfew-go/curfew/idempotency"
)

const maxMemoryOrders = 100_000

// memory stands in for PostgreSQL and Redis, and forgets everything at exit.
type memory struct {
	records idempotency.MemoryStore

	mu      sync.Mutex
	orders  map[string]order
	sold    map[string]int64
	charged map[string]int64 // cents, by order
}

func newMemory() *memory {
	return &memory{orders: map[string]order{}, sold: map[string]int64{}, charged: map[string]int64{}}
}

func (m *memory) get(_ context.Context, id string) (order, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if o, ok := m.orders[id]; ok {
		return o, nil
	}
	return order{}, errNoOrder
}

func (m *memory) add(_ context.Context, o order) (order, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if first, ok := m.orders[o.ID]; ok {
		return first, nil
	}
	if len(m.orders) >= maxMemoryOrders {
		return order{}, errors.New("memory is full of orders")
	}
	m.orders[o.ID] = o
	return o, nil
}

func (m *memory) resolve(_ context.Context, o order) (bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.orders[o.ID].Payment != pending {
		return false, nil
	}
	m.orders[o.ID] = o
	return true, nil
}

func (m *memory) pendingSince(_ context.Context, t time.Time) (orders []order, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, o := range m.orders {
		if o.Payment == pending && o.Placed.After(t) && len(orders) < pendingBatch {
			orders = append(orders, o)
		}
	}
	return orders, nil
}

func (m *memory) count(_ context.Context, item string) (int64, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.sold[item], nil
}

func (m *memory) increment(_ context.Context, item string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sold[item]++
	return nil
}

func (m *memory) keys() idempotency.Store { return &m.records }

func (m *memory) book(_ context.Context, orderID string, cents int64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.charged[orderID] += cents
	return nil
}
