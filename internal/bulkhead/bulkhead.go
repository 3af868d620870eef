// Package bulkhead provides a semaphore whose size can change while it is in
// use, and whose waiters are served in order.
package bulkhead

import (
	"container/list"
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// MaxWaiters bounds the queue of a Bulkhead.
const MaxWaiters = 10_000

// A Bulkhead is safe for concurrent use. It has no slots until Resize is called.
type Bulkhead struct {
	mu      sync.Mutex
	queue   list.List // of chan struct{}, closed to hand over a slot
	size    atomic.Int64
	waiting atomic.Int64
	taken   atomic.Int64
}

// Resize sets the number of slots. Those already taken stay taken.
func (b *Bulkhead) Resize(size int) {
	b.size.Store(int64(size))
	b.handOver()
}

// TryAcquire takes a slot if one is free and nobody is waiting for it.
func (b *Bulkhead) TryAcquire() bool { return b.waiting.Load() == 0 && b.take() }

// Force takes a slot whether or not one is free.
func (b *Bulkhead) Force() { b.taken.Add(1) }

func (b *Bulkhead) take() bool {
	for {
		taken := b.taken.Load()
		if taken >= b.size.Load() {
			return false
		}
		if b.taken.CompareAndSwap(taken, taken+1) {
			return true
		}
	}
}

// Acquire waits for a slot, for at most maxWait and while ctx lasts.
func (b *Bulkhead) Acquire(ctx context.Context, maxWait time.Duration) bool {
	b.mu.Lock()
	if b.queue.Len() >= MaxWaiters {
		b.mu.Unlock()
		return false
	}
	granted := make(chan struct{})
	place := b.queue.PushBack(granted)
	b.waiting.Add(1)
	b.mu.Unlock()
	b.handOver() // a slot may have been freed before we counted as waiting

	timer := time.NewTimer(maxWait)
	defer timer.Stop()
	select {
	case <-granted:
	case <-timer.C:
	case <-ctx.Done():
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	select {
	case <-granted:
		return true
	default:
		b.queue.Remove(place)
		b.waiting.Add(-1)
		return false
	}
}

// Release frees a slot.
func (b *Bulkhead) Release() {
	b.taken.Add(-1)
	if b.waiting.Load() > 0 {
		b.handOver()
	}
}

func (b *Bulkhead) handOver() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.queue.Len() > 0 && b.take() {
		close(b.queue.Remove(b.queue.Front()).(chan struct{}))
		b.waiting.Add(-1)
	}
}

// Taken returns the number of slots in use.
func (b *Bulkhead) Taken() int { return int(b.taken.Load()) }

// Waiting returns the length of the queue.
func (b *Bulkhead) Waiting() int { return int(b.waiting.Load()) }
