package curfew_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curfew-go/curfew"
)

func returning(err error) fn { return func(context.Context) (int, error) { return 0, err } }

func TestWhatIsRepeated(t *testing.T) {
	errClassified := errors.New("classified")
	policy := curfew.Policy{Classify: func(err error) curfew.Outcome {
		if errors.Is(err, errClassified) {
			return curfew.OutcomeNotRun
		}
		return 0
	}}
	for name, tc := range map[string]struct {
		err            error
		do, idempotent int // runs
	}{
		"unmarked":            {errBoom, 1, 3},
		"not run":             {curfew.NotRun(errBoom), 3, 3},
		"wrapped not run":     {fmt.Errorf("dial: %w", curfew.NotRun(errBoom)), 3, 3},
		"partly not run":      {errors.Join(curfew.NotRun(errBoom), errBoom), 1, 3},
		"permanent":           {curfew.Permanent(errBoom), 1, 1},
		"no rows":             {sql.ErrNoRows, 1, 1},
		"no file":             {&fs.PathError{Err: fs.ErrNotExist}, 1, 1},
		"retry after":         {curfew.RetryAfter(errBoom, time.Second), 1, 3},
		"not run, and paced":  {curfew.RetryAfter(curfew.NotRun(errBoom), time.Second), 3, 3},
		"retry far too late":  {curfew.RetryAfter(errBoom, time.Hour), 1, 1},
		"classified":          {errClassified, 3, 3},
		"marked as permanent": {curfew.Permanent(errClassified), 1, 1},
	} {
		bubble(t, name, func(t *testing.T) {
			var do, idempotent int
			err := call(t.Context(), curfew.NewDependency("d", policy), counted(&do, returning(tc.err)))
			_ = callIdempotent(t.Context(), curfew.NewDependency("d", policy), counted(&idempotent, returning(tc.err)))
			wantEqual(t, "runs under Do", do, tc.do)
			wantEqual(t, "runs under DoIdempotent", idempotent, tc.idempotent)
			wantEqual(t, "wraps the cause", errors.Is(err, tc.err), true)
		})
	}
}

func TestAProperAnswerIsReturnedAsItIs(t *testing.T) {
	wantEqual(t, "error", call(t.Context(), curfew.NewDependency("d", curfew.Policy{}), returning(sql.ErrNoRows)), sql.ErrNoRows)
	wantEqual(t, "marked nil", errors.Join(curfew.Permanent(nil), curfew.NotRun(nil), curfew.RetryAfter(nil, 1)), nil)
}

func TestNotRunHoldsOnlyForTheCallThatSaidSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inner, outer, runs := curfew.NewDependency("inner", curfew.Policy{}), curfew.NewDependency("outer", curfew.Policy{}), 0
		err := call(t.Context(), outer, counted(&runs, func(ctx context.Context) (int, error) {
			err := call(ctx, inner, returning(curfew.NotRun(errBoom)))
			wantEqual(t, "inner says it did not run", strings.Contains(err.Error(), "did not run"), true)
			return 0, err
		}))
		wantEqual(t, "runs", runs, 1)
		if text := err.Error(); !strings.Contains(text, "may have run") || strings.Contains(text, "did not run") {
			t.Errorf("outer error = %q", text)
		}
	})
}

func TestMayHaveRunSticksAcrossAttempts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runs := 0
		err := callIdempotent(t.Context(), curfew.NewDependency("d", curfew.Policy{}), counted(&runs, func(context.Context) (int, error) {
			if runs == 1 {
				return 0, errBoom
			}
			return 0, curfew.NotRun(errBoom)
		}))
		wantEqual(t, "may have run", wantReason(t, err, curfew.ReasonFailed).MayHaveRun, true)
	})
}

func TestAnAttemptTimeoutAboveStillLeadsToARetry(t *testing.T) {
	bubble(t, "nested", func(t *testing.T) {
		outer := curfew.NewDependency("outer", curfew.Policy{AttemptTimeout: 100 * ms})
		for _, tc := range []struct {
			inner curfew.Policy
			want  int
		}{
			{curfew.Policy{Breaker: curfew.Breaker{Off: true}}, 3},
			{curfew.Policy{Timeout: 50 * ms}, 1}, // its own limit, so its own failure
		} {
			inner, runs := curfew.NewDependency("inner", tc.inner), 0
			outer.ForceClosed()
			_ = callIdempotent(t.Context(), outer, func(ctx context.Context) (int, error) {
				return curfew.DoIdempotent(ctx, inner, counted(&runs, hang))
			})
			wantEqual(t, "runs", runs, tc.want)
		}
	})
	bubble(t, "across a hop", func(t *testing.T) {
		for _, tc := range []struct {
			admission curfew.Admission
			policy    curfew.Policy
			spent     bool
		}{
			{spent: false},
			{admission: curfew.Admission{Timeout: 50 * ms}, spent: true},
			{policy: curfew.Policy{Timeout: 50 * ms}, spent: true},
			{policy: curfew.Policy{AttemptTimeout: 60 * ms}, spent: true},
		} {
			ticket, err := curfew.NewGate(tc.admission).Admit(t.Context(), curfew.Request{Timeout: 100 * ms, HasTimeout: true})
			if err != nil {
				t.Fatal(err)
			}
			_ = callIdempotent(ticket.Context(), curfew.NewDependency("d", tc.policy), hang)
			wantEqual(t, "spent", ticket.Spent(), tc.spent)
			ticket.End(false)
		}
	})
}

