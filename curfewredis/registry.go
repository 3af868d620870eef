package curfewredis

import (
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// sweepAfter is the longest that a call runs unwatched, and so the most by
	// which a limit or a cancellation can be late.
	sweepAfter = 2 * time.Millisecond

	// serialBits is how many low bits of a deadline tell calls apart. They move
	// it by about a millisecond.
	serialBits = 20
)

// A registry holds the running calls of a client, which its bulkhead bounds.
//
// go-redis shows a socket nothing of a context but its deadline. So each call
// has a deadline like no other's, by which the socket finds it here.
type registry struct {
	mu      sync.Mutex
	serial  int64
	fresh   map[int64]*call // by deadline
	watched map[int64]*call
	sweeper *time.Timer
	due     bool // sweeper is set
}

func newRegistry() *registry {
	return &registry{fresh: map[int64]*call{}, watched: map[int64]*call{}}
}

// add gives c a deadline just after the one given, and enters it.
func (r *registry) add(c *call, deadline time.Time) {
	const span = 1 << serialBits
	at := deadline.UnixNano()
	key := at&^(span-1) + span

	r.mu.Lock()
	defer r.mu.Unlock()
	r.serial++
	for key += r.serial % span; r.get(key) != nil; {
		key += span
	}
	c.deadline = deadline.Add(time.Duration(key - at))
	c.ahead = len(r.fresh) + len(r.watched)
	r.fresh[key] = c

	switch {
	case r.sweeper == nil:
		r.sweeper = time.AfterFunc(sweepAfter, r.sweep)
	case !r.due:
		r.sweeper.Reset(sweepAfter)
	}
	r.due = true
}

func (r *registry) get(key int64) *call {
	if c := r.fresh[key]; c != nil {
		return c
	}
	return r.watched[key]
}

// find returns the call with this deadline, or nil.
func (r *registry) find(deadline time.Time) *call {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.get(deadline.UnixNano())
}

func (r *registry) remove(c *call) {
	key := c.deadline.UnixNano()
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.fresh, key)
	delete(r.watched, key)
}

func (r *registry) sweep() {
	r.mu.Lock()
	running := slices.Collect(maps.Values(r.fresh))
	maps.Copy(r.watched, r.fresh)
	clear(r.fresh)
	r.due = false
	r.mu.Unlock()
	for _, c := range running {
		c.watch()
	}
}
