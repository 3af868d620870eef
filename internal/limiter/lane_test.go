package limiter

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// overloaded is a pool of workers under light load, and then at load times its capacity.
func overloaded(workers int, work, sigma, deadline, load float64) system {
	capacity := float64(workers) / work
	light := max(40*work, 100/capacity)
	span := min(max(10*deadline, 200*work, 600/capacity), max(4*deadline, 30_000/(capacity*load)))
	return system{pools: []int{workers}, flows: []flow{
		{to: light, rate: min(load, 0.3) * capacity, work: work, sigma: sigma, deadline: deadline},
		{from: light, to: light + span, rate: load * capacity, work: work, sigma: sigma, deadline: deadline},
	}}
}

func atLeast(t *testing.T, what string, got, want float64) {
	t.Helper()
	if !(got >= want) {
		t.Errorf("%s = %.3f, want at least %v", what, got, want)
	}
}

func atMost(t *testing.T, what string, got, want float64) {
	t.Helper()
	if !(got <= want) {
		t.Errorf("%s = %.3f, want at most %v", what, got, want)
	}
}

func TestOverloadKeepsTheWorkersUseful(t *testing.T) {
	for _, workers := range []int{1, 5, 20, 200} {
		for _, load := range []float64{2, 10} {
			for _, silent := range []bool{false, true} {
				t.Run(fmt.Sprintf("%d workers at %v×, silent %v", workers, load, silent), func(t *testing.T) {
					sys := overloaded(workers, 0.05, 0.2, 1, load)
					sys.heedless, sys.silent = true, silent
					from, to := sys.flows[1].from+2, sys.flows[1].to
					f, all := sys.run(true).figures(from, to), float64(workers)*(to-from)
					atLeast(t, "goodput", f.useful/all, 0.95)
					atMost(t, "waste", f.wasted/all, 0.02)
				})
			}
		}
	}
}

func TestRoutesThatShareAPoolDoNotTalkEachOtherUp(t *testing.T) {
	for _, routes := range []int{2, 5, 30} {
		sys := system{pools: []int{20}, heedless: true}
		for lane := range routes {
			share := 1 / float64(routes)
			sys.flows = append(sys.flows,
				flow{lane: lane, to: 5, rate: 200 * share, work: 0.05, sigma: 0.1, deadline: 1},
				flow{lane: lane, from: 5, to: 25, rate: 1600 * share, work: 0.05, sigma: 0.1, deadline: 1})
		}
		atLeast(t, fmt.Sprint("goodput of ", routes), sys.run(true).figures(7, 25).useful/(20*18), 0.95)
	}
}

func TestHealthyTrafficIsLeftAlone(t *testing.T) {
	for name, flows := range map[string][]flow{
		"quick and slow requests": {{to: 20, rate: 1, work: 0.8}, {to: 20, rate: 1, work: 0.01}},
		"a few slow requests":     {{to: 20, rate: 0.1, work: 0.8}, {to: 20, rate: 1, work: 0.01}},
		"a step in latency":       {{to: 5, rate: 1, work: 0.01}, {from: 5, to: 15, rate: 1, work: 0.3}},
		"a step in traffic":       {{to: 5, rate: 1, work: 0.05}, {from: 5, to: 7, rate: 10, work: 0.05}},
		"a cold burst":            {{to: 0.001, rate: 5000, work: 0.05}, {to: 5, rate: 1, work: 0.05}},
	} {
		for _, sigma := range []float64{0, 0.3, 1} {
			for _, rate := range []float64{5, 30, 400} {
				sys := system{pools: []int{0}, seed: uint64(rate)}
				for _, f := range flows {
					f.rate, f.sigma, f.deadline = f.rate*rate, sigma, 15
					sys.flows = append(sys.flows, f)
				}
				with, without := sys.run(true).figures(0, 99), sys.run(false).figures(0, 99)
				if with.refused > 0 || with.p99 > 1.1*without.p99 {
					t.Errorf("%s, sigma %v, %v a second: %+v, and unprotected %+v", name, sigma, rate, with, without)
				}
			}
		}
	}
}

func TestShortDeadlinesHarmOnlyThoseWhoSendThem(t *testing.T) {
	for _, deadline := range []float64{0.001, 0.04, 0.07} {
		sys := system{pools: []int{0}, flows: []flow{
			{to: 20, rate: 50, work: 0.1, deadline: 2},
			{from: 2, to: 20, rate: 1000, work: 0.1, deadline: deadline},
		}}
		f := sys.run(true).figures(0, 20, 0)
		atLeast(t, "success", f.success(), 1)
		atMost(t, "p99", f.p99, 0.11)
	}
}

