// Package lru provides a map of bounded weight that drops what was used least
// recently.
package lru

// A Cache is not safe for concurrent use; the caller locks.
type Cache[K comparable, V any] struct {
	limit, weight int
	nodes         map[K]*node[K, V]
	ring          node[K, V] // next is the newest, prev the oldest
	dropped       func(K, V)
}

type node[K comparable, V any] struct {
	prev, next *node[K, V]
	key        K
	value      V
	weight     int
}

// New returns a Cache whose weights add up to at most limit. If dropped is not
// nil, it is told of each key that is evicted or removed.
func New[K comparable, V any](limit int, dropped func(K, V)) *Cache[K, V] {
	c := &Cache[K, V]{limit: limit, nodes: make(map[K]*node[K, V]), dropped: dropped}
	c.ring.prev, c.ring.next = &c.ring, &c.ring
	return c
}

// Len returns the number of keys.
func (c *Cache[K, V]) Len() int { return len(c.nodes) }

// Weight returns the sum of their weights.
func (c *Cache[K, V]) Weight() int { return c.weight }

// Get returns the value of key, and counts that as a use.
func (c *Cache[K, V]) Get(key K) (value V, ok bool) {
	n, ok := c.nodes[key]
	if !ok {
		return value, false
	}
	n.unlink()
	c.pushFront(n)
	return n.value, true
}

// Put sets the value of key, and evicts until the limit holds. A value that
// could never fit is dropped at once, and spares the others.
func (c *Cache[K, V]) Put(key K, value V, weight int) {
	n, ok := c.nodes[key]
	if ok {
		n.unlink()
	} else {
		n = &node[K, V]{key: key}
		c.nodes[key] = n
	}
	c.weight += weight - n.weight
	n.value, n.weight = value, weight
	c.pushFront(n)
	if weight > c.limit {
		c.drop(n)
	}
	for c.weight > c.limit {
		c.drop(c.ring.prev)
	}
}

// Remove drops key, if it is there.
func (c *Cache[K, V]) Remove(key K) {
	if n, ok := c.nodes[key]; ok {
		c.drop(n)
	}
}

func (c *Cache[K, V]) drop(n *node[K, V]) {
	n.unlink()
	delete(c.nodes, n.key)
	c.weight -= n.weight
	if c.dropped != nil {
		c.dropped(n.key, n.value)
	}
}

func (c *Cache[K, V]) pushFront(n *node[K, V]) {
	n.prev, n.next = &c.ring, c.ring.next
	n.prev.next, n.next.prev = n, n
}

func (n *node[K, V]) unlink() { n.prev.next, n.next.prev = n.next, n.prev }
