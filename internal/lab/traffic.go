package lab

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/curfew-go/curfew"
)

// A Span is a stretch of a trial, measured from the start of its load.
// It includes From and excludes To.
type Span struct{ From, To time.Duration }

// Then returns the span of length d that follows s.
func (s Span) Then(d time.Duration) Span { return Span{s.To, s.To + d} }

// Len returns the length of s.
func (s Span) Len() time.Duration { return s.To - s.From }

func (s Span) contains(t time.Duration) bool { return s.From <= t && t < s.To }

func (s Span) overlap(other Span) time.Duration {
	return max(0, min(s.To, other.To)-max(s.From, other.From))
}

// A Distribution draws durations. A nil one always draws zero.
type Distribution func(*rand.Rand) time.Duration

// Fixed always draws d.
func Fixed(d time.Duration) Distribution {
	return func(*rand.Rand) time.Duration { return d }
}

// Between draws from low to high, as often from each doubling as from the next.
func Between(low, high time.Duration) Distribution {
	return func(r *rand.Rand) time.Duration {
		return time.Duration(float64(low) * math.Pow(Ratio(high, low), r.Float64()))
	}
}

func (d Distribution) draw(r *rand.Rand) time.Duration {
	if d == nil {
		return 0
	}
	return d(r)
}

// Traffic is a stream of requests that arrive at random, each regardless of
// how the others fare.
type Traffic struct {
	URL    string
	Method string // empty means GET
	During Span
	Rate   float64 // mean arrivals a second
	Burst  int     // further requests, all as the span begins

	Work     Distribution // what each asks of the service; see WorkOf
	Deadline Distribution // how long its caller waits; nil leaves that to the client
	Priority curfew.Priority
}

// A Request is one planned arrival.
type Request struct {
	ID       int // its index in the plan
	At       time.Duration
	URL      string
	Method   string
	Work     time.Duration
	Deadline time.Duration
	Priority curfew.Priority
}

// Plan draws the requests of all the streams, in order of arrival. Trials with
// the same seed get the same plan, so they differ only by their protection.
func (w *World) Plan(streams ...Traffic) []Request {
	var plan []Request
	for _, t := range streams {
		for _, at := range t.arrivals(w.random) {
			plan = append(plan, Request{
				At:       at,
				URL:      t.URL,
				Method:   cmp.Or(t.Method, http.MethodGet),
				Work:     t.Work.draw(w.random),
				Deadline: t.Deadline.draw(w.random),
				Priority: t.Priority,
			})
		}
	}
	slices.SortStableFunc(plan, func(a, b Request) int { return cmp.Compare(a.At, b.At) })
	for i := range plan {
		plan[i].ID = i
	}
	return plan
}

// arrivals draws the burst, and then a Poisson process.
func (t Traffic) arrivals(r *rand.Rand) []time.Duration {
	times := slices.Repeat([]time.Duration{t.During.From}, t.Burst)
	for at := t.During.From; t.Rate > 0; {
		gap := r.ExpFloat64() / t.Rate * float64(time.Second)
		if gap >= float64(t.During.To-at) { // as floats, since a tiny rate would overflow
			break
		}
		at += time.Duration(gap)
		times = append(times, at)
	}
	return times
}

// target is the URL that tells a service which request this is, and its work.
func (r Request) target() string {
	return fmt.Sprintf("%s?id=%d&work=%d", r.URL, r.ID, r.Work)
}

// IDOf returns the ID of the planned request that r is an attempt of.
func IDOf(r *http.Request) int { return int(queryInt(r, "id")) }

// WorkOf returns the work that was planned for r.
func WorkOf(r *http.Request) time.Duration { return time.Duration(queryInt(r, "work")) }

// queryInt is zero for a request outside any plan. It spares each call a map.
func queryInt(r *http.Request, key string) int64 {
	_, value, _ := strings.Cut("&"+r.URL.RawQuery, "&"+key+"=")
	value, _, _ = strings.Cut(value, "&")
	n, _ := strconv.ParseInt(value, 10, 64)
	return n
}
