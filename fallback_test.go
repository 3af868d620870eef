package curfew_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/redis/go-redis/v9"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/curfew-go/curfew"
)

func notFound(context.Context) (int, error) { return 0, sql.ErrNoRows }

// sevenIfLive is a fallback that needs a live context.
func sevenIfLive(ctx context.Context, _ error) (int, error) { return 7, ctx.Err() }

func callingUnder(d *curfew.Dependency, f fn) fn {
	return func(ctx context.Context) (int, error) { return curfew.Do(ctx, d, f) }
}

// Case C34.
func TestFallbackRunsWhenTheDeadlineEndsAHungCall(t *testing.T) {
	for name, c := range map[string]struct{ deadline, policy, reserve, want time.Duration }{
		"the caller's deadline": {deadline: 100 * ms, want: 90 * ms},
		"the policy's timeout":  {policy: 100 * ms, want: 100 * ms},
		"a long timeout":        {policy: time.Minute, want: time.Minute},
		"a long deadline":       {deadline: time.Minute, want: 59 * time.Second},
		"a given reserve":       {deadline: 100 * ms, reserve: 40 * ms, want: 60 * ms},
		"only the reserve left": {deadline: 30 * ms, reserve: 40 * ms, want: 0},
	} {
		bubble(t, name, func(t *testing.T) {
			ctx, start := t.Context(), time.Now()
			if c.deadline > 0 {
				ctx = within(t, c.deadline)
			}
			d := curfew.NewDegradation("stock", curfew.DegradationOptions{Reserve: c.reserve})
			got, err := curfew.Fallback(ctx, d, callingUnder(curfew.NewDependency("stock", curfew.Policy{Timeout: c.policy}), hang), sevenIfLive)
			if err != nil || got.Value != 7 || !got.Degraded {
				t.Fatalf("Fallback = %+v, %v", got, err)
			}
			wantEqual(t, "may have run", wantReason(t, got.Cause, curfew.ReasonTimeout).MayHaveRun, c.want > 0)
			wantEqual(t, "time", time.Since(start), c.want)
		})
	}
}

func TestFallbackKeepsBackTimeAfterALongUpload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ticket, err := curfew.NewGate(curfew.Admission{}).Admit(t.Context(), curfew.Request{Timeout: time.Second, HasTimeout: true, Upload: true})
		wantEqual(t, "refusal", err, nil)
		defer ticket.End(true)
		for range 10 {
			ticket.Received()
			time.Sleep(500 * ms)
		}
		ticket.Received()
		start, d := time.Now(), curfew.NewDegradation("store", curfew.DegradationOptions{})
		got, err := curfew.Fallback(ticket.Context(), d, callingUnder(curfew.NewDependency("store", curfew.Policy{}), hang), sevenIfLive)
		wantEqual(t, "degraded", err == nil && got.Degraded, true)
		wantEqual(t, "time", time.Since(start), 900*ms)
	})
}

// Case C35.
func TestBreakerCountsFailuresThatAFallbackAnswers(t *testing.T) {
	for name, f := range map[string]fn{"errors": fail, "hangs": hang} {
		bubble(t, name, func(t *testing.T) {
			var log bytes.Buffer
			heard := 0
			d := curfew.NewDegradation("stock", curfew.DegradationOptions{
				Logger:     slog.New(slog.NewTextHandler(&log, nil)),
				OnDegraded: func(context.Context, string, error) { heard++ },
			})
			stock := curfew.NewDependency("stock", curfew.Policy{})
			for range 50 {
				got, err := curfew.Fallback(within(t, 100*ms), d, callingUnder(stock, f), sevenIfLive)
				wantEqual(t, "degraded", err == nil && got.Degraded, true)
			}
			wantBreaker(t, stock, curfew.BreakerOpen)
			wantEqual(t, "stats", d.Stats(), curfew.DegradationStats{Name: "stock", Degraded: 50})
			wantEqual(t, "hook calls", heard, 50)
			wantEqual(t, "log lines", strings.Count(log.String(), "answer degraded"), 1)
		})
	}
}

func TestFallbackCoversFailuresOnly(t *testing.T) {
	errDeclined := errors.New("card declined")
	giving := func(err error) fn { return func(context.Context) (int, error) { return 0, err } }
	for name, c := range map[string]struct {
		f       fn
		covered bool
	}{
		"a success":               {f: succeed},
		"no rows":                 {f: notFound},
		"a permanent error":       {f: giving(curfew.Permanent(errBoom))},
		"a classified error":      {f: giving(errDeclined)},
		"a caller who left":       {f: hang},
		"a plain error":           {f: fail, covered: true},
		"a socket that is absent": {f: giving(&curfew.Error{Err: fs.ErrNotExist}), covered: true},
	} {
		bubble(t, name, func(t *testing.T) {
			d := curfew.NewDegradation("pay", curfew.DegradationOptions{Classify: func(err error) curfew.Outcome {
				if errors.Is(err, errDeclined) {
					return curfew.OutcomeAnswered
				}
				return 0
			}})
			got, _ := curfew.Fallback(leavingAfter(t, ms), d, c.f, func(context.Context, error) (int, error) { return 7, nil })
			wantEqual(t, "degraded", got.Degraded, c.covered)
		})
	}
}

func TestFallbackDoesNotCoverTheAnswerOfAProtocol(t *testing.T) {
	d := curfew.NewDegradation("stock", curfew.DegradationOptions{})
	for cause, covered := range map[error]bool{
		status.Error(codes.NotFound, ""):          false,
		status.Error(codes.PermissionDenied, ""):  false,
		status.Error(codes.Unavailable, ""):       true,
		status.Error(codes.Unknown, ""):           true,
		status.Error(codes.ResourceExhausted, ""): true,
		redis.Nil:                      false,
		redis.ErrClosed:                true,
		&pgconn.PgError{Code: "23505"}: false,
		&pgconn.PgError{Code: "42501"}: false,
		&pgconn.PgError{Code: "57P01"}: true,
		&curfew.Error{Err: redis.Nil}:  true,
		oddStatus{}:                    true,
	} {
		for _, err := range []error{cause, fmt.Errorf("stock: %w", cause)} {
			got, _ := curfew.Fallback(t.Context(), d, func(context.Context) (int, error) { return 0, err }, sevenIfLive)
			if got.Degraded != covered {
				t.Errorf("for %q, Degraded = %v", err, got.Degraded)
			}
		}
	}
}

// An oddStatus has a method of gRPC's name that is not gRPC's.
type oddStatus struct{}

func (oddStatus) Error() string      { return "odd" }
func (oddStatus) GRPCStatus(int) int { return 5 }

func TestFallbackThatFails(t *testing.T) {
	d := curfew.NewDegradation("pay", curfew.DegradationOptions{})
	_, err := curfew.Fallback(t.Context(), d, fail, func(_ context.Context, cause error) (int, error) { return 0, cause })
	wantEqual(t, "error when declined", err, errBoom)

	// That the fallback did not run must not get the first function repeated.
	runs, errDisk := 0, errors.New("disk full")
	err = call(t.Context(), curfew.NewDependency("outer", curfew.Policy{}), func(ctx context.Context) (int, error) {
		_, err := curfew.Fallback(ctx, d, counted(&runs, fail), func(context.Context, error) (int, error) { return 0, curfew.NotRun(errDisk) })
		return 0, err
	})
	wantEqual(t, "wraps both", errors.Is(err, errBoom) && errors.Is(err, errDisk), true)
	wantEqual(t, "runs", runs, 1)
	wantEqual(t, "stats", d.Stats(), curfew.DegradationStats{Name: "pay", Failed: 2})
}
