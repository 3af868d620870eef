package curfew_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/curfew-go/curfew"
)

func requiredPart(name string, f fn) curfew.Part { return curfew.Required(name, nil, f) }
func optionalPart(name string, f fn) curfew.Part { return curfew.Optional(name, nil, f) }

// gatherIn runs Gather, and checks how long it takes.
func gatherIn(ctx context.Context, t *testing.T, want time.Duration, o curfew.GatherOptions, parts ...curfew.Part) (curfew.Gathered, error) {
	t.Helper()
	start := time.Now()
	got, err := curfew.Gather(ctx, o, parts...)
	wantEqual(t, "time", time.Since(start), want)
	wantEqual(t, "parts accounted for", got.Arrived+len(got.Missing), len(parts))
	return got, err
}

func TestGatherGivesWhatArrivedInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := curfew.NewDegradation("page", curfew.DegradationOptions{})
		ctx := within(t, 100*ms)
		title, count, late, broken := "", 0, -1, -1
		got, err := gatherIn(ctx, t, 90*ms, curfew.GatherOptions{Degradation: d},
			curfew.Optional("late", &late, hang),
			curfew.Required("title", &title, func(context.Context) (string, error) { return "kettle", nil }),
			curfew.Optional("count", &count, after(50*ms, succeed)),
			curfew.Optional("broken", &broken, fail))
		if err != nil || ctx.Err() != nil || title != "kettle" || count != 1 || late != -1 || broken != -1 {
			t.Fatalf("got %q, %d, %d, %d, %v", title, count, late, broken, err)
		}
		wantEqual(t, "late", got.Err("late").Error(), "curfew: work timed out (the caller's deadline: 90ms); it may have run")
		wantEqual(t, "broken", got.Missing[1], curfew.MissingPart{Index: 3, Name: "broken", Err: errBoom})
		wantEqual(t, "count", got.Err("count"), nil)

		_, _ = curfew.Gather(ctx, curfew.GatherOptions{Degradation: d}, optionalPart("a", succeed))
		_, _ = curfew.Gather(ctx, curfew.GatherOptions{Degradation: d}, requiredPart("a", fail))
		wantEqual(t, "stats", d.Stats(), curfew.DegradationStats{Name: "page", Full: 1, Degraded: 1, Failed: 1})
	})
}

func TestGatherDeadline(t *testing.T) {
	bubble(t, "15s by default", func(t *testing.T) {
		_, err := gatherIn(t.Context(), t, 15*time.Second, curfew.GatherOptions{}, requiredPart("a", hang))
		wantEqual(t, "error", wantReason(t, err, curfew.ReasonTimeout).Error(),
			`curfew: work timed out (GatherOptions.Timeout: 15s); it may have run; cause: required part "a" is late`)
	})
	bubble(t, "nothing is kept back when every part is required", func(t *testing.T) {
		_, err := gatherIn(within(t, 100*ms), t, 99*ms, curfew.GatherOptions{}, requiredPart("a", after(99*ms, succeed)))
		wantEqual(t, "error", err, nil)
	})
	bubble(t, "a required part may use the time kept back from optional ones", func(t *testing.T) {
		runs := 0
		got, err := gatherIn(within(t, 100*ms), t, 99*ms, curfew.GatherOptions{MaxConcurrent: 2},
			requiredPart("a", after(99*ms, succeed)), optionalPart("b", hang), optionalPart("c", counted(&runs, succeed)))
		synctest.Wait()
		wantEqual(t, "error", err, nil)
		wantEqual(t, "b", got.Err("b").Error(), "curfew: work timed out (the caller's deadline: 90ms); it may have run")
		wantEqual(t, "c may have run", wantReason(t, got.Err("c"), curfew.ReasonTimeout).MayHaveRun, false)
		wantEqual(t, "runs of c", runs, 0)

		_, err = gatherIn(within(t, 100*ms), t, 100*ms, curfew.GatherOptions{}, requiredPart("a", hang), optionalPart("b", hang))
		wantEqual(t, "limit", wantReason(t, err, curfew.ReasonTimeout).Limit, "100ms")
	})
	bubble(t, "an earlier Timeout is used in full, and times calls out", func(t *testing.T) {
		d := curfew.NewDependency("a", curfew.Policy{})
		_, err := gatherIn(within(t, time.Second), t, 100*ms, curfew.GatherOptions{Timeout: 100 * ms},
			optionalPart("a", func(ctx context.Context) (int, error) { return curfew.Do(ctx, d, hang) }))
		synctest.Wait()
		wantEqual(t, "error", err, nil)
		wantEqual(t, "timeouts", d.Stats().TimedOut, 1)
	})
	bubble(t, "a caller who leaves gets no result", func(t *testing.T) {
		_, err := gatherIn(leavingAfter(t, ms), t, ms, curfew.GatherOptions{}, optionalPart("a", hang))
		wantReason(t, err, curfew.ReasonCanceled)
	})
	bubble(t, "nothing starts too late", func(t *testing.T) {
		runs := 0
		_, err := gatherIn(within(t, 0), t, 0, curfew.GatherOptions{}, requiredPart("a", counted(&runs, succeed)))
		synctest.Wait()
		wantEqual(t, "may have run", wantReason(t, err, curfew.ReasonTimeout).MayHaveRun, false)
		wantEqual(t, "runs", runs, 0)
	})
}

