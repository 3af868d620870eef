package curfew

import (
	"context"
	"sync"

	"github.com/curfew-go/curfew/internal/clock"
	"github.com/curfew-go/curfew/internal/timebox"
)

// A gathering is one run of Gather. Its context ends as soon as the outcome is
// known, and from then on its workers change nothing.
type gathering struct {
	ctx      *timebox.Context
	d        *Degradation
	limit    limit
	ownLimit bool // limit is GatherOptions.Timeout
	quorum   int

	mu              sync.Mutex
	queue           partQueue
	fates           []partFate
	vacancies       int // workers that may yet be started
	arrived, failed int
	required        int  // those still awaited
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

func (q *partQueue) pop() (index int, p Part, ok bool) {
	for n := len(q.parts); q.next < 2*n; {
		firstPass := q.next < n
		if index = q.next; !firstPass {
			index -= n
		}
		if q.next++; q.parts[index].required == firstPass {
			q.taken++
			return index, q.parts[index], true
		}
	}
	return 0, Part{}, false
}

func (q *partQueue) popped(index int) bool {
	if !q.parts[index].required {
		index += len(q.parts)
	}
	return index < q.next
}

// run starts the first worker and waits for the outcome.
func (g *gathering) run(maxConcurrent int) {
	done := g.ctx.Done()
	if len(g.fates) == 0 || g.ctx.Err() != nil {
		g.ctx.Close(clock.Now())
		return
	}
	workers := min(len(g.fates), maxConcurrent)
	g.vacancies = workers - 1
	go g.join()
	<-done

	g.mu.Lock() // waits for a worker that is storing its value
	defer g.mu.Unlock()
	g.mishap.repeat()
	// A quick quorum must not keep a write from the other replicas.
	for g.decided && g.satisfied() && g.queue.taken < workers {
		index, p, _ := g.queue.pop()
		go g.work(index, p)
	}
}

// join begins a worker. While parts wait, each new worker brings in two more:
// parts that block soon all have a goroutine, and quick ones need only a few.
func (g *gathering) join() {
	g.mu.Lock()
	if g.ctx.Err() != nil {
		g.mu.Unlock()
		return
	}
	index, p, ok := g.queue.pop()
	others := min(2, g.vacancies, len(g.fates)-g.queue.taken)
	g.vacancies -= others
	g.mu.Unlock()

	for range others {
		go g.join()
	}
	if ok {
		g.work(index, p)
	}
}

// work runs p, and then others until none is left to start.
func (g *gathering) work(index int, p Part) {
	more := true
	defer func() {
		if more {
			g.abort(g.d.newMishap(g.ctx, p.name, recover()))
		}
	}()
	for more {
		index, p, more = p.fn.run(g, index, p.into)
	}
}

func (g *gathering) abort(m *mishap) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.mishap == nil {
		g.mishap = m
	}
	g.ctx.Close(clock.Now())
}

// A partRunner hides the type of a part's value, without an allocation.
type partRunner interface {
	// run runs a part, and returns the next one for the same worker, if any.
	run(g *gathering, index int, into any) (int, Part, bool)
}

type partFunc[T any] func(context.Context) (T, error)

func (fn partFunc[T]) run(g *gathering, index int, into any) (int, Part, bool) {
	value, err := refuseCursor(fn(g.ctx))
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx.Err() != nil {
		return 0, Part{}, false
	}
	if into := into.(*T); into != nil && err == nil {
		*into = value
	}
	if g.decided = g.settle(index, err); g.decided {
		g.ctx.Close(clock.Now())
		return 0, Part{}, false
	}
	return g.queue.pop()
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
