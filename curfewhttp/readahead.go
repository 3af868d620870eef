package curfewhttp

import (
	"io"
	"net/http"
	"slices"
	"sync"
	"time"
)

// readAheadAfter is how long a request's body may lie unread.
const readAheadAfter = 10 * time.Millisecond

// A readAhead reads the start of a body that nobody else has begun on. Over
// HTTP/1, net/http notices a hang-up only once the body has been read, and a
// request that waits in a queue, ours or the handler's, would be worked on for
// nobody.
type readAhead struct {
	source io.Reader
	timer  *time.Timer

	mu      sync.Mutex
	stopped bool
	busy    chan struct{} // closed when the read under way returns
	data    []byte
	err     error
}

func (ra *readAhead) start(r *http.Request) {
	ra.source = r.Body
	// A caller who expects "100 Continue" wants to hear of a refusal first.
	// Reading trailers would write to r.Trailer while the handler may read it.
	if r.ProtoMajor == 1 && r.ContentLength <= smallBody && len(r.Header["Expect"]) == 0 && len(r.Trailer) == 0 && !asksForStream(r) {
		ra.timer = time.AfterFunc(readAheadAfter, ra.run)
	}
}

func (ra *readAhead) run() {
	ra.mu.Lock()
	defer ra.mu.Unlock()
	for !ra.stopped && ra.err == nil && len(ra.data) <= smallBody {
		ra.busy, ra.data = make(chan struct{}), slices.Grow(ra.data, 512)
		free := ra.data[len(ra.data):cap(ra.data)]
		ra.mu.Unlock()
		n, err := ra.source.Read(free)
		ra.mu.Lock()
		ra.data, ra.err = ra.data[:len(ra.data)+n], err
		close(ra.busy)
		ra.busy = nil
	}
}

// stop lets no further read begin, and reports whether the body has ended.
func (ra *readAhead) stop() (busy <-chan struct{}, ended bool) {
	if ra.timer == nil {
		return nil, false
	}
	ra.mu.Lock()
	defer ra.mu.Unlock()
	if !ra.stopped {
		ra.stopped = true
		ra.timer.Stop()
	}
	return ra.busy, ra.err != nil
}

// finish stops, and waits for the read under way. The caller sees to a limit.
func (ra *readAhead) finish() {
	if busy, _ := ra.stop(); busy != nil {
		<-busy
	}
}

// Read gives what was read ahead, and then the rest.
func (ra *readAhead) Read(p []byte) (int, error) {
	ra.finish()
	if len(ra.data) > 0 {
		n := copy(p, ra.data)
		ra.data = ra.data[n:]
		return n, nil
	}
	if ra.err != nil {
		return 0, ra.err
	}
	return ra.source.Read(p)
}
