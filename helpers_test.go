package curfew_test

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/curfew-go/curfew"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	_ = flag.Set("rapid.seed", "1") // the command line can choose another
	goleak.VerifyTestMain(m)
}

const ms = time.Millisecond

var errBoom = errors.New("boom")

type fn = func(context.Context) (int, error)

func succeed(context.Context) (int, error) { return 1, nil }
func fail(context.Context) (int, error)    { return 0, errBoom }

func hang(ctx context.Context) (int, error) {
	<-ctx.Done()
	return 0, ctx.Err()
}

// after runs then once d has passed, unless the context ends first.
func after(d time.Duration, then fn) fn {
	return func(ctx context.Context) (int, error) {
		select {
		case <-time.After(d):
			return then(ctx)
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

// counted runs f and counts the runs in n.
func counted(n *int, f fn) fn {
	return func(ctx context.Context) (int, error) {
		*n++
		return f(ctx)
	}
}

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

// leavingAfter returns a context with no deadline that is cancelled after d.
func leavingAfter(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(d, cancel)
	return ctx
}

func timeLeft(ctx context.Context) time.Duration {
	deadline, _ := ctx.Deadline()
	return time.Until(deadline)
}

// call makes a call that is not safe to repeat, and returns only its error.
func call(ctx context.Context, d *curfew.Dependency, f fn) error {
	_, err := curfew.Do(ctx, d, f)
	return err
}

func callIdempotent(ctx context.Context, d *curfew.Dependency, f fn) error {
	_, err := curfew.DoIdempotent(ctx, d, f)
	return err
}

// occupy holds n slots of d until the returned function is called.
func occupy(t *testing.T, d *curfew.Dependency, n int) (release func()) {
	ctx, cancel := context.WithCancel(t.Context())
	for range n {
		go call(context.Background(), d, func(context.Context) (int, error) { //nolint:errcheck // It succeeds.
			<-ctx.Done()
			return 1, nil
		})
	}
	synctest.Wait()
	return func() {
		cancel()
		synctest.Wait()
	}
}

func wantReason(t *testing.T, err error, want curfew.Reason) *curfew.Error {
	t.Helper()
	e, ok := errors.AsType[*curfew.Error](err)
	if !ok || e.Reason != want {
		t.Fatalf("error = %v, want reason %v", err, want)
	}
	return e
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func wantBreaker(t *testing.T, d *curfew.Dependency, want curfew.BreakerState) {
	t.Helper()
	wantEqual(t, "breaker", d.Stats().Breaker, want)
}

// bubble runs f as a subtest in virtual time.
func bubble(t *testing.T, name string, f func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, f) })
}
