package limiter

import "math"

// A sample sums up some requests. Times are in seconds.
type sample struct {
	count   float64
	time    float64
	squares float64
	load    float64
	fastest float64
}

func (s *sample) add(took float64, load int) {
	took = max(took, 1e-6)
	if s.count == 0 || took < s.fastest {
		s.fastest = took
	}
	s.count++
	s.time += took
	s.squares += took * took
	s.load += float64(load)
}

// absorb adds other to s, which forgets its oldest part beyond most requests.
func (s *sample) absorb(other sample, most float64) {
	keep := 1.0
	if s.count > 0 {
		keep = min(1, max(most-other.count, most/4)/s.count)
	}
	s.count = s.count*keep + other.count
	s.time = s.time*keep + other.time
	s.squares = s.squares*keep + other.squares
	s.load = s.load*keep + other.load
}

func (s *sample) latency() float64 { return s.time / max(s.count, 1) }

func (s *sample) meanLoad() float64 { return s.load / max(s.count, 1) }

// rate is the throughput by Little's law: load over latency. Unlike a count
// over time, it is right even when answers come in bursts.
func (s *sample) rate() float64 { return s.load / max(s.time, 1e-6) }

func (s *sample) deviation() float64 {
	mean := s.latency()
	return math.Sqrt(max(0, s.squares/max(s.count, 1)-mean*mean))
}