func TestGatherFailsWithARequiredPart(t *testing.T) {
	bubble(t, "at once", func(t *testing.T) {
		got, err := gatherIn(t.Context(), t, ms, curfew.GatherOptions{}, optionalPart("a", hang), requiredPart("b", after(ms, fail)))
		wantEqual(t, "cause kept", errors.Is(wantReason(t, err, curfew.ReasonFailed), errBoom), true)
		wantReason(t, got.Err("a"), curfew.ReasonCanceled)
	})
	bubble(t, "without passing for not run", func(t *testing.T) {
		charges := 0
		unsent := func(context.Context) (int, error) { return 0, curfew.NotRun(errBoom) }
		err := call(t.Context(), curfew.NewDependency("outer", curfew.Policy{}), func(ctx context.Context) (int, error) {
			_, err := curfew.Gather(ctx, curfew.GatherOptions{}, requiredPart("charge", counted(&charges, succeed)), requiredPart("mail", after(ms, unsent)))
			return 0, err
		})
		wantEqual(t, "may have run", wantReason(t, err, curfew.ReasonFailed).MayHaveRun, true)
		wantEqual(t, "charges", charges, 1)
	})
	bubble(t, "keeping a proper answer", func(t *testing.T) {
		_, err := curfew.Gather(t.Context(), curfew.GatherOptions{}, requiredPart("a", notFound))
		if _, failure := errors.AsType[*curfew.Error](err); failure || !errors.Is(err, sql.ErrNoRows) {
			t.Errorf("error = %v", err)
		}
	})
}

func TestGatherQuorum(t *testing.T) {
	two := curfew.GatherOptions{Quorum: 2}
	bubble(t, "returns when reached", func(t *testing.T) {
		got, err := gatherIn(t.Context(), t, 2*ms, two, optionalPart("a", after(ms, succeed)), optionalPart("b", hang), optionalPart("c", after(2*ms, succeed)))
		wantEqual(t, "error", err, nil)
		wantEqual(t, "b", got.Err("b").Error(), "curfew: work was canceled; it may have run; cause: the quorum was reached without it")
	})
	bubble(t, "fails when out of reach", func(t *testing.T) {
		_, err := gatherIn(t.Context(), t, ms, two, optionalPart("a", hang), optionalPart("b", fail), optionalPart("c", after(ms, fail)))
		wantEqual(t, "cause", wantReason(t, err, curfew.ReasonFailed).Err.Error(), `2 of 3 parts failed, leaving no quorum of 2; part "b": boom`)
	})
	bubble(t, "starts every part however soon it is reached", func(t *testing.T) {
		var writes atomic.Int32
		write := optionalPart("replica", func(context.Context) (int, error) { return int(writes.Add(1)), nil })
		_, _ = gatherIn(t.Context(), t, 0, two, slices.Repeat([]curfew.Part{write}, 50)...)
		synctest.Wait()
		wantEqual(t, "writes", writes.Load(), 50)
	})
}

func TestGatherBoundsParallelism(t *testing.T) {
	bubble(t, "by default", func(t *testing.T) {
		parts := slices.Repeat([]curfew.Part{requiredPart("a", after(ms, succeed))}, 2500)
		_, err := gatherIn(t.Context(), t, 3*ms, curfew.GatherOptions{}, parts...)
		wantEqual(t, "error", err, nil)
	})
	bubble(t, "required parts first", func(t *testing.T) {
		got, err := gatherIn(t.Context(), t, time.Second, curfew.GatherOptions{MaxConcurrent: 1, Timeout: time.Second},
			optionalPart("a", hang), optionalPart("b", succeed), requiredPart("c", succeed))
		wantEqual(t, "error", err, nil)
		wantEqual(t, "a may have run", wantReason(t, got.Err("a"), curfew.ReasonTimeout).MayHaveRun, true)
		wantEqual(t, "b may have run", wantReason(t, got.Err("b"), curfew.ReasonTimeout).MayHaveRun, false)
	})
}

