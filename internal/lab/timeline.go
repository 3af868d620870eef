package lab

import (
	"sync"
	"time"
)

// A Timeline is a trial over time, with a value in each series for every Step.
// It is empty for a trial that keeps none.
type Timeline struct {
	Step  time.Duration
	Fault Span // empty if the trial does not say

	Offered  []float64 // requests sent, a second
	Load     []float64 // attempts that reached the service under study, a second
	Goodput  []float64 // answers that reached a waiting caller, a second
	P50, P99 []float64 // of those answers, in milliseconds; NaN if there were none
}

// Chart gives the trial a timeline, of the calls and of the load that they made.
func (w *World) Chart(calls Calls, load *Meter, fault Span) {
	if len(calls) == 0 {
		return
	}
	var end time.Duration
	for _, c := range calls {
		end = max(end, c.At)
	}
	step := stepFor(end, len(calls))
	steps := max(1, int((end+step/10)/step)) // a last step that is partly empty would look like a drop
	perSecond := Ratio(time.Second, step)

	t := Timeline{Step: step, Fault: fault, Offered: make([]float64, steps)}
	answers := make([][]time.Duration, steps)
	for _, c := range calls {
		if i := int(c.At / step); i < steps {
			t.Offered[i] += perSecond
		}
		if i := int((c.At + c.Took) / step); c.OK && i < steps {
			answers[i] = append(answers[i], c.Took)
		}
	}
	for i, took := range answers {
		from := time.Duration(i) * step
		t.Load = append(t.Load, float64(load.During(Span{from, from + step}))*perSecond)
		t.Goodput = append(t.Goodput, float64(len(took))*perSecond)
		t.P50 = append(t.P50, Ms(Quantile(took, 0.5)))
		t.P99 = append(t.P99, Ms(Quantile(took, 0.99)))
	}
	w.timeline = t
}

// stepFor returns a round step that holds enough calls to be more than noise.
func stepFor(length time.Duration, calls int) time.Duration {
	const mostSteps, fewestSteps, enoughCalls = 120, 20, 50
	steps := min(mostSteps, max(fewestSteps, calls/enoughCalls))
	for decade := 10 * meterTick; ; decade *= 10 {
		for _, step := range []time.Duration{decade, 2 * decade, 5 * decade} {
			if int(length/step) <= steps {
				return step
			}
		}
	}
}

// meterTick is how finely a [Meter] tells the time.
const meterTick = 10 * time.Millisecond

// A Meter counts events over time, in memory that does not depend on how many
// there are. It is safe for concurrent use.
type Meter struct {
	start time.Time

	mu     sync.Mutex
	counts []int // for each tick
	total  int
}

// NewMeter returns a Meter whose time begins now.
func NewMeter() *Meter { return &Meter{start: time.Now()} }

// Mark counts an event.
func (m *Meter) Mark() {
	tick := max(0, int(time.Since(m.start)/meterTick))
	m.mu.Lock()
	defer m.mu.Unlock()
	if missing := tick + 1 - len(m.counts); missing > 0 {
		m.counts = append(m.counts, make([]int, missing)...)
	}
	m.counts[tick]++
	m.total++
}

// Total returns the count so far.
func (m *Meter) Total() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.total
}

// During returns the count during s.
func (m *Meter) During(s Span) (count int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	index := func(t time.Duration) int { return min(int(t/meterTick), len(m.counts)) }
	for _, n := range m.counts[index(s.From):index(s.To)] {
		count += n
	}
	return count
}
