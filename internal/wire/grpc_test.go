package wire

import (
	"slices"
	"testing"
	"time"
)

func TestEveryGRPCCodeHasAnOutcome(t *testing.T) {
	failures := []int{-1, 1, 2, 4, 13, 14, 15, 17}
	for code := -1; code <= 17; code++ {
		want := GRPCVerdict{Outcome: GRPCAnswered}
		if slices.Contains(failures, code) {
			want = GRPCVerdict{Outcome: GRPCFailed, Final: code == 15}
		}
		if got := JudgeGRPC(code, nil); got != want {
			t.Errorf("code %d reads as %+v, want %+v", code, got, want)
		}
	}
}

func TestGRPCTrailers(t *testing.T) {
	for _, tc := range []struct {
		code    int
		trailer []string
		want    GRPCVerdict
	}{
		{0, []string{Outcome, OutcomeNotRun}, GRPCVerdict{Outcome: GRPCAnswered}},
		{14, []string{GRPCPushback, "250"}, GRPCVerdict{Outcome: GRPCFailed, RetryAfter: 250 * time.Millisecond}},
		{14, []string{GRPCPushback, "-1"}, GRPCVerdict{Outcome: GRPCFailed, Spent: true}},
		{14, []string{GRPCPushback, "soon"}, GRPCVerdict{Outcome: GRPCFailed, Spent: true}},
		{14, []string{GRPCPushback, "1", GRPCPushback, "2"}, GRPCVerdict{Outcome: GRPCFailed, Spent: true}},
		{14, []string{Retry, RetryNo}, GRPCVerdict{Outcome: GRPCFailed, Spent: true}},
		{14, []string{"X-Envoy-Overloaded", "true"}, GRPCVerdict{Outcome: GRPCRefused, Spent: true}},
		{8, []string{GRPCPushback, "0"}, GRPCVerdict{Outcome: GRPCRefused}},
		{5, []string{GRPCPushback, "0"}, GRPCVerdict{Outcome: GRPCAnswered}},
		{14, []string{Outcome, OutcomeNotRun}, GRPCVerdict{Outcome: GRPCNotRun, Unsent: true}},
		{14, []string{Outcome, OutcomeNotRun, Outcome, "ran"}, GRPCVerdict{Outcome: GRPCFailed}},
		{4, []string{Outcome, OutcomeNotRun}, GRPCVerdict{Outcome: GRPCRefused, Unsent: true, Late: true}},
		{14, []string{Outcome, OutcomeNotRun, "Retry-After", "1"}, GRPCVerdict{Outcome: GRPCRefused, Unsent: true, Spent: true, RetryAfter: time.Second}},
	} {
		if got := JudgeGRPC(tc.code, header(tc.trailer...)); got != tc.want {
			t.Errorf("code %d with %q reads as %+v, want %+v", tc.code, tc.trailer, got, tc.want)
		}
	}
}

func FuzzGRPCPushback(f *testing.F) {
	for _, seed := range []string{"", "0", "250", "-1", "2147483648", "1e3"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		v := JudgeGRPC(grpcUnavailable, header(GRPCPushback, value))
		if v.Outcome != GRPCFailed || v.Unsent || v.RetryAfter < 0 || v.Spent && v.RetryAfter != 0 {
			t.Errorf("pushback %q reads as %+v", value, v)
		}
	})
}
