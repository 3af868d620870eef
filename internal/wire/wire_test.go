package wire

import (
	"math"
	"net/http"
	"testing"
	"time"
)

func header(pairs ...string) http.Header {
	h := http.Header{}
	for i := 0; i < len(pairs); i += 2 {
		h.Add(pairs[i], pairs[i+1])
	}
	return h
}

func TestTimeoutInEveryDialect(t *testing.T) {
	const none, ms = -1, time.Millisecond
	for _, tc := range []struct {
		h    http.Header
		want time.Duration
	}{
		{header(), none},
		{header("Curfew-Timeout-Ms", "250"), 250 * ms},
		{header("Curfew-Timeout-Ms", "0"), 0},
		{header("Curfew-Timeout-Ms", "-1"), none},
		{header("Curfew-Timeout-Ms", "+1"), none},
		{header("Curfew-Timeout-Ms", "1.5"), none},
		{header("Curfew-Timeout-Ms", "abc"), none},
		{header("Curfew-Timeout-Ms", "99999999999999999999"), math.MaxInt64},
		{header("Curfew-Timeout-Ms", "900, 300"), 300 * ms},
		{header("grpc-timeout", "2H"), 2 * time.Hour},
		{header("grpc-timeout", "2M"), 2 * time.Minute},
		{header("grpc-timeout", "2S"), 2 * time.Second},
		{header("grpc-timeout", "2m"), 2 * ms},
		{header("grpc-timeout", "2u"), 2 * time.Microsecond},
		{header("grpc-timeout", "0n"), 0},
		{header("grpc-timeout", "99999999H"), math.MaxInt64},
		{header("grpc-timeout", "123456789m"), none},
		{header("grpc-timeout", "5s"), none},
		{header("Connect-Timeout-Ms", "0"), 0},
		{header("x-envoy-expected-rq-timeout-ms", "15000"), 15 * time.Second},
		{header("x-envoy-expected-rq-timeout-ms", "0"), none},
		{header("x-envoy-upstream-rq-timeout-ms", "40"), 40 * ms},
		{header("X-YaTaxi-Client-TimeoutMs", "70"), 70 * ms},
		{header("Expect-Within", "1.500"), 1500 * ms},
		{header("Expect-Within", "0"), 0},
		{header("Expect-Within", "1e3"), none},
		{header("Expect-Within", "1m3"), none},
		{header("Expect-Within", "2", "grpc-timeout", "junk", "Connect-Timeout-Ms", "700", "Curfew-Timeout-Ms", "800"), 700 * ms},
	} {
		signals := Read(tc.h)
		got := signals.Timeout
		if !signals.HasTimeout {
			got = none
		}
		if got != tc.want {
			t.Errorf("Timeout(%v) = %v, want %v", tc.h, got, tc.want)
		}
	}
}

func TestRepeatInEveryDialect(t *testing.T) {
	for _, tc := range []struct {
		h    http.Header
		want bool
	}{
		{header(Attempt, "1"), false},
		{header(Attempt, "2"), true},
		{header("x-envoy-attempt-count", "1"), false},
		{header("x-envoy-attempt-count", "3", Attempt, "x"), true},
		{header(GRPCPreviousAttempts, "0"), false},
		{header(GRPCPreviousAttempts, "-1"), false},
		{header(GRPCPreviousAttempts, "1"), true},
		{http.Header{Attempt: nil}, false},
	} {
		if got := Read(tc.h).Repeat; got != tc.want {
			t.Errorf("%v: repeat = %v, want %v", tc.h, got, tc.want)
		}
	}
}

func TestRetryAfter(t *testing.T) {
	now := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	date := func(d time.Duration) string { return now.Add(d).Format(http.TimeFormat) }
	for _, tc := range []struct {
		h    http.Header
		want time.Duration
	}{
		{header("Retry-After", "3"), 3 * time.Second},
		{header("Retry-After", "-3"), 0},
		{header("Retry-After", "soon"), 0},
		{header("Retry-After", date(2*time.Second)), 2 * time.Second},
		{header("Retry-After", date(-time.Hour)), 0},
		{header("Retry-After", date(time.Hour+time.Second), "Date", date(time.Hour)), time.Second},
	} {
		if got := RetryAfter(tc.h, now); got != tc.want {
			t.Errorf("RetryAfter(%v) = %v, want %v", tc.h, got, tc.want)
		}
	}
}

func FuzzHeaders(f *testing.F) {
	for _, seed := range []string{"", "0", "250", "1.500", "99999999H", "1, 2", "Wed, 21 Oct 2015 07:28:00 GMT"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		for _, name := range []string{TimeoutMs, "Grpc-Timeout", "X-Envoy-Expected-Rq-Timeout-Ms", "Expect-Within", Attempt} {
			d := Read(http.Header{name: {value}}).Timeout
			if again := Read(header(TimeoutMs, FormatTimeout(d))).Timeout; d < 0 || again != d.Truncate(time.Millisecond) {
				t.Errorf("%s: %q reads as %v, and is passed on as %v", name, value, d, again)
			}
		}
		if d := RetryAfter(header("Retry-After", value, "Date", value), time.Unix(1e9, 0)); d < 0 {
			t.Errorf("Retry-After: %q reads as %v", value, d)
		}
	})
}
