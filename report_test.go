package curfew_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/netip"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curfew-go/curfew"
)

func TestErrorText(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := curfew.NewDependency("stock", curfew.Policy{Timeout: 200 * ms, Retry: curfew.Retry{NoPause: true}})
		wantEqual(t, "timeout", call(t.Context(), d, hang).Error(),
			"curfew: call to stock timed out (Policy.Timeout: 200ms); it may have run; 1 attempt in 200ms")
		wantEqual(t, "failure", call(t.Context(), d, after(ms, fail)).Error(),
			"curfew: call to stock failed; it may have run; 1 attempt in 1ms; not repeated because it is not safe to repeat; cause: boom")
		wantEqual(t, "not run", call(t.Context(), d, after(ms, returning(curfew.NotRun(errBoom)))).Error(),
			"curfew: call to stock failed; it did not run; 3 attempts in 3ms; cause: boom")
		d.ForceOpen()
		wantEqual(t, "refusal", call(t.Context(), d, succeed).Error(),
			"curfew: call to stock was refused by the open breaker (Dependency.ForceOpen); it did not run")
	})
}

// Case C18.
func TestErrorsAndLogsCarryNoCredentials(t *testing.T) {
	for _, cause := range []error{
		&url.Error{Op: "Get", URL: "https://ann:hunter2@stock/items?token=abc&q=a b", Err: errBoom},
		&url.Error{Op: "Get", URL: "/items?token=abc", Err: errBoom},
		errors.New("cannot reach postgres://ann:hunter2@stock/items?password=abc today"),
	} {
		var log strings.Builder
		d := curfew.NewDependency("d", curfew.Policy{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		text := call(t.Context(), d, returning(cause)).Error() + log.String()
		if strings.Contains(text, "hunter2") || strings.Contains(text, "abc") || strings.Count(text, "/items") != 2 {
			t.Errorf("error and log = %s", text)
		}
	}
}

func TestTheLogIsQuietWhenHealthyAndBriefInAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		d := curfew.NewDependency("d", curfew.Policy{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		for i, f := range []fn{succeed, fail, succeed} {
			for range 3000 {
				_ = call(t.Context(), d, f)
				time.Sleep(10 * ms)
			}
			if i == 0 {
				wantEqual(t, "log of a healthy dependency", log.String(), "")
			}
		}
		text := log.String()
		if strings.Count(text, "\n") > 6 || strings.Count(text, "breaker open") != 1 || strings.Count(text, "breaker closed") != 1 ||
			!strings.Contains(text, "more_since_last=999") {
			t.Errorf("log of a 30 s outage:\n%s", text)
		}
	})
}

func TestEventsAndCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var events []string
		d := curfew.NewDependency("d", curfew.Policy{OnEvent: func(_ context.Context, e curfew.Event) {
			events = append(events, fmt.Sprint(e.Kind, " ", e.Attempt, " ", e.Err != nil))
		}})
		runs := 0
		_ = callIdempotent(t.Context(), d, counted(&runs, func(ctx context.Context) (int, error) {
			return after(ms, []fn{fail, succeed}[runs-1])(ctx)
		}))
		_ = call(t.Context(), d, hang)
		wantEqual(t, "events", strings.Join(events, ", "),
			"attempt 1 true, retry 1 true, attempt 2 false, call 2 false, attempt 1 true, call 1 true")
		wantEqual(t, "stats", fmt.Sprintf("%+v", d.Stats()), fmt.Sprintf("%+v", curfew.Stats{
			Name: "d", RetryTokens: 9.1, Latency: ms, Calls: 2, Answered: 1, TimedOut: 1, Attempts: 3, Retries: 1,
		}))
	})
}

// numbers visits every number in the options v, with the name of its field.
func numbers(v reflect.Value, path string, visit func(reflect.Value, string)) {
	switch {
	case v.CanInt(), v.CanFloat():
		visit(v, path)
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			numbers(value, path+"."+field.Name, visit)
		}
	case v.Kind() == reflect.Pointer && !v.IsNil():
		numbers(v.Elem(), path, visit)
	}
}

// Case C58.
func TestEveryNegativeSettingIsRefusedByName(t *testing.T) {
	policy := &curfew.Policy{RateLimit: &curfew.RateLimit{PerSecond: 1}}
	for name, options := range map[string]interface{ Validate() error }{"Policy": policy, "Admission": new(curfew.Admission)} {
		numbers(reflect.ValueOf(options), name, func(v reflect.Value, path string) {
			old := reflect.ValueOf(v.Interface())
			v.Set(reflect.ValueOf(-1).Convert(v.Type()))
			if err := options.Validate(); err == nil || !strings.Contains(err.Error(), path+" is -1") {
				t.Errorf("%s = -1 gives %v", path, err)
			}
			v.Set(old)
		})
	}
}

func TestContradictorySettingsAreRefusedByName(t *testing.T) {
	for field, options := range map[string]interface{ Validate() error }{
		"Policy.Retry.Budget.Ratio":      curfew.Policy{Retry: curfew.Retry{Budget: curfew.Budget{Ratio: 2}}},
		"Policy.Breaker.FailureRate":     curfew.Policy{Breaker: curfew.Breaker{FailureRate: math.NaN()}},
		"Policy.Retry.Pause":             curfew.Policy{Retry: curfew.Retry{Pause: time.Minute, MaxPause: time.Second}},
		"Policy.Margin":                  curfew.Policy{Timeout: time.Second, Margin: time.Second},
		"Policy.RateLimit.PerSecond":     curfew.Policy{RateLimit: &curfew.RateLimit{}},
		"Admission.MinTime":              curfew.Admission{Timeout: time.Second, MinTime: time.Minute},
		"Admission.Trusted[0]":           curfew.Admission{Trusted: []netip.Prefix{{}}},
		`Admission.Routes["/a"].Timeout`: curfew.Admission{Routes: map[string]curfew.Route{"/a": {Timeout: -1}}},
	} {
		if err := options.Validate(); err == nil || !strings.Contains(err.Error(), field+" is ") {
			t.Errorf("wrong %s gives %v", field, err)
		}
	}
	defer func() {
		wantEqual(t, "panic", fmt.Sprint(recover()), "curfew: Policy.Timeout is -1s, but must not be negative")
	}()
	curfew.NewDependency("d", curfew.Policy{Timeout: -time.Second})
}

func TestHugeSettingsDoNotOverflow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := curfew.NewDependency("d", curfew.Policy{
			Timeout: math.MaxInt64, AttemptTimeout: math.MaxInt64, MaxConcurrent: math.MaxInt,
			RateLimit: &curfew.RateLimit{PerSecond: 1e-6, Burst: math.MaxInt},
		})
		wantEqual(t, "attempts", wantReason(t, callIdempotent(t.Context(), d, after(time.Hour, fail)), curfew.ReasonFailed).Attempts, 3)
	})
}
