package main

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"time"
)

// A runner is a proxy with its figures, one for each round.
type runner struct {
	name string
	*process
	perSecond, micros []float64
	mib               float64
}

// speed measures the proxies in turn, round after round, so that they share
// whatever else the machine is doing.
func (b *bench) speed() error {
	backend, err := b.start(quickBackend, loadCore, "")
	if err != nil {
		return err
	}
	defer backend.stop()
	var runners []*runner
	for _, c := range []contender{curfew, bare, traefikAt(*traefik), curfewWithMetrics, nginx("nginx", ""), haproxy("HAProxy", "", "")} {
		p, err := b.start(c, proxyCore, backend.addr)
		if err != nil {
			return err
		}
		defer p.stop()
		runners = append(runners, &runner{name: c.name, process: p})
	}
	for range *rounds {
		for _, r := range runners {
			if err := b.measure(r); err != nil {
				return fmt.Errorf("%s: %w", r.name, err)
			}
		}
	}

	fmt.Printf("%-26s %12s %12s %10s\n", "64 connections, medians", "requests/s", "CPU µs each", "peak MiB")
	for _, r := range runners {
		fmt.Printf("%-26s %12.0f %12.1f %10.1f\n", r.name, median(r.perSecond), median(r.micros), r.mib)
	}
	ours, overBare, overTraefik := runners[0], runners[0].over(runners[1]), runners[0].over(runners[2])
	b.target(overBare >= 0.9, "at least 0.9× the throughput of bare ReverseProxy: %.2f×", overBare)
	b.target(overTraefik > 1, "more throughput than Traefik: %.2f×", overTraefik)
	b.target(ours.mib < 40, "under 40 MiB: %.1f\n", ours.mib)
	return nil
}

func (r *runner) over(other *runner) float64 { return median(r.perSecond) / median(other.perSecond) }

func (b *bench) measure(r *runner) error {
	const length = 2 * time.Second
	before, err := r.cpu()
	if err != nil {
		return err
	}
	requests, err := b.wrk(r.url(), length)
	if err != nil {
		return err
	}
	after, err := r.cpu()
	if err != nil {
		return err
	}
	r.perSecond = append(r.perSecond, requests/length.Seconds())
	r.micros = append(r.micros, float64((after-before).Microseconds())/requests)
	r.mib, err = r.peakMiB()
	return err
}

var (
	wrkCount    = regexp.MustCompile(`(\d+) requests in`)
	wrkFailures = regexp.MustCompile(`Non-2xx|Socket errors`)
)

// wrk returns how many requests were answered. One failure spoils the run, since
// a refusal is cheaper than an answer.
func (b *bench) wrk(url string, length time.Duration) (float64, error) {
	out, err := exec.CommandContext(b.ctx, "taskset", "-c", loadCore, "wrk", "-t1", "-c64", "-d"+length.String(), url).CombinedOutput()
	if err != nil {
		return 0, fmt.Errorf("wrk: %w\n%s", err, out)
	}
	count := wrkCount.FindSubmatch(out)
	if count == nil || wrkFailures.Match(out) {
		return 0, fmt.Errorf("not every request was answered:\n%s", out)
	}
	return strconv.ParseFloat(string(count[1]), 64)
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
