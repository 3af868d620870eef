//go:build unix

package system

import (
	"flag"
	"runtime"
	"runtime/debug"
	"syscall"
	"testing"
	"time"

	"github.com/curfew-go/curfew/internal/lab"
)

var speed = flag.Bool("speed", false, "measure how many calls the lab simulates in a second")

const busyShop = `
services:
  shop:
    rate: 1000
    timeout: 2s
    deadline: 3s
    workers: 400
    latency: {median: 5ms, p99: 20ms}
    calls:
      - {to: stock, timeout: 500ms}
      - {to: reviews, timeout: 200ms, parallel: true, fallback: true}
      - {to: payments, timeout: 1s, idempotent: false}
  stock:
    workers: 100
    latency: {median: 3ms, p99: 10ms}
    calls: [{to: shards, fanOut: 4, timeout: 300ms}]
  shards: {latency: {median: 4ms, p99: 30ms}}
  reviews: {latency: {median: 20ms, p99: 120ms}}
  payments: {latency: {median: 80ms, p99: 300ms}}
`

// TestSpeed is the lab's benchmark. It is a test because only a test can enter
// virtual time. It runs as a child process does, and counts processor time.
func TestSpeed(t *testing.T) {
	if !*speed {
		t.Skip("run with -speed -v")
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	defer debug.SetGCPercent(debug.SetGCPercent(300))
	s := mustBuild(t, busyShop)
	for _, name := range []string{NormalDay, "reviews hangs", "shop at 5× load"} {
		for label, p := range map[string]lab.Protection{"without": without, "with curfew": with} {
			start := processorTime(t)
			calls := simulate(t, s, name, p).load.Total()
			t.Logf("%-16s %-12s %7d calls, %7.0f a second", name, label, calls, float64(calls)/(processorTime(t)-start).Seconds())
		}
	}
}

func processorTime(t *testing.T) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		t.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
