package cutoff_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curfew-go/curfew/internal/clock"
	"github.com/curfew-go/curfew/internal/cutoff"
)

func wantTimeoutAfter(ctx context.Context, t *testing.T, want time.Duration) {
	t.Helper()
	start := time.Now()
	<-ctx.Done()
	if took := time.Since(start); took != want || ctx.Err() != context.DeadlineExceeded {
		t.Errorf("ended after %v with %v, want a timeout after %v", took, ctx.Err(), want)
	}
}

// An overdue context lives on after the deadline that it reports.
type overdue struct{ context.Context }

func (overdue) Deadline() (time.Time, bool) { return time.Now().Add(-time.Minute), true }

func TestAtTimesOutUnderAnyParent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, parent := range []context.Context{t.Context(), overdue{t.Context()}} {
			wantTimeoutAfter(cutoff.At(parent, clock.Now().Add(time.Second)), t, time.Second)
		}
	})
}

func TestProvisionalLastsAsLongAsItsParentOnceLifted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		parent, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		at := clock.Now().Add(time.Second)
		kept, lifted := cutoff.NewProvisional(parent, at), cutoff.NewProvisional(parent, at)
		if deadline, _ := kept.Deadline(); time.Until(deadline) != 3*time.Second || !lifted.Lift() {
			t.Fatalf("deadline in %v, or Lift failed", time.Until(deadline))
		}
		wantTimeoutAfter(kept, t, time.Second)
		if kept.Lift() {
			t.Error("Lift succeeded after the cutoff")
		}
		wantTimeoutAfter(lifted, t, 2*time.Second)
	})
}
