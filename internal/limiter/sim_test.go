package limiter

import (
	"container/heap"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/curfew-go/curfew/internal/clock"
)

// A system is a service and its traffic, for a simulation with no goroutines.
// Times are in seconds.
type system struct {
	pools    []int // workers of each pool; zero means no limit
	flows    []flow
	heedless bool // handlers ignore their context
	silent   bool // callers announce no deadline, and just hang up
	stall    [2]float64
	seed     uint64
}

// A flow is random arrivals at one route during a span of time.
type flow struct {
	lane, pool int
	from, to   float64
	rate       float64
	work       float64 // the mean
	sigma      float64 // of its logarithm
	deadline   float64
	priority   int
}

type job struct {
	Request
	sim      *simulation
	flow     int
	at, work float64
	queued   bool    // for a worker
	workFrom float64 // when it got one
	workTo   float64
	over     bool
	refused  bool
	latency  float64 // zero unless answered in time
}

func (j *job) gone() float64 { return j.at + j.sim.flows[j.flow].deadline }

func (j *job) Abandoned(clock.Instant) bool { return j.sim.now >= j.gone() }

type event struct {
	at  float64
	run func()
}

type events []event

func (e events) Len() int           { return len(e) }
func (e events) Less(i, j int) bool { return e[i].at < e[j].at }
func (e events) Swap(i, j int)      { e[i], e[j] = e[j], e[i] }
func (e *events) Push(x any)        { *e = append(*e, x.(event)) }
func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}

type simulation struct {
	system
	protected bool
	now       float64
	events    events
	lanes     [maxLanes]Lane
	busy      []int
	lines     [][]*job
	jobs      []*job
}

func instant(t float64) clock.Instant { return clock.Instant(1e15 + t*1e9) }

func (s *simulation) at(t float64, run func()) { heap.Push(&s.events, event{t, run}) }

func (sys system) run(protected bool, trace ...func(*simulation)) *simulation {
	s := &simulation{system: sys, protected: protected, busy: make([]int, len(sys.pools)), lines: make([][]*job, len(sys.pools))}
	shared := new(Shared)
	for i := range s.lanes {
		s.lanes[i] = Lane{shared: shared, index: i}
	}
	for i, f := range sys.flows {
		random, t := rand.New(rand.NewPCG(sys.seed, uint64(i))), f.from
		var next func()
		next = func() {
			if t += random.ExpFloat64() / f.rate; t < f.to {
				j := &job{sim: s, flow: i, at: t, work: f.work * math.Exp(f.sigma*random.NormFloat64()-f.sigma*f.sigma/2)}
				s.at(t, func() { s.arrive(j); next() })
			}
		}
		next()
	}
	for len(s.events) > 0 {
		e := heap.Pop(&s.events).(event)
		s.now = e.at
		e.run()
		for _, f := range trace {
			f(s)
		}
	}
	return s
}

func (s *simulation) lane(j *job) *Lane { return &s.lanes[s.flows[j.flow].lane] }

func (s *simulation) arrive(j *job) {
	s.jobs = append(s.jobs, j)
	j.Request = Request{Priority: s.flows[j.flow].priority, Arrived: instant(j.at), Deadline: instant(j.gone()), Caller: j}
	if s.silent {
		j.Deadline = instant(max(j.gone(), j.at+15))
	}
	if !s.protected {
		s.handle(j)
		return
	}
	switch decision, until := s.lane(j).Arrive(instant(s.now), &j.Request); decision {
	case Run:
		s.handle(j)
	case Refuse:
		j.refused = true
	case Wait:
		s.at(min(j.gone(), s.now+seconds(until.Sub(instant(s.now)))), func() {
			if j.state == waiting {
				j.refused, j.workTo = true, s.now
				j.workFrom = s.now
				s.lane(j).Leave(instant(s.now), &j.Request)
			}
		})
	}
	s.dispatch(s.lane(j))
}

func (s *simulation) dispatch(l *Lane) {
	for r := l.Next(instant(s.now)); r != nil; r = l.Next(instant(s.now)) {
		s.handle(r.Caller.(*job))
	}
}

func (s *simulation) handle(j *job) {
	pool := s.flows[j.flow].pool
	j.queued, s.lines[pool] = true, append(s.lines[pool], j)
	if !s.heedless {
		s.at(j.gone(), func() { s.finish(j) })
	}
	s.assign(pool)
}

func (s *simulation) assign(pool int) {
	for len(s.lines[pool]) > 0 && (s.pools[pool] == 0 || s.busy[pool] < s.pools[pool]) {
		j := s.lines[pool][0]
		if s.lines[pool] = s.lines[pool][1:]; j.over {
			continue
		}
		s.busy[pool]++
		j.queued, j.workFrom = false, s.now
		begin := s.now
		if pool == 0 && begin >= s.stall[0] && begin < s.stall[1] {
			begin = s.stall[1]
		}
		s.at(begin+j.work, func() { s.finish(j) })
	}
}

func (s *simulation) finish(j *job) {
	if j.over {
		return
	}
	j.over = true
	how, pool := Missed, s.flows[j.flow].pool
	if s.now < j.gone() {
		how, j.latency = Served, s.now-j.at
	}
	if !j.queued {
		j.workTo = s.now
		s.busy[pool]--
		s.assign(pool)
	}
	if s.protected {
		s.lane(j).End(instant(s.now), &j.Request, how)
		s.dispatch(s.lane(j))
	}
}

// figures describe the requests that arrived during a span.
type figures struct {
	offered, answered, refused int
	useful, wasted             float64 // worker time
	p99                        float64
}

func (f figures) success() float64 { return float64(f.answered) / float64(max(f.offered, 1)) }

// figures sums up the given flows, or all of them.
func (s *simulation) figures(from, to float64, flows ...int) (f figures) {
	var latencies []float64
	for _, j := range s.jobs {
		if j.at < from || j.at >= to || len(flows) > 0 && !slices.Contains(flows, j.flow) {
			continue
		}
		f.offered++
		switch {
		case j.latency > 0:
			f.answered, f.useful, latencies = f.answered+1, f.useful+j.work, append(latencies, j.latency)
		case j.refused:
			f.refused++
		default:
			f.wasted += j.workTo - j.workFrom
		}
	}
	if slices.Sort(latencies); len(latencies) > 0 {
		f.p99 = latencies[len(latencies)*99/100]
	}
	return f
}
