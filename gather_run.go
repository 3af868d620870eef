package curfew

import (
	"context"
	"sync"

	"github.com/curfew-go/curfew/internal/clock"
	"github.com/curfew-go/curfew/internal/timebox"
)

// A gathering is one run of Gather. Once the outcome is known, its workers
// change nothing.
type gathering struct {
	ctx      *timebox.Context
	optional *timebox.Context // for optional parts: ctx, or a child that ends sooner
	d        *Degradation
	limit    limit // of optional, or of ctx once a required part has outlasted that
	quorum   int
	wake     chan struct{} // closed by the worker that ends the gathering

	mu              sync.Mutex
	queue           partQueue
	fates           []partFate
	vacancies       int // workers that may yet be started
	arrived, failed int
	required        int // those still awaited
	over            bool
	decided         bool // by the parts, rather than by the deadline or the caller
	culprit         int  // the required part that failed, or -1
	mishap          *mishap
}

type partFate struct {
	err     error
	arrived bool
}

// A partQueue goes through parts twice: for the required ones, then the others.
type partQueue struct {
	parts []Part
	next  int // the position in both passes together
	taken int
}

// peek returns the index of the part whose turn it is, or -1.
func (q *partQueue) peek() int {
	for n := len(q.parts); q.next < 2*n; q.next++ {
		index, firstPass := q.next, q.next < n
		if !firstPass {
			index -= n
		}
		if q.parts[index].required == firstPass {
			return index
		}
	}
	return -1
}

// pop takes the part that peek has found.
func (q *partQueue) pop() { q.next, q.taken = q.next+1, q.taken+1 }

func (q *partQueue) popped(index int) bool {
	if !q.parts[index].required {
		index += len(q.parts)
	}
	return index < q.next
}

// run starts the first worker and waits for the outcome. last is the limit of
// the required parts.
func (g *gathering) run(maxConcurrent int, last limit) {
	defer func() { g.ctx.Close(clock.Now()) }()
	late := g.optional.Done()
	if len(g.fates) == 0 || g.ctx.Err() != nil {
		return
	}
	workers := min(len(g.fates), maxConcurrent)
	g.vacancies, g.wake = workers-1, make(chan struct{})
	go g.join()
	g.await(late)

	// Giving up on a required part leaves nothing to use the time kept back.
	if !g.over && g.required > 0 && g.optional != g.ctx {
		g.mu.Unlock()
		if g.await(g.ctx.Done()); g.required > 0 {
			g.limit = last
		}
	}
	defer g.mu.Unlock()
	g.over = true
	g.mishap.repeat()
	// A quick quorum must not keep a write from the other replicas.
	for g.quorum > 0 && g.decided && g.satisfied() && g.queue.taken < workers {
		var t turn
		g.assign(&t, g.queue.peek())
		go g.work(&t)
	}
}

// await waits for the workers or for late, and then locks.
func (g *gathering) await(late <-chan struct{}) {
	select {
	case <-g.wake:
	case <-late:
	}
	g.mu.Lock()
}

// end wakes the caller, who closes the context: a worker's new stack would have
// to grow for that. The caller of end locks.
func (g *gathering) end() {
	if !g.over {
		g.over = true
		close(g.wake)
	}
}

// A turn is a worker's copy of a part, since the caller may reuse the original.
type turn struct {
	Part
	index int
	ctx   *timebox.Context
}

func (g *gathering) contextFor(index int) *timebox.Context {
	if g.queue.parts[index].required {
		return g.ctx
	}
	return g.optional
}

func (g *gathering) assign(t *turn, index int) {
	t.Part, t.index, t.ctx = g.queue.parts[index], index, g.contextFor(index)
	g.queue.pop()
}

// take fills in the next turn, unless none is left or it is too late to start.
// It also returns how many more workers to start, up to wanted.
func (g *gathering) take(t *turn, wanted int) (others int, ok bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.over {
		return 0, false
	}
	index := g.queue.peek()
	if index < 0 || g.contextFor(index).Err() != nil {
		return 0, false
	}
	g.assign(t, index)
	others = min(wanted, g.vacancies, len(g.fates)-g.queue.taken)
	g.vacancies -= others
	return others, true
}

// join begins a worker. While parts wait, each new worker brings in two more:
// parts that block soon all have a goroutine, and quick ones need only a few.
func (g *gathering) join() {
	var t turn
	others, ok := g.take(&t, 2)
	for range others {
		go g.join()
	}
	if ok {
		g.work(&t)
	}
}

// work runs t, and then other turns until none is left to start.
func (g *gathering) work(t *turn) {
	more := true
	defer func() {
		if more {
			g.abort(g.d.newMishap(g.ctx, t.name, recover()))
		}
	}()
	for more {
		t.fn.run(t.ctx, g, t.index, t.into)
		_, more = g.take(t, 0)
	}
}

func (g *gathering) abort(m *mishap) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.mishap == nil {
		g.mishap = m
	}
	g.end()
}

// A partRunner hides the type of a part's value, without an allocation.
type partRunner interface {
	run(ctx *timebox.Context, g *gathering, index int, into any)
}

type partFunc[T any] func(context.Context) (T, error)

func (fn partFunc[T]) run(ctx *timebox.Context, g *gathering, index int, into any) {
	value, err := refuseCursor(fn(ctx))
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.over || ctx.Err() != nil {
		return
	}
	if into := into.(*T); into != nil && err == nil {
		*into = value
	}
	if g.decided = g.settle(index, err); g.decided || g.required == 0 && g.optional != ctx && g.optional.Err() != nil {
		g.end()
	}
}

// settle notes that a part has ended, and reports whether the outcome is known.
func (g *gathering) settle(index int, err error) bool {
	g.fates[index] = partFate{err: err, arrived: err == nil}
	required := g.queue.parts[index].required
	if err != nil {
		g.failed++
		if required {
			g.culprit = index
		}
		return required || len(g.fates)-g.failed < g.quorum || g.arrived+g.failed == len(g.fates)
	}
	g.arrived++
	if required {
		g.required--
	}
	return g.quorum > 0 && g.satisfied() || g.arrived+g.failed == len(g.fates)
}

func (g *gathering) satisfied() bool { return g.required == 0 && g.arrived >= g.quorum }
