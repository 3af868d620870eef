package limiter

import (
	"context"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/curfew-go/curfew/internal/clock"
)

// A Key names a route.
type Key struct{ Method, Kind string }

// maxKeyLength bounds each part of a Key.
const maxKeyLength = 128

// A Table holds the lanes of a service. Its zero value is ready, and safe for
// concurrent use.
//
// The routes in most use have a lane each, and the rest share one, so that
// requests for made-up paths can neither fill memory nor displace a busy route.
type Table struct {
	shared   Shared
	strays   atomic.Uint64 // requests whose route had no lane
	overflow atomic.Pointer[lockedLane]

	mu    sync.RWMutex
	byKey map[Key]*lockedLane
	lanes []*lockedLane
	hand  int // the next lane to be considered for replacement
}

type lockedLane struct {
	mu sync.Mutex
	Lane
	key  Key
	hits int // halved each time the hand passes
}

func (t *Table) lane(key Key) *lockedLane {
	key.Method, key.Kind = key.Method[:min(len(key.Method), maxKeyLength)], key.Kind[:min(len(key.Kind), maxKeyLength)]
	t.mu.RLock()
	l, full := t.byKey[key], len(t.lanes) == maxLanes
	t.mu.RUnlock()
	const replaceEvery = 16
	if l == nil && (!full || t.strays.Add(1)%replaceEvery == 0) {
		l = t.add(key)
	}
	if l == nil {
		return t.overflow.Load()
	}
	return l
}

// add returns a lane for key, or nil if there is none to spare.
func (t *Table) add(key Key) *lockedLane {
	t.mu.Lock()
	defer t.mu.Unlock()
	if l := t.byKey[key]; l != nil {
		return l
	}
	if t.byKey == nil {
		t.byKey = make(map[Key]*lockedLane)
		t.overflow.Store(&lockedLane{shared: &t.shared, index: maxLanes})
	}
	index := len(t.lanes)
	if index < maxLanes {
		t.lanes = append(t.lanes, nil)
	} else {
		index, t.hand = t.hand, (t.hand+1)%maxLanes
		if !t.lanes[index].fade() {
			return nil
		}
		delete(t.byKey, t.lanes[index].key)
	}
	key = Key{strings.Clone(key.Method), strings.Clone(key.Kind)}
	l := &lockedLane{shared: &t.shared, index: index, key: key}
	t.lanes[index], t.byKey[key] = l, l
	return l
}

// fade reports whether l has fallen out of use.
func (l *lockedLane) fade() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hits /= 2
	return l.hits == 0 && l.inFlight == 0 && l.Waiting() == 0
}

// Observe is [Lane.Observe] on the lane of key. [Request.End] must follow.
func (t *Table) Observe(key Key, r *Request) (wouldRefuse bool) {
	l := t.enter(key, r)
	wouldRefuse = l.Observe(r.Arrived, r)
	l.unlockAndYield(r)
	return wouldRefuse
}

// Admit reports whether r may run, after a wait if need be, and otherwise
// returns the limit that kept it out. If it runs, [Request.End] must follow.
func (t *Table) Admit(ctx context.Context, key Key, r *Request) (limit int, ok bool) {
	l := t.enter(key, r)
	decision, until := l.Arrive(r.Arrived, r)
	if decision == Wait {
		r.wake = make(chan struct{})
	}
	l.dispatch(r.Arrived)
	if r.state == waiting {
		l.mu.Unlock()
		r.await(ctx, until)
		l.mu.Lock()
		if r.state == waiting {
			l.Leave(clock.Now(), r)
		}
	}
	if r.state != running {
		defer l.mu.Unlock()
		return l.Limit(), false
	}
	l.unlockAndYield(r)
	return 0, true
}

func (t *Table) enter(key Key, r *Request) *lockedLane {
	l := t.lane(key)
	l.mu.Lock()
	l.hits++
	r.lane = l
	return l
}

func (r *Request) await(ctx context.Context, until clock.Instant) {
	timer := time.NewTimer(until.Sub(r.Arrived))
	defer timer.Stop()
	select {
	case <-r.wake:
	case <-timer.C:
	case <-ctx.Done():
	}
}

func (l *lockedLane) dispatch(now clock.Instant) {
	for r := l.Next(now); r != nil; r = l.Next(now) {
		close(r.wake)
	}
}

// unlockAndYield sends r to the back of the Go scheduler's queue. Handlers that
// only compute run one after another, so that without this a lane would see one
// request at a time, however many were waiting for a processor.
func (l *lockedLane) unlockAndYield(r *Request) {
	const worthYielding = 200e-6 // seconds of work, beside which a yield costs nothing
	usual, started, delayed := l.watch.calm, r.started, l.watch.delayed > 0
	l.mu.Unlock()
	if usual.count > 0 && usual.latency() < worthYielding {
		return
	}
	runtime.Gosched()
	now := clock.Now()
	if waited := now.Sub(started); delayed || seconds(waited) > jitter {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.Delayed(now, waited)
	}
}

// End is [Lane.End] for a request that a Table has let run. It reports false if
// r was not running.
func (r *Request) End(now clock.Instant, how Ending) bool {
	l := r.lane
	if l == nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.state != running {
		return false
	}
	l.End(now, r, how)
	l.dispatch(now)
	return true
}

// Resume counts an ended request as running again, whatever the limit.
func (r *Request) Resume(now clock.Instant) {
	r.lane.mu.Lock()
	defer r.lane.mu.Unlock()
	r.cohort, r.missed = 0, false
	r.lane.start(now, r)
}

// Limited reports whether the lane of r has a limit.
func (r *Request) Limited() bool {
	if r.lane == nil {
		return false
	}
	r.lane.mu.Lock()
	defer r.lane.mu.Unlock()
	return r.lane.limited
}

// Load returns the sum of the lanes' limits, and of their waiting requests.
func (t *Table) Load() (limit, waiting int) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	add := func(l *lockedLane) {
		l.mu.Lock()
		defer l.mu.Unlock()
		limit, waiting = limit+l.Limit(), waiting+l.Waiting()
	}
	for _, l := range t.lanes {
		add(l)
	}
	if l := t.overflow.Load(); l != nil {
		add(l)
	}
	return limit, waiting
}
