// Package adaptertest is the behaviour suite that every client adapter passes,
// so that a policy means the same whatever the protocol.
package adaptertest

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/internal/testserver"
)

// An Adapter is how the suite drives one adapter against a real server.
type Adapter struct {
	// Serve starts a server for one test. It returns the server's URL, and a
	// function that counts how often the server has run the write called id.
	Serve func(t *testing.T) (url string, runs func(id string) int)

	// Dial returns a client for url that has not connected yet, and closes it
	// when the test ends.
	Dial func(t *testing.T, url string, p curfew.Policy) Client
}

// A Client makes calls through an adapter. An id is a short word, which must
// appear as it is in the bytes that make the server run the operation, and in
// none before them.
type Client struct {
	Dependency *curfew.Dependency

	// Read makes a call that is safe to repeat.
	Read func(ctx context.Context, id string) error

	// Write makes a call that is not.
	Write func(ctx context.Context, id string) error

	// Miss makes a call whose proper answer is an error, such as "not found". It
	// returns nil if that came exactly as the bare client would give it.
	Miss func(ctx context.Context) error

	// NoHandshake says that the first bytes on a connection are already a request.
	NoHandshake bool
}

// Run runs the suite, as parallel subtests of t.
func Run(t *testing.T, adapter Adapter) {
	for _, b := range behaviours {
		t.Run(b.name, func(t *testing.T) {
			t.Parallel()
			url, runs := adapter.Serve(t)
			proxy := testserver.NewProxy(t, url)
			r := &rig{T: t, Client: adapter.Dial(t, proxy.URL(), adapt(curfew.Policy{})), proxy: proxy, runs: runs}
			b.check(r)
			proxy.Down() // so that closing the client waits for nothing
			Eventually(t, "every slot is free", func() bool { return r.Dependency.Stats().InFlight == 0 })
		})
	}
}

// A rig is a client, a proxy and a server for one behaviour.
type rig struct {
	*testing.T
	Client
	proxy *testserver.Proxy
	runs  func(id string) int
}

// adapt keeps a test quiet and short.
func adapt(p curfew.Policy) curfew.Policy {
	p.Logger, p.Retry.Pause = slog.New(slog.DiscardHandler), time.Millisecond
	return p
}

func (r *rig) use(p curfew.Policy) { r.must(r.Dependency.SetPolicy(adapt(p))) }

// warm makes a connection, so that a short limit is not spent on that.
func (r *rig) warm() {
	r.must(r.Read(r.Context(), "warm"))
	r.must(r.Write(r.Context(), "warm"))
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) wantRuns(id string, want int) {
	r.Helper()
	if got := r.runs(id); got != want {
		r.Errorf("the server ran %q %d times, want %d", id, got, want)
	}
}

func (r *rig) wantClosedAfter(retries uint64) {
	r.Helper()
	if s := r.Dependency.Stats(); s.Retries != retries || s.Breaker != curfew.BreakerClosed {
		r.Errorf("%d retries with the breaker %v, want %d with it closed", s.Retries, s.Breaker, retries)
	}
}

// hang starts a write that gets no reply, and returns once the server has run
// it. leave cancels it and returns its error.
func (r *rig) hang(id string) (leave func() error) {
	r.proxy.Once(testserver.Hang, id)
	ctx, cancel := context.WithTimeout(r.Context(), time.Hour)
	r.Cleanup(cancel)
	result := make(chan error, 1)
	go func() { result <- r.Write(ctx, id) }()
	Eventually(r, "the write runs", func() bool { return r.runs(id) == 1 })
	return func() error {
		cancel()
		Eventually(r, "the cancelled call returns", func() bool { return len(result) == 1 })
		return <-result
	}
}

// WantError ends the test unless err is a [*curfew.Error] for reason, whose text
// has each of the phrases.
func WantError(t testing.TB, err error, reason curfew.Reason, phrases ...string) {
	t.Helper()
	e, ok := errors.AsType[*curfew.Error](err)
	if !ok || e.Reason != reason {
		t.Fatalf("got error %v, want a curfew.Error with the reason %v", err, reason)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Fatalf("got error %v, want it to say %q", err, phrase)
		}
	}
	if errors.Is(err, context.DeadlineExceeded) != (reason == curfew.ReasonTimeout) && reason != curfew.ReasonFailed {
		t.Fatalf("got error %v, which should match context.DeadlineExceeded only as a timeout", err)
	}
}

// Eventually ends the test unless holds becomes true, given time enough for a
// busy machine.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for giveUp := time.Now().Add(20 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(giveUp) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
