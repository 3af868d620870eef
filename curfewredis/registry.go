package curfewredis

import (
	"sync"
	"time"
)

// span is the range of the low bits of a deadline, which name its call's slot.
// They put the deadline off by two milliseconds at most.
const span = 1 << 20

// A registry holds the running calls of a client, which its bulkhead bounds.
//
// go-redis shows a socket nothing of a context but its deadline. So each call
// has a deadline like no other's, by which the socket finds it here.
type registry struct {
	mu    sync.Mutex
	slots []*call
	free  []int
}

// add gives c a slot, and a deadline just after the one given.
func (r *registry) add(c *call, deadline time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c.ahead = len(r.slots) - len(r.free)
	if last := len(r.free) - 1; last >= 0 {
		c.slot, r.free = r.free[last], r.free[:last]
	} else {
		c.slot, r.slots = len(r.slots), append(r.slots, nil)
	}
	r.slots[c.slot] = c
	c.deadline = deadline.Add(time.Duration(span - slotOf(deadline) + c.slot))
}

func slotOf(deadline time.Time) int { return int(deadline.UnixNano() & (span - 1)) }

// find returns the call with this deadline, or nil.
func (r *registry) find(deadline time.Time) *call {
	r.mu.Lock()
	defer r.mu.Unlock()
	for slot := slotOf(deadline); slot < len(r.slots); slot += span {
		if c := r.slots[slot]; c != nil && c.deadline.Equal(deadline) {
			return c
		}
	}
	return nil
}

func (r *registry) remove(c *call) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.slots[c.slot], r.free = nil, append(r.free, c.slot)
}
