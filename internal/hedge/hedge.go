// Package hedge learns from the latency of calls when another copy of one is
// worth sending. It reads no clock.
package hedge

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/curfew-go/curfew/internal/clock"
)

const (
	// window is the number of recent calls that the percentiles are taken from.
	window = 512

	// leastCalls is how many calls it takes to know a delay.
	leastCalls = 10

	// shortest is the least delay. Anything shorter is the scheduler's jitter.
	shortest = time.Millisecond

	// At the 95th percentile, ordinary calls would use up a budget of 5%.
	defaultPercentile = 97

	// creep is the time in which a lasting rise in latency to twice its level
	// comes to count as the usual latency, not as congestion.
	creep = 5 * time.Minute
)

// A Timing is safe for concurrent use. Its zero value knows nothing.
type Timing struct {
	delay     atomic.Int64 // a time.Duration
	congested atomic.Bool
	startedIn atomic.Int64 // a time.Duration; zero if the callee does not report starts

	mu     sync.Mutex
	recent [window]bucket
	counts [buckets]uint16
	calls  int
	calm   float64 // the lowest median, in nanoseconds
	calmAt clock.Instant
	slow   float64 // the recent share of calls that took over twice as long
}

// Delay returns the learned time after which a call is unusually slow, or zero.
func (t *Timing) Delay() time.Duration { return time.Duration(t.delay.Load()) }

// Congested reports whether most calls are slow. Then the cause is a queue, to
// which copies would only add.
func (t *Timing) Congested() bool { return t.congested.Load() }

// Observe notes how long an answer took. percentile is zero for the default.
func (t *Timing) Observe(now clock.Instant, took time.Duration, percentile float64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	slot := &t.recent[t.calls%window]
	if t.calls >= window {
		t.counts[*slot]--
	}
	*slot = bucketOf(took)
	t.counts[*slot]++
	t.calls++

	t.slow -= t.slow / 32
	if t.calm > 0 && float64(took) > 2*t.calm+float64(shortest) {
		t.slow += 1.0 / 32
	}
	if congested := t.slow > 0.5 || t.Congested() && t.slow > 0.3; congested != t.Congested() {
		t.congested.Store(congested)
	}
	if t.calls >= leastCalls && (t.calls-leastCalls)%16 == 0 {
		t.review(now, percentile)
	}
}

func (t *Timing) review(now clock.Instant, percentile float64) {
	median := float64(t.percentile(50))
	if t.calm > 0 {
		median = min(median, t.calm*math.Exp2(float64(now.Sub(t.calmAt))/float64(creep)))
	}
	t.calm, t.calmAt = median, now

	if percentile > 0 {
		t.delay.Store(int64(max(t.percentile(percentile), shortest)))
		return
	}
	// If over 3% of calls are very slow, the percentile is one of those.
	t.delay.Store(int64(max(min(t.percentile(defaultPercentile), 4*t.percentile(75)), shortest)))
}

// percentile returns a time that is just above p percent of the recent ones.
func (t *Timing) percentile(p float64) time.Duration {
	rank := int(math.Ceil(p / 100 * float64(min(t.calls, window))))
	var b bucket
	for ; b < buckets-1 && rank > int(t.counts[b]); b++ {
		rank -= int(t.counts[b])
	}
	return (b + 1).start()
}

// Started notes how long a callee took to report that it had started on a call.
func (t *Timing) Started(after time.Duration) {
	// A low percentile, so that waits in a queue hardly count.
	quickest := time.Duration(t.startedIn.Load())
	if quickest == 0 {
		quickest = after
	}
	t.startedIn.Store(int64(max(min(after, quickest+quickest/32+1), 1)))
}

// NeverStarted notes that a callee answered without having reported a start.
func (t *Timing) NeverStarted() { t.startedIn.Store(0) }

// QueuedAfter returns the time after which a call that has not started must be
// in a queue, or zero if the callee does not report starts.
func (t *Timing) QueuedAfter() time.Duration {
	if quickest := time.Duration(t.startedIn.Load()); quickest > 0 {
		return max(2*quickest, shortest)
	}
	return 0
}

// A bucket is a time on a logarithmic scale, from a microsecond to over an hour.
// It is the time as a float32, cut to four bits of mantissa.
type bucket uint16

const (
	buckets     = 32 << 4
	droppedBits = 23 - 4
	firstBucket = (127 + 10) << 4 // 2¹⁰ ns
)

func bucketOf(d time.Duration) bucket {
	return bucket(min(max(int(math.Float32bits(float32(max(d, 0)))>>droppedBits)-firstBucket, 0), buckets-1))
}

func (b bucket) start() time.Duration {
	return time.Duration(math.Float32frombits((uint32(b) + firstBucket) << droppedBits))
}