func TestRequestsThatHangDoNotBlockTheRestOfTheirRoute(t *testing.T) {
	for _, hanging := range []float64{20, 200} {
		sys := system{pools: []int{0}, flows: []flow{
			{to: 30, rate: 100, work: 0.05, sigma: 0.3, deadline: 1},
			{from: 5, to: 30, rate: hanging, work: 1000, deadline: 1},
		}}
		atLeast(t, "success", sys.run(true).figures(0, 30, 0).success(), 0.999)
	}
}

func TestHandlersThatNeverReturnDoNotCloseTheirRoute(t *testing.T) {
	for _, silent := range []bool{false, true} {
		for _, outage := range []float64{1.5, 10, 60} {
			healed := 5 + outage
			sys := system{pools: []int{0}, heedless: true, silent: silent, flows: []flow{
				{to: 5, rate: 200, work: 0.05, sigma: 0.3, deadline: 1},
				{from: 5, to: healed, rate: 200, work: 1e6, deadline: 1},
				{from: healed, to: healed + 10, rate: 200, work: 0.05, sigma: 0.3, deadline: 1},
			}}
			atLeast(t, fmt.Sprint("success after ", outage, " s"), sys.run(true).figures(healed+1.5, healed+10).success(), 0.999)
		}
	}
}

// Case C23.
func TestTheLimitFallsWhileAllTimeOutAndThenRecovers(t *testing.T) {
	sys := system{pools: []int{60}, stall: [2]float64{10, 28}, flows: []flow{
		{to: 3, rate: 200, work: 0.1, deadline: 5},
		{from: 3, to: 45, rate: 1500, work: 0.1, deadline: 5},
	}}
	limits := map[int]float64{}
	s := sys.run(true, func(s *simulation) { limits[int(s.now)] = float64(s.lanes[0].Limit()) })
	atLeast(t, "the limit before", limits[9], 60)
	atMost(t, "the limit meanwhile", limits[19], limits[9]/2)
	atLeast(t, "the limit afterwards", limits[44], 60)
	atLeast(t, "goodput afterwards", s.figures(38, 45).useful/(60*7), 0.95)
}

func TestTheLimitIsLiftedAfterTheOverload(t *testing.T) {
	sys := overloaded(20, 0.05, 0.2, 1, 5)
	end := sys.flows[1].to
	sys.flows = append(sys.flows, flow{from: end, to: end + 10, rate: 200, work: 0.05, deadline: 1})
	s := sys.run(true)
	atLeast(t, "success", s.figures(end+0.5, end+10).success(), 1)
	atMost(t, "the limit", float64(s.lanes[0].Limit()), 0)
}

var sweepSize = flag.Int("sweep", 60, "the number of random systems in TestSweep")

func drawSystem(seed uint64) (system, string) {
	r := rand.New(rand.NewPCG(seed, 99))
	between := func(low, high float64) float64 { return low * math.Pow(high/low, r.Float64()) }
	workers, work, sigma := int(between(1, 501)), between(0.001, 2), []float64{0, 0.2, 0.6, 1, 1.5}[r.IntN(5)]
	patience, load := between(3, 300), between(0.3, 10)
	if seed%2 == 0 {
		load = between(0.7, 1.5) // where refusing is most easily wrong
	}
	sys := overloaded(workers, work, sigma, patience*work, load)
	sys.seed, sys.heedless, sys.silent = seed, r.IntN(2) == 0, r.IntN(3) == 0
	return sys, fmt.Sprintf("seed %d: %d workers, %.3f s of work, sigma %v, deadline %.0f× that, load %.2f, heedless %v, silent %v",
		seed, workers, work, sigma, patience, load, sys.heedless, sys.silent)
}

// TestSweep compares the work that reaches a waiting caller, with and without admission.
func TestSweep(t *testing.T) {
	if testing.Short() {
		t.Skip("the sweep is long, and has one goroutine")
	}
	type outcome struct {
		work, answers float64
		name          string
	}
	var all []outcome
	for seed := uint64(0); len(all) < *sweepSize; seed++ {
		sys, name := drawSystem(seed)
		f := sys.flows[1]
		if f.rate*(f.to-f.from) > 2000*float64(*sweepSize) {
			continue // a longer sweep has time for larger systems
		}
		with, without := sys.run(true).figures(f.from, f.to), sys.run(false).figures(f.from, f.to)
		all = append(all, outcome{with.useful / without.useful, with.success() / without.success(), name})
		atLeast(t, name, with.useful/without.useful, 0.97)
	}
	slices.SortFunc(all, func(a, b outcome) int { return cmp.Compare(a.work, b.work) })
	for _, o := range append(all[:12:12], all[len(all)/2]) {
		t.Logf("%.3f× the useful work, %.3f× the answers; %s", o.work, o.answers, o.name)
	}
}
