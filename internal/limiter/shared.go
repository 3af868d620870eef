package limiter

import (
	"sync/atomic"
	"time"

	"github.com/curfew-go/curfew/internal/clock"
)

const (
	// maxLanes bounds the routes of a service that have a lane to themselves.
	maxLanes = 64

	// maxWaiting bounds the queued requests of each priority, over all lanes.
	maxWaiting = 20_000
)

// Shared is what the lanes of one service know of each other. It is safe for
// concurrent use.
type Shared struct {
	alarmed atomic.Int64 // a clock.Instant
	waiting [Priorities]atomic.Int64
	lanes   [maxLanes + 1]struct {
		slack atomic.Int64 // a time.Duration
		until atomic.Int64 // a clock.Instant: when that is out of date
	}
}

func (s *Shared) alarm(now clock.Instant) { s.alarmed.Store(int64(now)) }

func (s *Shared) lastAlarm() clock.Instant { return clock.Instant(s.alarmed.Load()) }

// publish says how long a queue a lane keeps inside the service on purpose.
func (s *Shared) publish(now clock.Instant, lane int, slack float64) {
	s.lanes[lane].slack.Store(int64(duration(slack)))
	s.lanes[lane].until.Store(int64(now.Add(duration(100 * slack))))
}

// neighbours describes the other lanes that are limited.
type neighbours struct {
	count int
	slack float64 // the longest queue that one of them keeps on purpose
}

func (s *Shared) neighboursOf(now clock.Instant, lane int) (n neighbours) {
	for i := range s.lanes {
		if i != lane && s.lanes[i].until.Load() > int64(now) {
			n.count++
			n.slack = max(n.slack, seconds(time.Duration(s.lanes[i].slack.Load())))
		}
	}
	return n
}

func (s *Shared) reserve(priority int) bool {
	if s.waiting[priority].Add(1) > maxWaiting {
		s.release(priority)
		return false
	}
	return true
}

func (s *Shared) release(priority int) { s.waiting[priority].Add(-1) }