func TestGatherRaisesAPanicInItsCaller(t *testing.T) {
	var log bytes.Buffer
	o := curfew.GatherOptions{Timeout: time.Second, Degradation: curfew.NewDegradation("page",
		curfew.DegradationOptions{Logger: slog.New(slog.NewTextHandler(&log, nil))})}
	bubble(t, "with its value", func(t *testing.T) {
		defer func() { wantEqual[any](t, "panic", recover(), errBoom) }()
		_, _ = curfew.Gather(t.Context(), o, requiredPart("a", hang), optionalPart("b", func(context.Context) (int, error) { panic(errBoom) }))
	})
	bubble(t, "or only logs a late one", func(t *testing.T) {
		_, _ = gatherIn(t.Context(), t, time.Second, o, requiredPart("a", func(context.Context) (int, error) {
			time.Sleep(2 * time.Second)
			panic("late")
		}))
		time.Sleep(time.Minute)
	})
	bubble(t, "and likewise Goexit", func(t *testing.T) {
		go func() {
			_, _ = curfew.Gather(t.Context(), o, optionalPart("a", func(context.Context) (int, error) { runtime.Goexit(); return 0, nil }))
			t.Error("Gather returned")
		}()
		time.Sleep(time.Minute)
	})
	if text := log.String(); !strings.Contains(text, "panic=boom") || !strings.Contains(text, "panic=late") || !strings.Contains(text, "gather_test.go") {
		t.Errorf("log = %s", text)
	}
}

func TestGatherRefusesBadInput(t *testing.T) {
	gather := func(o curfew.GatherOptions, parts ...curfew.Part) error {
		_, err := curfew.Gather(t.Context(), o, parts...)
		return err
	}
	rows := func(context.Context) (*sql.Rows, error) { return new(sql.Rows), nil }
	for want, err := range map[string]error{
		"GatherOptions.Timeout is -1ms":   gather(curfew.GatherOptions{Timeout: -ms}),
		"GatherOptions.Quorum is 2":       gather(curfew.GatherOptions{Quorum: 2}, optionalPart("a", succeed)),
		`part 0 ("a") of Gather has no f`: gather(curfew.GatherOptions{}, optionalPart("a", nil)),
		"returned rows or a transaction":  gather(curfew.GatherOptions{}, curfew.Required("a", nil, rows)),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %q", err, want)
		}
	}
	wantEqual(t, "error with no parts", gather(curfew.GatherOptions{}), nil)
}

// The parts ignore their context, so each late one tries to store its value.
func TestGatherStoresExactlyWhatItReports(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(1, 8).Draw(t, "parts")
		o := curfew.GatherOptions{Timeout: 5 * ms, Quorum: rapid.IntRange(0, n).Draw(t, "quorum"), MaxConcurrent: rapid.IntRange(1, n).Draw(t, "limit")}
		var running, excess atomic.Int32
		values, required, parts := make([]int, n), make([]bool, n), make([]curfew.Part, n)
		for i := range parts {
			delay, f := time.Duration(rapid.IntRange(0, 7).Draw(t, "delay"))*ms, rapid.SampledFrom([]fn{succeed, succeed, fail}).Draw(t, "end")
			newPart := curfew.Optional[int]
			if required[i] = rapid.Bool().Draw(t, "required"); required[i] {
				newPart = curfew.Required[int]
			}
			parts[i] = newPart(strconv.Itoa(i), &values[i], func(ctx context.Context) (int, error) {
				defer running.Add(-1)
				if int(running.Add(1)) > o.MaxConcurrent {
					excess.Add(1)
				}
				time.Sleep(delay)
				return f(ctx)
			})
		}
		patience := time.Duration(rapid.IntRange(1, 9).Draw(t, "patience")) * ms
		o.Degradation = curfew.NewDegradation("page", curfew.DegradationOptions{Reserve: 2 * ms})
		rapid.SyncTest(t, func(t *rapid.T) {
			ctx, cancel := context.WithTimeout(context.Background(), patience)
			defer cancel()
			start := time.Now()
			got, err := curfew.Gather(ctx, o, parts...)
			took := time.Since(start)
			clear(parts)
			time.Sleep(time.Second)

			enough := got.Arrived >= o.Quorum
			for i, value := range values {
				if missing := got.Err(strconv.Itoa(i)) != nil; missing != (value == 0) {
					t.Fatalf("part %d has value %d in %+v", i, value, got)
				}
				enough = enough && (value != 0 || !required[i])
			}
			if enough != (err == nil) || took > min(o.Timeout, patience) || excess.Load() > 0 {
				t.Fatalf("Gather = %+v, %v after %v, with %d parts too many", got, err, took, excess.Load())
			}
		})
	})
}
