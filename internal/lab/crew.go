package lab

import "sync"

// A Crew runs functions concurrently, and uses its goroutines again: to grow a
// new stack costs as much as the rest of a simulated call. It is safe for
// concurrent use.
type Crew struct {
	jobs    chan func()
	closed  chan struct{}
	members sync.WaitGroup
}

// NewCrew returns a Crew, which the caller must close.
func NewCrew() *Crew { return &Crew{jobs: make(chan func()), closed: make(chan struct{})} }

// Go starts f at once.
func (c *Crew) Go(f func()) {
	select {
	case c.jobs <- f:
	default:
		c.members.Go(func() { c.work(f) })
	}
}

func (c *Crew) work(f func()) {
	for {
		f()
		select {
		case f = <-c.jobs:
		case <-c.closed:
			return
		}
	}
}

// Close waits for every function, also those that others start meanwhile.
func (c *Crew) Close() {
	close(c.closed)
	c.members.Wait()
}
