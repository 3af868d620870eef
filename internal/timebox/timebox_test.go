package timebox

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/curfew-go/curfew/internal/clock"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can choose another
	goleak.VerifyTestMain(m)
}

type owner struct{ interruptions atomic.Int32 }

var errExpired = errors.New("the owner's cause")

func (*owner) Value(any) any  { return nil }
func (*owner) Cause() error   { return errExpired }
func (o *owner) Interrupted() { o.interruptions.Add(1) }

// A specimen is a context with everything that was derived from it.
type specimen struct {
	ctx      context.Context
	close    func()
	children []context.Context
	cancels  []func()
	after    atomic.Int32
}

type key struct{}

func (s *specimen) act(action string) string {
	switch action {
	case "close":
		s.close()
	case "done":
		s.ctx.Done()
	case "afterFunc":
		context.AfterFunc(s.ctx, func() { s.after.Add(1) })
	case "child":
		ctx, cancel := context.WithCancel(context.WithValue(s.ctx, key{}, "child"))
		s.children, s.cancels = append(s.children, ctx), append(s.cancels, cancel)
	case "timedChild":
		ctx, cancel := context.WithTimeout(s.ctx, 2500*time.Microsecond)
		s.children, s.cancels = append(s.children, ctx), append(s.cancels, cancel)
	case "look":
		synctest.Wait()
		deadline, ok := s.ctx.Deadline()
		seen := fmt.Sprintln(s.ctx.Err(), context.Cause(s.ctx), deadline.UnixNano(), ok, s.ctx.Value(key{}), s.after.Load())
		for _, child := range s.children {
			seen += fmt.Sprintln(child.Err(), context.Cause(child))
		}
		return seen
	}
	return ""
}

func TestEqualsWithDeadline(t *testing.T) {
	actions := []string{"sleep", "sleep", "sleep", "look", "close", "done", "afterFunc", "child", "timedChild", "cancelParent"}
	rapid.Check(t, func(t *rapid.T) {
		script := append(rapid.SliceOfN(rapid.SampledFrom(actions), 0, 16).Draw(t, "script"), "look", "done", "child", "look", "close", "look")
		timeout := time.Duration(rapid.IntRange(0, 4).Draw(t, "timeout")) * time.Millisecond
		parentTimeout := time.Duration(rapid.IntRange(0, 8).Draw(t, "parentTimeout"))*time.Millisecond + 250*time.Microsecond
		movable := rapid.Bool().Draw(t, "movable")

		rapid.SyncTest(t, func(t *rapid.T) {
			root, cancelParent := context.WithCancelCause(context.WithValue(context.Background(), key{}, "root"))
			defer cancelParent(nil)
			parent, stop := context.WithTimeoutCause(root, parentTimeout, errors.New("the parent's timeout"))
			defer stop()

			var (
				c         Context
				m         Movable
				want, got specimen
				cause     error
			)
			deadline := clock.Now().Add(timeout)
			switch {
			case parentTimeout < timeout:
				c.Start(parent, new(owner), clock.Never)
			case movable:
				m.Start(parent, &c, new(owner), deadline, deadline, true)
				cause = errExpired
			default:
				c.Start(parent, new(owner), deadline)
			}
			got.ctx, got.close = &c, func() { c.Close(clock.Now()) }
			want.ctx, want.close = context.WithTimeoutCause(parent, timeout, cause)

			for i, action := range script {
				switch action {
				case "sleep":
					time.Sleep(time.Millisecond)
				case "cancelParent":
					// The documented difference: an expiry that nobody has seen
					// cannot be ordered against a cancellation.
					_ = c.Err()
					cancelParent(errors.New("the parent's cause"))
				}
				synctest.Wait()
				if w, g := want.act(action), got.act(action); w != g {
					t.Fatalf("step %d: got\n%swant\n%s", i, g, w)
				}
			}
			for _, cancel := range append(got.cancels, want.cancels...) {
				cancel()
			}
		})
	})
}

func TestUnseenExpiryYieldsToCancellation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		parent, cancel := context.WithCancel(t.Context())
		var c Context
		c.Start(parent, new(owner), clock.Now().Add(time.Second))
		time.Sleep(2 * time.Second)
		cancel()
		if err := c.Err(); !errors.Is(err, context.Canceled) {
			t.Fatalf("Err = %v, want the cancellation", err)
		}
	})
}

func TestMoveShiftsTheExpiryButNotTheDeadline(t *testing.T) {
	for _, to := range []time.Duration{2 * time.Second, 9 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			var (
				c Context
				m Movable
				o owner
			)
			start, now := time.Now(), clock.Now()
			m.Start(t.Context(), &c, &o, now.Add(5*time.Second), now.Add(5*time.Second), true)
			done := c.Done()
			m.Move(now, now.Add(to))
			<-done
			synctest.Wait()
			deadline, _ := c.Deadline()
			if time.Since(start) != to || deadline.Sub(start) != 5*time.Second || o.interruptions.Load() != 1 {
				t.Errorf("ended after %v with deadline %v and %d interruptions, want %v, 5s and 1",
					time.Since(start), deadline.Sub(start), o.interruptions.Load(), to)
			}
			if m.Move(clock.Now(), clock.Never) {
				t.Error("Move revived an expired context")
			}
		})
	}
}

func TestDoneRacingWithCloseIsAlwaysClosed(t *testing.T) {
	for i := range 2000 {
		var (
			c  Context
			m  Movable
			wg sync.WaitGroup
		)
		if deadline := clock.Now().Add(time.Hour); i%2 == 0 {
			c.Start(t.Context(), new(owner), deadline)
		} else {
			m.Start(t.Context(), &c, new(owner), deadline, deadline, true)
		}
		wg.Go(func() { <-c.Done() })
		wg.Go(func() { c.Close(clock.Now()) })
		wg.Wait()
		if err := c.Err(); !errors.Is(err, context.Canceled) {
			t.Fatalf("Err = %v after Close", err)
		}
	}
}
