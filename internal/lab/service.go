package lab

import (
	"net/http"
	"sync"
)

// A Service is a running server.
type Service struct {
	URL  string // ends in a slash
	Load *Meter // the requests that reach it

	handler http.Handler
	running *tracker
}

// Arrived returns how many requests have reached the service, including those
// that its protection refused.
func (s *Service) Arrived() int { return s.Load.Total() }

func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.Load.Mark()
	s.running.add(1)
	defer s.running.add(-1)
	s.handler.ServeHTTP(w, r)
}

// A tracker counts running handlers. Unlike a WaitGroup, it lets one start
// from zero while somebody waits.
type tracker struct {
	mu      sync.Mutex
	idle    sync.Cond
	running int
}

func newTracker() *tracker {
	t := new(tracker)
	t.idle.L = &t.mu
	return t
}

func (t *tracker) add(n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.running += n; t.running == 0 {
		t.idle.Broadcast()
	}
}

func (t *tracker) wait() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for t.running > 0 {
		t.idle.Wait()
	}
}
