// Package limiter finds how many requests a service can work on at once, and
// decides who waits and who is refused when there are more.
//
// A [Lane] serves one route, in four parts:
//
//   - A watch learns what is usual, and raises the alarm when a queue builds up
//     inside the service. Until then there is no limit.
//   - A control then sets the limit by Little's law, and checks that it helps.
//   - A queue holds the requests over the limit, and sheds them once waiting
//     has proved pointless.
//   - A [Shared] tells the lanes of one service about each other, since they may
//     compete for the same workers.
//
// None of them reads a clock or blocks. [Table] adds the locks and the waiting.
package limiter

import (
	"time"

	"github.com/curfew-go/curfew/internal/clock"
)

// Priorities is the number of priorities.
const Priorities = 3

// A Request is one request's place in a Lane. It must not be copied after Arrive.
type Request struct {
	Priority int // from 0, the first to be refused
	Arrived  clock.Instant
	Deadline clock.Instant
	Caller   Caller

	state   state
	started clock.Instant
	load    int    // requests in flight when it started, itself included
	cohort  uint32 // the cohort that it belongs to, or zero
	missed  bool   // and counted as such
	brief   bool   // it waits only briefly
	wake    chan struct{}
	lane    *lockedLane

	prev, next *Request
	list       *list
}

// A Caller is whoever waits for a request's answer.
type Caller interface {
	// Abandoned reports whether the wait is over by now. It must not block.
	Abandoned(now clock.Instant) bool
}

type state uint8

const (
	outside state = iota
	waiting
	running
)

// patience returns the time that r had on arrival.
func (r *Request) patience() float64 { return seconds(r.Deadline.Sub(r.Arrived)) }

// An Ending is how a running request ended.
type Ending uint8

const (
	// Served is a success in time. Only these show how long the work takes.
	Served Ending = iota
	// Missed means that the deadline passed or the caller left.
	Missed
	// Unrelated says nothing about load: an error, a stream, a slow caller.
	Unrelated
)

func seconds(d time.Duration) float64 { return float64(d) * 1e-9 }

func duration(seconds float64) time.Duration { return time.Duration(min(seconds, 1e9) * 1e9) }

// A list links requests through their own fields, and so never allocates. A
// request is in at most one.
type list struct {
	oldest, newest *Request
	len            int
}

func (l *list) push(r *Request) {
	r.list, r.prev = l, l.newest
	if l.newest != nil {
		l.newest.next = r
	} else {
		l.oldest = r
	}
	l.newest = r
	l.len++
}

// remove takes r out of l, if it is there.
func (l *list) remove(r *Request) {
	if r.list != l {
		return
	}
	if r.prev != nil {
		r.prev.next = r.next
	} else {
		l.oldest = r.next
	}
	if r.next != nil {
		r.next.prev = r.prev
	} else {
		l.newest = r.prev
	}
	r.list, r.prev, r.next = nil, nil, nil
	l.len--
}
