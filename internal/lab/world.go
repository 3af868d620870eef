package lab

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewtest"
)

// realSlack covers the scheduling delays of a busy machine. It is below the
// gap between success and failure in every scenario that uses it.
const realSlack = 80 * time.Millisecond

var silent = slog.New(slog.DiscardHandler)

// A World is where one trial builds its system. Only the goroutine that runs
// the case may call its methods; what they return is safe for concurrent use.
type World struct {
	protection Protection
	clock      Clock
	random     *rand.Rand

	ctx      context.Context // ends with the trial
	cancel   context.CancelFunc
	memory   *curfewtest.Network
	sockets  *sockets
	handlers *tracker
	pools    []*http.Transport

	quote    string
	timeline Timeline
	err      error // why the trial could not be set up
}

func newWorld(p Protection, clock Clock, seed uint64) *World {
	ctx, cancel := context.WithCancel(context.Background())
	memory := curfewtest.NewNetwork()
	return &World{
		protection: p,
		clock:      clock,
		random:     rand.New(rand.NewPCG(seed, 0)),
		ctx:        ctx,
		cancel:     cancel,
		memory:     memory,
		sockets:    &sockets{fallback: memory},
		handlers:   newTracker(),
	}
}

func (w *World) close() {
	w.cancel()
	w.sockets.close()
	w.memory.Close()
	w.Settle()
	for _, pool := range w.pools {
		pool.CloseIdleConnections()
	}
}

func (w *World) fail(err error) { w.err = errors.Join(w.err, err) }

// Serve starts a service that is reached as "http://name/", under the world's
// protection with the given settings.
func (w *World) Serve(name string, a curfew.Admission, h http.Handler) *Service {
	if !w.protection.isPlain() {
		a.Logger = silent
		h = w.protection.Handler(h, a)
	}
	s := &Service{URL: urlOf(name), Load: NewMeter(), handler: h, running: w.handlers}
	if w.clock == Virtual {
		w.memory.Serve(name, s)
	} else {
		w.fail(w.sockets.serve(w.ctx, name, s))
	}
	return s
}

// Blackhole returns the URL of a host that never accepts a connection.
// Loopback has no such host, so on either clock this one is in memory.
func (w *World) Blackhole(name string) string {
	w.memory.Blackhole(name)
	return urlOf(name)
}

func urlOf(host string) string { return "http://" + host + "/" }

// Settle waits until no handler is running.
func (w *World) Settle() { w.handlers.wait() }

// Pool returns a new, unprotected transport that reaches the world's services
// and nothing else.
func (w *World) Pool() *http.Transport {
	pool := w.memory.Transport()
	if w.clock == Real {
		pool.DialContext = w.sockets.dial
	}
	w.pools = append(w.pools, pool)
	return pool
}

// Client returns a client with a pool of its own. A protected world gives it
// the policy; a plain one gives it the habits, outermost first.
func (w *World) Client(p curfew.Policy, habits ...Habit) *http.Client {
	return w.ClientOn(w.Pool(), p, habits...)
}

// ClientOn is like [World.Client], on a pool from [World.Pool].
func (w *World) ClientOn(pool *http.Transport, p curfew.Policy, habits ...Habit) *http.Client {
	if w.protection.isPlain() {
		return plainClient(pool, habits...)
	}
	p.Logger = silent
	return &http.Client{Transport: w.protection.Transport(pool, p)}
}

func plainClient(transport http.RoundTripper, habits ...Habit) *http.Client {
	for _, habit := range slices.Backward(habits) {
		transport = habit(transport)
	}
	return &http.Client{Transport: transport}
}

// A Manner is whether a handler stops when its request's context ends.
type Manner string

// The manners, worded to follow "handlers".
const (
	Heeds   Manner = "heed ctx"
	Ignores Manner = "ignore ctx"
)

// Context returns a context that ends with the trial.
func (w *World) Context() context.Context { return w.ctx }

// Protected reports whether this is the trial with protection.
func (w *World) Protected() bool { return !w.protection.isPlain() }

// Manner returns a fault that gives m to the handlers behind it. Unlike those
// behind [curfewtest.IgnoreContext], they do stop when the trial ends, which
// spares it the wait for a backlog.
func (w *World) Manner(m Manner) curfewtest.Fault {
	return func(next http.Handler) http.Handler {
		if m != Ignores {
			return next
		}
		return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			next.ServeHTTP(rw, r.WithContext(w.ctx))
		})
	}
}

// Seed returns a new seed, drawn from the trial's own.
func (w *World) Seed() uint64 { return w.random.Uint64() }

// Reseed makes what follows depend on seed alone, so that it can be drawn again.
func (w *World) Reseed(seed uint64) { w.random = rand.New(rand.NewPCG(seed, 0)) }

// Allow returns d as the limit of a [Millis] figure. It is exact in virtual
// time, and leaves room for a busy machine on the real clock.
func (w *World) Allow(d time.Duration) float64 {
	if w.clock == Real {
		d += realSlack
	}
	return Ms(d)
}

// Quote records what a caller was told, to be shown beside the figures.
func (w *World) Quote(text string) { w.quote = text }
