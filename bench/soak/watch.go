package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// metrics maps each series on a sidecar's page to its value.
type metrics map[string]float64

var scraper = &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true}}

func scrape(admin string) (metrics, error) {
	resp, err := scraper.Get("http://" + admin + "/metrics")
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	page, err := io.ReadAll(resp.Body)
	m := metrics{}
	for line := range strings.Lines(string(page)) {
		if i := strings.LastIndexByte(line, ' '); i > 0 && line[0] != '#' {
			m[line[:i]], _ = strconv.ParseFloat(strings.TrimSpace(line[i:]), 64)
		}
	}
	if err == nil && (m["go_goroutines"] == 0 || m["process_open_fds"] == 0 || m["go_memstats_next_gc_bytes"] == 0) {
		err = fmt.Errorf("%s shows no goroutines, descriptors or heap", admin)
	}
	return m, err
}

// sum adds up the series of a metric that have all of labels.
func (m metrics) sum(name string, labels ...string) int {
	total := 0
	for series, value := range m {
		rest, ok := strings.CutPrefix(series, name+"{")
		for _, label := range labels {
			ok = ok && strings.Contains(rest, label)
		}
		if ok {
			total += int(value)
		}
	}
	return total
}

// A holding is what a sidecar holds.
type holding struct {
	goroutines, descriptors int
	places                  int     // in admission and in bulkheads
	heap, resident          float64 // MiB
}

func (m metrics) holding() holding {
	const mib = 1 << 20
	return holding{
		goroutines:  int(m["go_goroutines"]),
		descriptors: int(m["process_open_fds"]),
		places:      m.sum("curfew_requests_in_flight") + m.sum("curfew_attempts_in_flight") + m.sum("curfew_calls_waiting"),
		heap:        m["go_memstats_next_gc_bytes"] / 2 / mib, // what the last collection left
		resident:    m["process_resident_memory_bytes"] / mib,
	}
}

func (h holding) String() string {
	return fmt.Sprintf("%d %d %.1f %.1f", h.goroutines, h.descriptors, h.heap, h.resident)
}

// within reports whether h holds no more than it did at the start. The scrape
// itself makes the counts vary a little.
func (h holding) within(start holding) bool {
	return h.places == 0 && h.goroutines <= start.goroutines+2 && h.descriptors <= start.descriptors+1
}

// A watch follows a steady sidecar.
type watch struct {
	name, admin string
	start       holding
	rests       []holding // one for each round

	// leastHeap is that of the round so far. A collection may fall in an
	// overload, but only a leak raises the least.
	leastHeap float64
}

func watchSteady(c *chain) ([]*watch, error) {
	var watches []*watch
	for _, s := range c.services {
		if s.steady {
			m, err := scrape(s.admin)
			if err != nil {
				return nil, err
			}
			watches = append(watches, &watch{name: s.name, admin: s.admin, start: m.holding()})
		}
	}
	return watches, nil
}

// follow samples the heap until the round ends.
func (w *watch) follow(round context.Context) {
	for w.leastHeap = math.Inf(1); round.Err() == nil; pause(round, 2*time.Second) {
		if m, err := scrape(w.admin); err == nil {
			w.leastHeap = min(w.leastHeap, m.holding().heap)
		}
	}
}

// rest waits for idle connections to close, and notes what is left.
func (w *watch) rest(ctx context.Context) (err error) {
	var m metrics
	eventually(ctx, 10*longest, func() bool {
		m, err = scrape(w.admin)
		return err != nil || m.holding().within(w.start)
	})
	if err != nil {
		return err
	}
	h := m.holding()
	h.heap = min(h.heap, w.leastHeap)
	w.rests = append(w.rests, h)
	return ctx.Err()
}
