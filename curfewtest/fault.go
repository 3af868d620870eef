package curfewtest

import (
	"context"
	"crypto/tls"
	"io"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"
)

// A Fault is middleware that makes a handler misbehave.
//
// A fault that waits stops when the request's context ends, and answers 504 if
// the response has not begun. Put [IgnoreContext] before it to wait regardless.
type Fault func(next http.Handler) http.Handler

// newFault makes a Fault from what it does to one request.
func newFault(serve func(w http.ResponseWriter, r *http.Request, next http.Handler)) Fault {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { serve(w, r, next) })
	}
}

// Latency waits for d before the handler runs.
func Latency(d time.Duration) Fault {
	return LatencyFunc(func(*http.Request) time.Duration { return d })
}

// LatencyFunc is like [Latency], with a wait chosen for each request.
// Requests call f concurrently.
func LatencyFunc(f func(*http.Request) time.Duration) Fault {
	return newFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if sleep(r.Context(), f(r)) != nil {
			giveUp(w)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// Hang reads the request, and answers nothing until its context ends.
// The handler does not run.
func Hang() Fault {
	return newFault(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		drain(r) // an HTTP/1 server notices a hang-up only after the body
		<-r.Context().Done()
		giveUp(w)
	})
}

// Fail answers with the given status. The handler does not run.
func Fail(status int) Fault {
	return newFault(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		http.Error(w, http.StatusText(status), status)
	})
}

// Reset reads the request and runs the handler, then loses the reply: it resets
// the connection, or under HTTP/2 the stream. The caller cannot tell whether
// the operation ran.
func Reset() Fault {
	return newFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(lostReply{}, r)
		drain(r)
		c, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		if secure, ok := c.(*tls.Conn); ok {
			c = secure.NetConn()
		}
		if tcp, ok := c.(interface{ SetLinger(int) error }); ok {
			_ = tcp.SetLinger(0) // failing that, a plain close loses the reply too
		}
		_ = c.Close()
	})
}

// lostReply is a ResponseWriter that discards everything.
type lostReply http.Header

func (l lostReply) Header() http.Header       { return http.Header(l) }
func (lostReply) Write(p []byte) (int, error) { return len(p), nil }
func (lostReply) WriteHeader(int)             {}
func (lostReply) Flush()                      {}

// Share applies fault to a random share of the requests, from 0 for none to 1
// for all. The same seed picks the same requests, counted in order of arrival.
func Share(share float64, seed uint64, fault Fault) Fault {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 0))
	picked := func() bool {
		mu.Lock()
		defer mu.Unlock()
		return random.Float64() < share
	}
	return func(next http.Handler) http.Handler {
		faulty := fault(next)
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if picked() {
				faulty.ServeHTTP(w, r)
			} else {
				next.ServeHTTP(w, r)
			}
		})
	}
}

// Workers lets n requests run at once, and queues the rest in order of arrival,
// without a bound. Handlers that are given the same Fault share its workers.
// Workers panics if n is less than 1.
func Workers(n int) Fault {
	if n < 1 {
		panic("curfewtest: Workers needs at least one worker")
	}
	busy := make(chan struct{}, n)
	return newFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		select {
		case busy <- struct{}{}:
			defer func() { <-busy }()
			next.ServeHTTP(w, r)
		case <-r.Context().Done():
			giveUp(w)
		}
	})
}

// IgnoreContext hides the request's deadline and cancellation from all that
// follows it, like code that never looks at its context. [Hang] and [Stall]
// would then never return, so do not put it before them.
func IgnoreContext() Fault {
	return newFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(w, r.WithContext(context.WithoutCancel(r.Context())))
	})
}

func giveUp(w http.ResponseWriter) { w.WriteHeader(http.StatusGatewayTimeout) }

func drain(r *http.Request) {
	if r.Body != nil {
		_, _ = io.Copy(io.Discard, r.Body) // an error ends the body just as well
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
