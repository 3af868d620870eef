package check_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/curfew-go/curfew/internal/check"
)

// A style gives the keys of the i-th of n services, and those of its calls.
type style func(i, n int) (service, call string)

func atDefaults(int, int) (service, call string) { return "", "" }

// sound services each leave a second more than their callees may take.
func sound(i, n int) (service, call string) {
	return fmt.Sprintf("timeout: %ds, latency: {median: 1ms, p99: 5ms},", 2*(n-i)),
		fmt.Sprintf("timeout: %ds, retry: {attempts: 2, pause: 5ms}", 2*(n-i)-1)
}

// naive services break several rules at every call.
func naive(int, int) (service, call string) {
	return "plain: true, timeout: 1s,", "timeout: 2s, retry: {attempts: 4}"
}

// ladder returns n services that each call the next ten at once, so that
// nearly 2^n paths lead to the last.
func ladder(n int, keys style) string {
	var b strings.Builder
	b.WriteString("services:\n")
	for i := range n {
		service, call := keys(i, n)
		fmt.Fprintf(&b, "  s%d: {%s calls: [\n", i, service)
		for to := i + 1; to <= min(i+10, n-1); to++ {
			fmt.Fprintf(&b, "    {to: s%d, parallel: %v, %s},\n", to, to > i+1, call)
		}
		b.WriteString("  ]}\n")
	}
	return b.String()
}

func TestSoundSystemsGetNoFinding(t *testing.T) {
	wantNoFinding(t, ladder(100, atDefaults))
	wantNoFinding(t, ladder(100, sound))
}

func TestCurfewsDefaultsGetNoFindingOnAnyGraph(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(among ...string) string { return among[random.IntN(len(among))] }
	for range 200 {
		text, n := "services:\n", 2+random.IntN(6)
		for i := range n {
			text += fmt.Sprintf("  s%d: {%s %s %s calls: [", i,
				pick("", "rate: 500,", "rate: 20, deadline: 5s,"), pick("", "workers: 10,"), pick("", "latency: {median: 2ms, p99: 40ms},"))
			for to := i + 1; to < n; to += 1 + random.IntN(3) {
				text += fmt.Sprintf("{to: s%d, %s}, ", to, pick("", "times: 2", "fanOut: 20", "idempotent: false", "hedge: {}", "optional: true, fallback: true"))
			}
			text += "]}\n"
		}
		wantNoFinding(t, text)
	}
}

// Memory stands in for time, which a busy machine would distort.
func TestWorkGrowsWithTheCallsAndNotWithThePaths(t *testing.T) {
	allocated := func(n int) float64 {
		text := ladder(n, naive)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		r := run(t, text)
		runtime.ReadMemStats(&after)
		if len(r.Findings) < len(r.Calls) || slices.ContainsFunc(r.Findings, func(f check.Finding) bool { return len(f.Path) > 13 }) {
			t.Errorf("%d findings on %d calls, or a path that is not cut short", len(r.Findings), len(r.Calls))
		}
		return float64(after.TotalAlloc - before.TotalAlloc)
	}
	if growth := allocated(400) / allocated(100); growth > 5 {
		t.Errorf("4 times the services take %.1f times the memory", growth)
	}
}

func TestOnlySomeOfTooManyPathsAreListed(t *testing.T) {
	if paths, all := run(t, ladder(5, sound)).Paths(1000); len(paths) != 8 || !all {
		t.Errorf("%d paths and %v, want all 8", len(paths), all)
	}
	r := run(t, ladder(100, sound))
	paths, all := r.Paths(1000)
	if all || len(paths) != 10 {
		t.Fatalf("%d paths and %v, want one through each of the 10 last calls", len(paths), all)
	}
	if got, want := paths[0][len(paths[0])-1].Budget, service(t, r, "s99").Budget; got != want {
		t.Errorf("the first path ends with %v, want the tightest budget of %v", got, want)
	}
}

func BenchmarkRun(b *testing.B) {
	for _, system := range []struct {
		name string
		keys style
	}{{"sound", sound}, {"naive", naive}} {
		for _, n := range []int{1000, 2000, 4000} {
			b.Run(fmt.Sprintf("%s/%d", system.name, n), func(b *testing.B) {
				text := ladder(n, system.keys)
				b.ReportAllocs()
				for b.Loop() {
					run(b, text)
				}
			})
		}
	}
}
