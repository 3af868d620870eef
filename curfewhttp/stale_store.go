package curfewhttp

import (
	"sync"
	"sync/atomic"

	"github.com/curfew-go/curfew/internal/lru"
)

// A staleStore holds the copies, one for each caller of each resource.
type staleStore struct {
	maxBytes  int
	recording atomic.Int64 // bytes held for bodies that are still being read

	mu     sync.Mutex
	slots  map[digest]map[digest]*staleSlot // by resource, then by caller
	copies *lru.Cache[*staleSlot, *staleCopy]
	serial uint64 // orders requests and writes
}

// A staleSlot lasts for as long as it has a copy or a claim.
type staleSlot struct {
	resource, caller digest
	claims           int
	filled           bool
	settled          uint64 // the serial of the latest news
}

func newStaleStore(maxBytes int) *staleStore {
	s := &staleStore{maxBytes: maxBytes, slots: make(map[digest]map[digest]*staleSlot)}
	s.copies = lru.New(maxBytes, func(slot *staleSlot, _ *staleCopy) {
		slot.filled = false
		s.dropIfUnused(slot)
	})
	return s
}

func (s *staleStore) dropIfUnused(slot *staleSlot) {
	if slot.filled || slot.claims > 0 {
		return
	}
	callers := s.slots[slot.resource]
	if delete(callers, slot.caller); len(callers) == 0 {
		delete(s.slots, slot.resource)
	}
}

func (s *staleStore) size() (entries, bytes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.copies.Len(), s.copies.Weight()
}

// invalidate drops every caller's copy of a resource that has been changed, and
// the responses that are on their way.
func (s *staleStore) invalidate(resource digest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.serial++
	for _, slot := range s.slots[resource] {
		slot.settled = s.serial
		s.copies.Remove(slot)
	}
}

// reserve accounts for n more bytes of a body being read, if there is room.
func (s *staleStore) reserve(n int) bool {
	if s.recording.Add(int64(n)) > int64(s.maxBytes) {
		s.unreserve(n)
		return false
	}
	return true
}

func (s *staleStore) unreserve(n int) { s.recording.Add(-int64(n)) }

// A staleClaim is a request's hold on its slot.
type staleClaim struct {
	store  *staleStore
	slot   *staleSlot
	serial uint64
}

func (s *staleStore) claim(resource, caller digest) *staleClaim {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.slots[resource] == nil {
		s.slots[resource] = make(map[digest]*staleSlot)
	}
	slot := s.slots[resource][caller]
	if slot == nil {
		slot = &staleSlot{resource: resource, caller: caller}
		s.slots[resource][caller] = slot
	}
	slot.claims++
	s.serial++
	return &staleClaim{store: s, slot: slot, serial: s.serial}
}

// current returns the slot's copy, or nil.
func (c *staleClaim) current() *staleCopy {
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	kept, _ := c.store.copies.Get(c.slot)
	return kept
}

// settle replaces the slot's copy, or removes it for nil, unless there has been
// later news since the request began.
func (c *staleClaim) settle(kept *staleCopy) {
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	if c.slot.settled > c.serial {
		return
	}
	c.slot.settled = c.serial
	if kept == nil {
		c.store.copies.Remove(c.slot)
		return
	}
	c.slot.filled = true
	c.store.copies.Put(c.slot, kept, kept.weight())
}

func (c *staleClaim) release() {
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	c.slot.claims--
	c.store.dropIfUnused(c.slot)
}
