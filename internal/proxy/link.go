package proxy

import (
	"context"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// A link does for an application what a context does within a Go program: it
// ties the calls made for a request to that request. The application is handed a
// token for it, and passes that on.
type link struct {
	id      uint64
	request context.Context // as admitted

	// wanted ends when the proxy stops waiting for the answer. Unlike request, it
	// does not end with the answer, which may leave work running behind it.
	wanted  context.Context
	abandon context.CancelFunc

	told     atomic.Pointer[http.Header] // what the application's latest attempt was sent
	spent    atomic.Bool                 // a call has failed after its retries, or met overload
	answered atomic.Bool                 // the latest attempt has an answer
}

type linkKey struct{}

// maxAbandoned is how many abandoned requests are remembered, at least.
const maxAbandoned = 1 << 15

// links is the table of the requests that the application is working on.
type links struct {
	mu   sync.Mutex
	live map[uint64]*link

	// An application seldom notices that its caller has gone, and calls on.
	abandoned, abandonedBefore map[uint64]struct{}
}

func newLinks() *links {
	return &links{live: map[uint64]*link{}, abandoned: map[uint64]struct{}{}}
}

// serve runs next with a new link in the context of r.
func (ls *links) serve(next http.Handler, w http.ResponseWriter, r *http.Request) {
	l := &link{id: rand.Uint64(), request: r.Context()}
	l.wanted, l.abandon = context.WithCancel(context.Background())
	ls.mu.Lock()
	ls.live[l.id] = l
	ls.mu.Unlock()
	defer ls.end(l)
	next.ServeHTTP(w, r.WithContext(context.WithValue(l.request, linkKey{}, l)))
}

func (ls *links) end(l *link) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	delete(ls.live, l.id)
	if l.answered.Load() {
		return
	}
	l.abandon()
	if len(ls.abandoned) >= maxAbandoned {
		ls.abandoned, ls.abandonedBefore = map[uint64]struct{}{}, ls.abandoned
	}
	ls.abandoned[l.id] = struct{}{}
}

// find returns the link for a token. If there is none, it reports whether the
// request was abandoned, rather than answered or never seen.
func (ls *links) find(token string) (l *link, abandoned bool) {
	id, err := strconv.ParseUint(token, 16, 64)
	if err != nil {
		return nil, false
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	_, lately := ls.abandoned[id]
	_, earlier := ls.abandonedBefore[id]
	return ls.live[id], lately || earlier
}

// takeToken removes every token from h, and returns one.
func takeToken(h http.Header) string {
	token := takeBaggage(h)
	if own, ok := h[headerContext]; ok {
		delete(h, headerContext)
		if own[0] != "" {
			return own[0]
		}
	}
	return token
}

// follow returns r as a call made for l's request, and a function that ends it.
func (l *link) follow(r *http.Request) (*http.Request, func()) {
	if told := l.told.Load(); told != nil {
		for _, signal := range [...]string{headerAttempt, headerPriority, headerVoucher} {
			if values, ok := (*told)[signal]; ok && first(r.Header, signal) == "" {
				r.Header[signal] = values
			}
		}
	}
	ctx, cancel := context.WithCancel(r.Context())
	stop := context.AfterFunc(l.wanted, cancel)
	call := &inherited{Context: ctx, request: l.request, values: context.WithoutCancel(l.request)}
	return r.WithContext(call), func() {
		stop()
		cancel()
	}
}

// An inherited context has the deadline and the values of a request, so that the
// engine treats a call just as if that request's handler had made it. It does
// not end with the request; the engine enforces the deadline.
type inherited struct {
	context.Context
	request, values context.Context
}

func (c *inherited) Deadline() (time.Time, bool) { return c.request.Deadline() }

func (c *inherited) Value(key any) any {
	if value := c.Context.Value(key); value != nil {
		return value
	}
	return c.values.Value(key)
}

// A linkedTransport carries single attempts to the application with their
// links' tokens, and keeps the links up to date.
type linkedTransport struct{ next http.RoundTripper }

func (t linkedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	l, ok := r.Context().Value(linkKey{}).(*link)
	if !ok {
		return t.next.RoundTrip(r)
	}
	// Each attempt has a header of its own. This far down, the token does not
	// tell one request from another for the stale copies.
	token := strconv.FormatUint(l.id, 16)
	r.Header[headerContext] = []string{token}
	addBaggage(r.Header, token)
	l.told.Store(&r.Header)
	l.answered.Store(false)
	resp, err := t.next.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	l.answered.Store(true)
	if l.spent.Load() && isFailure(resp.StatusCode, resp.Header) {
		resp.Header[headerRetry] = []string{retryNo} // as a handler in Go would have said
	}
	return resp, nil
}
