package curfew_test

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curfew-go/curfew"
)

// Case C5.
func TestTheDeadlineIsTheEarlierOfThePolicysAndTheCallers(t *testing.T) {
	for name, tc := range map[string]struct {
		policy, caller, want time.Duration
		option               string
	}{
		"neither":        {0, 0, 15 * time.Second, "Policy.Timeout"},
		"policy alone":   {200 * ms, 0, 200 * ms, "Policy.Timeout"},
		"patient caller": {0, time.Minute, time.Minute, "the caller's deadline"},
		"policy first":   {200 * ms, time.Second, 200 * ms, "Policy.Timeout"},
		"caller first":   {time.Second, 200 * ms, 200 * ms, "the caller's deadline"},
	} {
		bubble(t, name, func(t *testing.T) {
			ctx, start := t.Context(), time.Now()
			if tc.caller > 0 {
				ctx = within(t, tc.caller)
			}
			err := callIdempotent(ctx, curfew.NewDependency("d", curfew.Policy{Timeout: tc.policy}), func(ctx context.Context) (int, error) {
				wantEqual(t, "time left", timeLeft(ctx), tc.want)
				return hang(ctx)
			})
			wantEqual(t, "duration", time.Since(start), tc.want)
			wantEqual(t, "option", wantReason(t, err, curfew.ReasonTimeout).Option, tc.option)
			wantEqual(t, "is DeadlineExceeded", errors.Is(err, context.DeadlineExceeded), true)
		})
	}
}

// Case C3.
func TestAnAttemptTimeoutLeavesTimeForAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runs := 0
		d := curfew.NewDependency("d", curfew.Policy{Timeout: time.Second, AttemptTimeout: 100 * ms})
		err := callIdempotent(t.Context(), d, counted(&runs, func(ctx context.Context) (int, error) {
			if runs == 1 {
				return hang(ctx)
			}
			return succeed(ctx)
		}))
		wantEqual(t, "error", err, nil)
		wantEqual(t, "runs", runs, 2)
	})
}

// Case C4.
func TestTheLastAttemptGetsWhatIsLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var announced []time.Duration
		d := curfew.NewDependency("d", curfew.Policy{Timeout: 250 * ms, AttemptTimeout: 100 * ms, Retry: curfew.Retry{NoPause: true}})
		_, _, err := curfew.Begin(t.Context(), d, curfew.Operation[int]{
			Idempotent: true,
			Try: func(a *curfew.Attempt) (int, curfew.Verdict) {
				announced = append(announced, a.Timeout())
				_, err := hang(a.Context())
				return 0, curfew.Verdict{Err: err}
			},
		})
		wantReason(t, err, curfew.ReasonTimeout)
		if want := []time.Duration{98 * ms, 98 * ms, 49 * ms}; !slices.Equal(announced, want) {
			t.Errorf("announced %v, want %v", announced, want)
		}
	})
}

func TestWorkThatNobodyWaitsForIsNotStarted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		d, runs := curfew.NewDependency("d", curfew.Policy{}), 0
		for ctx, reason := range map[context.Context]curfew.Reason{cancelled: curfew.ReasonCanceled, within(t, 0): curfew.ReasonTimeout} {
			err := call(ctx, d, counted(&runs, succeed))
			wantEqual(t, "may have run", wantReason(t, err, reason).MayHaveRun, false)
			wantEqual(t, "matches the context's error", errors.Is(err, ctx.Err()), true)
		}
		wantEqual(t, "runs", runs, 0)
	})
}

func TestNeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := within(t, 2*time.Second)
		wantEqual(t, "with no deadline", curfew.Need(t.Context(), time.Hour), nil)
		wantEqual(t, "with just enough", curfew.Need(ctx, 2*time.Second), nil)
		err := curfew.Need(ctx, 3*time.Second)
		wantEqual(t, "limit", wantReason(t, err, curfew.ReasonNoTime).Limit, "2s left, 3s needed")
		wantEqual(t, "is DeadlineExceeded", errors.Is(err, context.DeadlineExceeded), true)
		left := leavingAfter(t, 0)
		synctest.Wait()
		wantReason(t, curfew.Need(left, 0), curfew.ReasonCanceled)
	})
}

func TestDetachedWorkOutlivesItsRequestUnderItsOwnLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ticket, _ := curfew.NewGate(curfew.Admission{}).Admit(t.Context(), curfew.Request{
			Timeout: time.Second, HasTimeout: true, Repeat: true, Priority: curfew.PriorityLow,
		})
		ctx, cancel := curfew.Detach(ticket.Context(), time.Minute)
		defer cancel()
		ticket.End(true)

		runs := 0
		wantReason(t, callIdempotent(ctx, curfew.NewDependency("d", curfew.Policy{}), counted(&runs, after(5*time.Second, fail))), curfew.ReasonFailed)
		wantEqual(t, "runs", runs, 3)
		wantEqual(t, "priority", curfew.PriorityOf(ctx), curfew.PriorityLow)
		wantEqual(t, "request marked", ticket.Spent(), false)
		synctest.Sleep(timeLeft(ctx))
		wantEqual(t, "error", ctx.Err(), context.DeadlineExceeded)
	})
}

func TestTheContextEndsWithTheFunctionUnlessOpened(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := curfew.NewDependency("d", curfew.Policy{Timeout: time.Second})
		identity := func(ctx context.Context) (context.Context, error) { return ctx, nil }
		ctx, _ := curfew.Do(t.Context(), d, identity)
		wantEqual(t, "after Do", ctx.Err(), context.Canceled)

		ctx, release, _ := curfew.Open(t.Context(), d, identity)
		wantEqual(t, "after Open", ctx.Err(), nil)
		wantEqual(t, "in flight", d.Stats().InFlight, 1)
		release()
		release()
		wantEqual(t, "after release", ctx.Err(), context.Canceled)
		wantEqual(t, "in flight", d.Stats().InFlight, 0)

		ctx, _, _ = curfew.OpenIdempotent(t.Context(), d, identity)
		<-ctx.Done()
		synctest.Wait()
		wantEqual(t, "never released", ctx.Err(), context.DeadlineExceeded)
		wantEqual(t, "in flight", d.Stats().InFlight, 0)
	})
}

func TestRowsFromDoFailLoudly(t *testing.T) {
	_, err := curfew.Do(t.Context(), curfew.NewDependency("d", curfew.Policy{}), func(context.Context) (*sql.Rows, error) {
		return new(sql.Rows), nil
	})
	if err == nil || !strings.Contains(err.Error(), "curfew.Open") {
		t.Fatalf("error = %v, want one that names Open", err)
	}
}

func TestASuccessAllocatesOnce(t *testing.T) {
	d := curfew.NewDependency("d", curfew.Policy{})
	wantEqual(t, "allocations", testing.AllocsPerRun(100, func() { _ = callIdempotent(t.Context(), d, succeed) }), 1)
}