func TestNestedCallsRetryAtOneLayer(t *testing.T) {
	for name, tc := range map[string]struct {
		inner            curfew.Retry
		call             func(context.Context, *curfew.Dependency, fn) error
		outerRuns, total int
	}{
		"next to the failure":          {curfew.Retry{}, callIdempotent, 1, 3},
		"at the top":                   {curfew.Retry{Off: true}, callIdempotent, 3, 3},
		"where it is known to be safe": {curfew.Retry{}, call, 3, 3},
	} {
		bubble(t, name, func(t *testing.T) {
			var outerRuns, total int
			inner := curfew.NewDependency("inner", curfew.Policy{Retry: tc.inner})
			_ = callIdempotent(t.Context(), curfew.NewDependency("outer", curfew.Policy{}), counted(&outerRuns, func(ctx context.Context) (int, error) {
				return 0, tc.call(ctx, inner, counted(&total, fail))
			}))
			wantEqual(t, "outer runs", outerRuns, tc.outerRuns)
			wantEqual(t, "inner runs", total, tc.total)
		})
	}
}

func TestPausesGrowUpToTheCap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var longest time.Duration
		d := curfew.NewDependency("d", curfew.Policy{
			Timeout: 24 * time.Hour,
			Retry:   curfew.Retry{Attempts: 1000, Pause: time.Second, MaxPause: 30 * time.Second, Budget: curfew.Budget{Off: true}},
			Breaker: curfew.Breaker{Off: true},
			OnEvent: func(_ context.Context, e curfew.Event) {
				if e.Kind != curfew.EventRetry {
					return
				}
				if window := time.Second << min(e.Attempt-1, 5); e.Duration < 0 || e.Duration > min(window, 30*time.Second) {
					t.Errorf("pause %d = %v", e.Attempt, e.Duration)
				}
				longest = max(longest, e.Duration)
			},
		})
		wantEqual(t, "attempts", wantReason(t, callIdempotent(t.Context(), d, fail), curfew.ReasonFailed).Attempts, 1000)
		wantEqual(t, "pauses reach the cap", longest > 29*time.Second, true)
	})
}

func TestARetryThatCannotFinishIsNotMade(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		err := callIdempotent(within(t, time.Second), curfew.NewDependency("d", curfew.Policy{}), after(600*ms, fail))
		wantEqual(t, "why", wantReason(t, err, curfew.ReasonFailed).NotRepeated, "too little time is left")
		wantEqual(t, "duration", time.Since(start), 600*ms)
	})
}

func TestACallerCanLeaveDuringAPauseWhichHoldsNoSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, start := curfew.NewDependency("d", curfew.Policy{}), time.Now()
		time.AfterFunc(500*ms, func() { wantEqual(t, "in flight", d.Stats().InFlight, 0) })
		err := callIdempotent(leavingAfter(t, time.Second), d, returning(curfew.RetryAfter(errBoom, 5*time.Second)))
		wantEqual(t, "phase", wantReason(t, err, curfew.ReasonCanceled).Phase, curfew.PhasePause)
		wantEqual(t, "duration", time.Since(start), time.Second)
		wantEqual(t, "tokens", d.Stats().RetryTokens, 10)
	})
}

// Case C31.
func TestTheBudgetLimitsRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := curfew.NewDependency("d", curfew.Policy{Breaker: curfew.Breaker{Off: true}})
		retriesOf := func(calls int, f fn) uint64 {
			before := d.Stats().Retries
			for range calls {
				_ = callIdempotent(t.Context(), d, f)
			}
			return d.Stats().Retries - before
		}
		wantEqual(t, "retries of 1,000 failing calls", retriesOf(1000, fail), 10)
		wantEqual(t, "retries of slowly failing calls", retriesOf(100, after(5*time.Second, fail)), 0)
		retriesOf(30, succeed)
		wantEqual(t, "retries after 30 successes", retriesOf(100, fail), 3)
		time.Sleep(time.Minute)
		wantEqual(t, "retries of a quiet client", retriesOf(1, fail), 2)
	})
}
