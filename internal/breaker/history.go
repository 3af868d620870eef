package breaker

import (
	"math"
	"sync/atomic"
	"time"
)

// keep is the weight that an attempt retains for each later one, so that a
// history covers about 100 attempts.
const keep = 0.99

// A history tracks the share of attempts that fail.
type history struct {
	successes uint64  // the running total, when last told
	rate      float64 // assumes a healthy past, and so rises slowly
	window    float64 // like rate, but only of the last count attempts
	count     uint64  // attempts since the breaker last closed
}

func (h *history) succeedUpTo(successes uint64) {
	if n := successes - h.successes; n > 0 {
		fade := math.Pow(keep, float64(n))
		h.successes, h.count = successes, h.count+n
		h.rate, h.window = h.rate*fade, h.window*fade
	}
}

func (h *history) fail() {
	h.count++
	h.rate, h.window = h.rate*keep+(1-keep), h.window*keep+(1-keep)
}

func (h *history) newWindow() { h.window, h.count = 0, 0 }

// reaches reports whether at least minCalls attempts have failed at rate.
func (h *history) reaches(rate float64, minCalls int) bool {
	const rounding = 1e-9
	return h.count >= uint64(minCalls) && h.window+rounding >= rate*(1-math.Pow(keep, float64(h.count)))
}

// Until an attempt has succeeded, these stand in for what is known of latency.
const (
	coldPatience = 10 * time.Millisecond
	coldHangUp   = time.Second
)

// minHangUp keeps the prompt cancellations of a fast dependency from counting.
const minHangUp = 100 * time.Millisecond

// A latency tracks how long successes take, to tell a caller's impatience from
// a dependency's fault. Racing updates may lose a sample.
type latency struct {
	mean, slowest atomic.Int64
}

func (l *latency) typical() time.Duration { return time.Duration(l.mean.Load()) }

func (l *latency) observe(number uint64, took time.Duration) {
	const every = 16 // sampling keeps most successes from writing shared memory
	sample, mean, slowest := max(int64(took), 1), l.mean.Load(), l.slowest.Load()
	switch {
	case mean == 0:
		l.mean.Store(sample)
		l.slowest.Store(sample)
	case number%every == 0 || number < every:
		l.mean.Store(mean + (sample-mean)/8)
		l.slowest.Store(max(sample, slowest-slowest/16))
	case sample > slowest:
		l.slowest.Store(sample)
	}
}

// blames reports whether a healthy dependency would have answered f in time.
func (l *latency) blames(f Failure) bool {
	mean := l.typical()
	switch {
	case f.HungUp && mean == 0:
		return f.Took >= coldHangUp
	case f.HungUp:
		return f.Took >= max(minHangUp, 4*time.Duration(l.slowest.Load()))
	case !f.Borrowed:
		return true
	case mean == 0:
		return f.Patience > coldPatience
	default:
		return f.Patience > mean
	}
}
