package limiter

import (
	"math"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/curfew-go/curfew/internal/clock"
)

type patientCaller struct{}

func (patientCaller) Abandoned(clock.Instant) bool { return false }

func arrivedAt(t, patience float64) *Request {
	return &Request{Arrived: instant(t), Deadline: instant(t + patience), Caller: patientCaller{}, started: instant(t)}
}

// steady returns a sample of n requests that each took the same time, at the same load.
func steady(n int, took float64, load int) (s sample) {
	for range n {
		s.add(took, load)
	}
	return s
}

func TestASampleFollowsLittlesLaw(t *testing.T) {
	s := steady(10, 0.04, 20)
	s.absorb(steady(10, 0.06, 20), 100)
	for name, got := range map[string][2]float64{"rate": {s.rate(), 400}, "latency": {s.latency(), 0.05}, "deviation": {s.deviation(), 0.01}} {
		atMost(t, "the error in "+name, math.Abs(got[0]/got[1]-1), 1e-6)
	}
}

func TestAWatchTellsAQueueFromAChangeInLatency(t *testing.T) {
	for name, c := range map[string]struct {
		latencies []float64
		alarm     bool
	}{
		"steady":         {[]float64{0.05, 0.05, 0.05, 0.05}, false},
		"one step":       {[]float64{0.05, 0.3, 0.3, 0.3}, false},
		"it keeps going": {[]float64{0.05, 0.1, 0.2, 0.4}, true},
	} {
		const rate = 400
		var w watch
		alarm, now := false, 0.0
		for _, took := range c.latencies {
			for range int(rate * took) {
				now += 1.0 / rate
				alarm = w.growing(instant(now), took, int(rate*took), int(rate*took)) || alarm
			}
		}
		if alarm != c.alarm {
			t.Errorf("%s: alarm = %v", name, alarm)
		}
	}
}

func TestAWatchCountsOnlyTheMissesOfPatientCallers(t *testing.T) {
	for patience, stalled := range map[float64]bool{1: true, 0.2: false} {
		w := watch{calm: steady(100, 0.05, 5), patience: 1}
		for i := range evidence {
			r := arrivedAt(float64(i), patience)
			w.start(r)
			w.miss(r.Deadline, r)
		}
		if w.stalled(10) != stalled {
			t.Errorf("with %v s of patience, stalled = %v", patience, !stalled)
		}
	}
}

func TestAWatchNoticesAWaitForTheProcessor(t *testing.T) {
	w := watch{calm: steady(100, 0.005, 1)}
	for i := 1; i <= 2*evidence; i++ {
		waited := 0.05
		if i == evidence {
			waited = 0
		}
		if got := w.starved(waited); got != (i == 2*evidence) {
			t.Errorf("after %d requests, starved = %v", i, got)
		}
	}
}

func TestAControlFindsTheWorkers(t *testing.T) {
	const work = 0.05
	for _, workers := range []int{1, 20, 500} {
		var c control
		c.engage(steady(100, work, 1), 0)
		now := 0.0
		for range 2000 {
			// A full set of slots, which takes longer once it exceeds the workers.
			load := c.slots()
			took := work * max(1, float64(load)/float64(workers))
			requests := make([]Request, load)
			for i := range requests {
				requests[i].started, requests[i].load = instant(now), load
				c.start(instant(now), &requests[i])
			}
			now += took
			for i := range requests {
				c.end(&requests[i], took, true, true)
			}
			c.adjust(instant(now), 1, func() neighbours { return neighbours{} })
		}
		atLeast(t, "the limit", float64(c.slots()), float64(workers))
		atMost(t, "the limit", float64(c.slots()), 1.75*float64(workers)+2)
	}
}

func TestAQueueIsPatientUntilItsBacklogOutgrowsTheDeadlines(t *testing.T) {
	o := outlook{slots: 10, rate: 100, brief: 0.1, need: 0.1, patience: 1}
	var q queue
	for q.len < 200 {
		until, ok := q.join(instant(0), arrivedAt(0, 1), q.len, o)
		if !ok {
			break
		}
		want := 900 * time.Millisecond
		if q.len > 86 {
			want = 100 * time.Millisecond
		}
		if wait := until.Sub(instant(0)); wait != want {
			t.Fatalf("request %d may wait %v, want %v", q.len, wait, want)
		}
	}
	if newest := q.newest; q.len != 96 || q.next(instant(0), o) != newest {
		t.Errorf("%d wait, want 96 and the newest to go first", q.len)
	}
}

func TestMadeUpRoutesNeitherFillMemoryNorDisplaceABusyOne(t *testing.T) {
	var table Table
	serve := func(kind string) *lockedLane {
		r := &Request{Arrived: clock.Now(), Deadline: clock.Never, Caller: patientCaller{}}
		if _, ok := table.Admit(t.Context(), Key{Kind: kind}, r); !ok {
			t.Fatal("refused", kind)
		}
		r.End(r.Arrived, Served)
		return r.lane
	}
	heap := func() float64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc)
	}
	paths := 1_000_000
	if testing.Short() {
		paths /= 20
	}
	busy, before := serve("busy"), heap()
	for i := range paths {
		if serve(strconv.Itoa(i)); i%50 == 0 && serve("busy") != busy {
			t.Fatal("the busy route lost its lane")
		}
	}
	atMost(t, "growth of the heap in KiB", (heap()-before)/1024, 256)
	runtime.KeepAlive(&table)
}
