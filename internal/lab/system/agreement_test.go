package system

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/curfew-go/curfew/internal/check"
	"github.com/curfew-go/curfew/internal/lab"
)

// The checker works its figures out, and the lab counts them. These tests give
// both the same file.

func predictAndBuild(t *testing.T, yaml string) (*System, func(name string) *check.Service) {
	t.Helper()
	s, g, err := checkAndBuild(yaml)
	if err != nil {
		t.Fatal(err)
	}
	return s, func(name string) *check.Service {
		return g.Services[slices.IndexFunc(g.Services, func(s *check.Service) bool { return s.Name == name })]
	}
}

// layers is a chain of a, b, c and db. Each of the first three gets the given
// keys for the service, and for its call.
func layers(a, b, c [2]string) string {
	return fmt.Sprintf(`
lab: {duration: 2s}
services:
  a: {rate: 50, %s calls: [{to: b, %s}]}
  b: {%s calls: [{to: c, %s}]}
  c: {%s calls: [{to: db, %s}]}
  db: {}
`, a[0], a[1], b[0], b[1], c[0], c[1])
}

func TestAmplificationAgreesWithTheChecker(t *testing.T) {
	var (
		plain    = [2]string{"plain: true,", "retry: {attempts: 4}"}
		once     = [2]string{"plain: true,", ""}
		budgeted = [2]string{"plain: true,", "retry: {attempts: 4, budget: {ratio: 0.5}}"}
		covered  = [2]string{"plain: true,", "retry: {attempts: 2}, fallback: true"}
		// The prediction is the worst case, in which no breaker opens.
		free     = [2]string{"", "retry: {attempts: 3, noPause: true, budget: {off: true}}, breaker: {off: true}"}
		leavesIt = [2]string{"", "retry: {off: true}, breaker: {off: true}"}
	)
	const mesh = `---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: db}
spec:
  hosts: [db]
  http:
    - route: [{destination: {host: db}}]
      retries: {attempts: 2, retryOn: 5xx, backoff: 1ms}
`
	for name, tt := range map[string]struct {
		yaml string
		want float64
	}{
		"plain layers multiply":           {layers(plain, plain, plain), 64},
		"a budget":                        {layers(plain, once, budgeted), 6},
		"a fallback hides the failure":    {layers(plain, plain, covered), 2},
		"curfew retries at one hop":       {layers(free, free, free), 3},
		"a hop that leaves it to others":  {layers(free, free, leavesIt), 3},
		"a plain hop loses curfew's word": {layers(plain, free, free), 12},
		"a mesh under a plain service":    {layers(once, once, plain) + mesh, 12},
		"a mesh under curfew":             {layers(free, free, free) + mesh, 9},
	} {
		t.Run(name, func(t *testing.T) {
			s, predicted := predictAndBuild(t, tt.yaml)
			if got := predicted("db").Amplification; got != tt.want {
				t.Errorf("predicted %v×, want %v×", got, tt.want)
			}
			simulate(t, s, "db fails", with).want(t, "load", 0.95*tt.want, 1.05*tt.want)
		})
	}
}

func TestCurfewsDefaultsStayBelowThePredictedAmplification(t *testing.T) {
	s, predicted := predictAndBuild(t, `
lab: {experiments: [{name: flaky, faults: [{service: db, kind: fail, share: 30%}]}]}
services:
  a: {rate: 200, deadline: 1s, timeout: 1s, calls: [{to: b}]}
  b: {calls: [{to: db}]}
  db: {}
`)
	most := predicted("db").Amplification
	simulate(t, s, "flaky", with).want(t, "load", most-0.05, most)
	simulate(t, s, "db fails", with).want(t, "load", 0, most)
}

// A service that never finishes uses up its budget, and the failure then reaches
// the entry point at once.
func TestBudgetsAgreeWithTheChecker(t *testing.T) {
	const file = `
lab:
  duration: 2s
  experiments:
    - {name: shop, faults: [{service: shop, kind: slow, delay: 1h}]}
    - {name: auth, faults: [{service: auth, kind: slow, delay: 1h}]}
    - {name: cart, faults: [{service: cart, kind: slow, delay: 1h}]}
    - {name: tax, faults: [{service: tax, kind: slow, delay: 1h}]}
    - {name: db, faults: [{service: db, kind: slow, delay: 1h}]}
services:
  shop:
    rate: 20
    deadline: 3s
    timeout: 2s
    adaptive: &off {off: true} # or it would queue requests, once they all take so long
    latency: {median: 50ms}
    calls:
      - {to: auth, timeout: 300ms, %[1]s}
      - {to: cart, timeout: 5s, %[1]s}
  auth: {adaptive: *off, latency: {median: 100ms}}
  cart:
    adaptive: *off
    latency: {median: 200ms}
    calls:
      - {to: tax, %[1]s}
      - {to: db, timeout: 10s, %[1]s}
  tax: {adaptive: *off, timeout: 700ms, latency: {median: 400ms}}
  db: {adaptive: *off, latency: {median: 10ms}}
`
	s, g, err := checkAndBuild(fmt.Sprintf(file, "breaker: {off: true}, retry: {off: true}"))
	if err != nil {
		t.Fatal(err)
	}
	paths, _ := g.Paths(100)
	if len(paths) != 3 {
		t.Fatalf("%d paths, want 3", len(paths))
	}
	for _, path := range paths {
		for hops, step := range path {
			predicted := lab.Ms(step.Start + step.Budget)
			simulate(t, s, step.Service.Name, without).want(t, "time to fail", predicted, predicted)
			// The prediction leaves out the margin of 2% that curfew keeps at each hop.
			simulate(t, s, step.Service.Name, with).want(t, "time to fail", predicted*math.Pow(0.98, float64(hops))-1e-6, predicted)
		}
	}
}

func TestFanOutAgreesWithTheChecker(t *testing.T) {
	const goal = 100 * time.Millisecond
	for name, tt := range map[string]struct {
		fanOut  int
		latency string
		want    float64
	}{
		"one in a hundred is slow": {100, "{median: 5ms, slowShare: 1%, slow: 1s}", 0.634},
		"a log-normal tail":        {20, "{median: 20ms, p99: 150ms}", 0.479},
	} {
		t.Run(name, func(t *testing.T) {
			if testing.Short() && tt.fanOut > 20 {
				t.Skip("slow under the race detector")
			}
			s, predicted := predictAndBuild(t, fmt.Sprintf(`
lab: {duration: 2s}
services:
  page: {rate: 150, latency: {median: 1ms}, goal: {latency: %v}, calls: [{to: shard, fanOut: %d}]}
  shard: {latency: %s}
`, goal, tt.fanOut, tt.latency))
			p := predicted("page").MissShare
			calls := simulate(t, s, NormalDay, with).calls
			slow := lab.Ratio(len(calls.Where(func(c lab.Call) bool { return c.Took > goal })), len(calls))
			chance := 3 * math.Sqrt(p*(1-p)/float64(len(calls)))
			t.Logf("predicted %.1f%%, measured %.1f%% of %d", 100*p, 100*slow, len(calls))
			if math.Abs(p-tt.want) > 0.005 || math.Abs(slow-p) > chance {
				t.Errorf("predicted %.3f and measured %.3f, want %.3f ± %.3f", p, slow, tt.want, chance)
			}
		})
	}
}
