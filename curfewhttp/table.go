package curfewhttp

import (
	"cmp"
	"container/list"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/curfew-go/curfew"
)

// maxHosts bounds the dependencies that a table creates on its own.
const maxHosts = 4096

// A host is what a Transport knows about one dependency.
type host struct {
	*curfew.Dependency
	used atomic.Bool // since the table last looked
	own  atomic.Bool // it has a policy of its own

	place *list.Element // in table.order; nil once pinned
}

// A table holds a Transport's dependencies, and drops the unused ones when full.
type table struct {
	byName   sync.Map   // of string to *host; written under mu
	updating sync.Mutex // orders changes of policy

	mu     sync.Mutex
	order  list.List // of *host, the next to be looked at first
	policy curfew.Policy
}

func (t *table) setPolicy(p curfew.Policy) error {
	if err := p.Validate(); err != nil {
		return err
	}
	t.updating.Lock()
	defer t.updating.Unlock()
	t.mu.Lock()
	t.policy = p
	t.mu.Unlock()
	// Without mu, since a change of policy can run a hook that makes a request.
	for _, found := range t.byName.Range {
		if h := found.(*host); !h.own.Load() {
			_ = h.SetPolicy(p) // validated above
		}
	}
	return nil
}

// setOwnPolicy gives one dependency a policy that setPolicy leaves alone.
func (t *table) setOwnPolicy(name string, p curfew.Policy) error {
	if err := p.Validate(); err != nil {
		return err
	}
	t.updating.Lock()
	defer t.updating.Unlock()
	h := t.pin(name)
	h.own.Store(true)
	return h.SetPolicy(p)
}

func (t *table) get(name string) *host {
	if found, ok := t.byName.Load(name); ok {
		h := found.(*host)
		if !h.used.Load() {
			h.used.Store(true)
		}
		return h
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.add(name)
}

func (t *table) add(name string) *host {
	if found, ok := t.byName.Load(name); ok {
		return found.(*host)
	}
	if t.order.Len() >= maxHosts {
		t.evict()
	}
	name = strings.Clone(name) // it may be a slice of a long URL
	h := &host{Dependency: curfew.NewDependency(name, t.policy)}
	h.place = t.order.PushBack(h)
	t.byName.Store(name, h)
	return h
}

// evict drops a host, giving a second chance to those in use.
func (t *table) evict() {
	for range t.order.Len() {
		h := t.order.Front().Value.(*host)
		if !h.used.Swap(false) && h.Stats().InFlight == 0 {
			break
		}
		t.order.MoveToBack(h.place)
	}
	t.byName.Delete(t.order.Remove(t.order.Front()).(*host).Name())
}

func (t *table) pin(name string) *host {
	t.mu.Lock()
	defer t.mu.Unlock()
	h := t.add(name)
	if h.place != nil {
		t.order.Remove(h.place)
		h.place = nil
	}
	return h
}

func (t *table) stats() []curfew.Stats {
	var all []curfew.Stats
	for _, h := range t.byName.Range {
		all = append(all, h.(*host).Stats())
	}
	slices.SortFunc(all, func(a, b curfew.Stats) int { return cmp.Compare(a.Name, b.Name) })
	return all
}
