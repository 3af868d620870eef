package curfew

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/curfew-go/curfew/internal/clock"
	"github.com/curfew-go/curfew/internal/lru"
)

const (
	defaultLastGoodAge     = time.Hour
	defaultLastGoodEntries = 10_000
)

// LastGoodOptions configure a [LastGood]. The zero value is the recommended
// setting.
type LastGoodOptions struct {
	// MaxAge is the age beyond which a value is worse than an error.
	// Zero means 1 hour, which outlasts most outages.
	MaxAge time.Duration

	// FreshFor is how long a value is given without another load. Zero means
	// always to load, so that an old value is seen only during a failure.
	FreshFor time.Duration

	// MaxEntries is the most keys kept; the least recently used goes first.
	// Zero means 10,000.
	MaxEntries int

	// Timeout limits a load. So does twice the time of the caller who begins it;
	// a caller with more time than that begins another. Zero means 15 seconds.
	Timeout time.Duration

	// Degradation says when the last good value is given, and who hears of it.
	Degradation DegradationOptions
}

// Validate returns an error that names the first wrong field, if there is one.
func (o LastGoodOptions) Validate() error {
	c := checker{prefix: "LastGoodOptions."}
	c.duration("MaxAge", o.MaxAge)
	c.duration("FreshFor", o.FreshFor)
	c.below("FreshFor", o.FreshFor, "MaxAge", cmp.Or(o.MaxAge, defaultLastGoodAge))
	c.count("MaxEntries", o.MaxEntries)
	c.duration("Timeout", o.Timeout)
	return cmp.Or(c.err, o.Degradation.Validate())
}

// A LastGood loads values by key, and gives the last good one when a load fails
// or is late. Callers who want the same key together share one load, and they
// share its value, so they must not change it.
//
// A load sees its key and nothing else of its callers: its context has none of
// their values. So an answer that depends on the user has the user in its key,
// and cannot reach another.
//
// A LastGood is safe for concurrent use, and needs no closing.
type LastGood[K comparable, V any] struct {
	load    func(context.Context, K) (V, error)
	options LastGoodOptions
	d       *Degradation

	mu     sync.Mutex
	values *lru.Cache[K, goodValue[V]]
	loads  map[K][]*sharedLoad[V] // those whose value would be kept, oldest first
	begun  uint64
}

type goodValue[V any] struct {
	value    V
	loadedAt clock.Instant
}

// NewLastGood returns an empty LastGood whose name appears in errors, logs and
// counts. load runs on a goroutine of its own, and usually calls [DoIdempotent].
// NewLastGood panics if o is not valid.
func NewLastGood[K comparable, V any](name string, o LastGoodOptions, load func(context.Context, K) (V, error)) *LastGood[K, V] {
	if err := o.Validate(); err != nil {
		panic(err)
	}
	if load == nil {
		panic(fmt.Errorf("curfew: LastGood %q has no load function", name))
	}
	o.MaxAge = cmp.Or(o.MaxAge, defaultLastGoodAge)
	return &LastGood[K, V]{
		load:    load,
		options: o,
		d:       NewDegradation(name, o.Degradation),
		values:  lru.New[K, goodValue[V]](cmp.Or(o.MaxEntries, defaultLastGoodEntries), nil),
		loads:   make(map[K][]*sharedLoad[V]),
	}
}

// Get loads the value of key. If the load fails, or has not ended shortly before
// the deadline, Get returns the last good value, marked and with its age.
//
// An error that is a proper answer (see [Degradation]) is returned, and removes
// the old value. A panic in the load reaches each caller who waits.
func (c *LastGood[K, V]) Get(ctx context.Context, key K) (Answer[V], error) {
	if key != key { //nolint:gocritic // A map could never find or drop such a key.
		return Answer[V]{}, fmt.Errorf("curfew: a key of LastGood %q holds NaN", c.d.name)
	}
	now := clock.Now()
	value, age, found := c.lookUp(key, now)
	if found && age < c.options.FreshFor {
		c.d.full.Add(1)
		return Answer[V]{Value: value, Age: age}, nil
	}
	end := callersLimit(ctx, scopeOf(ctx).request, now)
	if found {
		end = c.d.keepBack(end, now)
	}
	value, err := c.await(ctx, key, now, end)

	answer, err := orDegraded(ctx, c.d, value, err, func(_ context.Context, cause error) (V, error) {
		// The value may have been forgotten, or have grown too old, meanwhile.
		if value, age, found = c.lookUp(key, clock.Now()); !found {
			return value, cause
		}
		return value, nil
	})
	if answer.Degraded {
		answer.Age = age
	}
	return answer, err
}

func (c *LastGood[K, V]) lookUp(key K, now clock.Instant) (value V, age time.Duration, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	good, found := c.values.Get(key)
	if age = max(now.Sub(good.loadedAt), 0); !found || age > c.options.MaxAge {
		c.values.Remove(key)
		return value, 0, false
	}
	return good.value, age, true
}

// Forget removes the value of key. Call it after changing the original: a load
// that has already begun is then neither kept nor shared with later callers.
func (c *LastGood[K, V]) Forget(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.values.Remove(key)
	delete(c.loads, key)
}

// LastGoodStats is a snapshot of a [LastGood].
type LastGoodStats struct {
	DegradationStats
	Entries int    // keys that have a value
	Loads   uint64 // loads begun
}

// Stats returns the current state and counts.
func (c *LastGood[K, V]) Stats() LastGoodStats {
	c.mu.Lock()
	defer c.mu.Unlock()
	return LastGoodStats{DegradationStats: c.d.Stats(), Entries: c.values.Len(), Loads: c.begun}
}
