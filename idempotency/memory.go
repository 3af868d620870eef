package idempotency

import (
	"bytes"
	"cmp"
	"container/heap"
	"context"
	"fmt"
	"sync"
	"time"
)

// A MemoryStore is a [Store] for one process, which forgets all keys when that
// process ends. The zero value is ready to use.
type MemoryStore struct {
	// MaxBytes is the size at which new keys are refused until old ones expire.
	// Work that has begun is always recorded, so its results may add to that.
	// Zero means 256 MiB, about 500,000 small answers. Set it before first use.
	MaxBytes int

	mu       sync.Mutex
	byID     map[string]*entry
	byExpiry expiryHeap
	size     int
}

type entry struct {
	id      string
	record  []byte
	expires time.Time
	index   int // in byExpiry
}

func (e *entry) size() int {
	const overhead = 128 // the entry, and its places in the map and the heap
	return overhead + len(e.id) + cap(e.record)
}

// Claim implements [Store].
func (s *MemoryStore) Claim(_ context.Context, id string, claim []byte, lease time.Duration) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.find(id); e != nil {
		return e.record, nil
	}
	if limit := cmp.Or(s.MaxBytes, 256<<20); !s.makeRoom(limit) {
		return nil, fmt.Errorf("%w (MemoryStore.MaxBytes: %d)", ErrFull, limit)
	}
	s.add(id, claim, lease)
	return claim, nil
}

// Renew implements [Store].
func (s *MemoryStore) Renew(ctx context.Context, id string, claim []byte, lease time.Duration) (bool, error) {
	return s.Complete(ctx, id, claim, claim, lease)
}

// Complete implements [Store].
func (s *MemoryStore) Complete(_ context.Context, id string, claim, result []byte, retention time.Duration) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.find(id); e != nil {
		if !bytes.Equal(e.record, claim) && !bytes.Equal(e.record, result) {
			return false, nil
		}
		s.remove(e)
	}
	s.add(id, result, retention)
	return true, nil
}

// Release implements [Store].
func (s *MemoryStore) Release(_ context.Context, id string, claim []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.find(id); e != nil && bytes.Equal(e.record, claim) {
		s.remove(e)
	}
	return nil
}

// find returns the live entry for id, or nil.
func (s *MemoryStore) find(id string) *entry {
	e := s.byID[id]
	if e != nil && !time.Now().Before(e.expires) {
		s.remove(e)
		return nil
	}
	return e
}

// makeRoom drops expired entries, and reports whether the rest are below limit.
// It drops only a few more than it must, so that no request pays for a whole lull.
func (s *MemoryStore) makeRoom(limit int) bool {
	const few = 16
	now := time.Now()
	for n := 0; len(s.byExpiry) > 0 && !now.Before(s.byExpiry[0].expires) && (n < few || s.size >= limit); n++ {
		s.remove(s.byExpiry[0])
	}
	return s.size < limit
}

func (s *MemoryStore) add(id string, record []byte, lifetime time.Duration) {
	if s.byID == nil {
		s.byID = make(map[string]*entry)
	}
	e := &entry{id: id, record: record, expires: time.Now().Add(lifetime)}
	s.byID[id] = e
	s.size += e.size()
	heap.Push(&s.byExpiry, e)
}

func (s *MemoryStore) remove(e *entry) {
	delete(s.byID, e.id)
	s.size -= e.size()
	heap.Remove(&s.byExpiry, e.index)
}

// An expiryHeap is a [heap.Interface] with the entry that expires next on top.
type expiryHeap []*entry

func (h expiryHeap) Len() int           { return len(h) }
func (h expiryHeap) Less(i, j int) bool { return h[i].expires.Before(h[j].expires) }

func (h expiryHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *expiryHeap) Push(x any) {
	e := x.(*entry)
	e.index = len(*h)
	*h = append(*h, e)
}

func (h *expiryHeap) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return e
}
