// Package crowd overloads a server on loopback, to measure its goodput.
package crowd

import (
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"
)

// A Crowd is callers who arrive at random, whether or not others have been served.
// After a spell of light load they come at Rate. The first two deadlines of that
// are the onset, and the rest is the steady state.
type Crowd struct {
	Capacity float64       // what the server can answer in a second
	Rate     float64       // arrivals in a second
	Deadline time.Duration // after which a caller hangs up
	Announce bool          // callers send their deadline
	Steady   time.Duration
}

// A Result gives goodput: answers that reached a caller, as a share of capacity.
type Result struct {
	Onset, Steady float64
	P99           time.Duration // of the answers in the steady state
}

// Visit sends the crowd to url, and returns when every caller has left.
func (c Crowd) Visit(url string) Result {
	transport := &http.Transport{MaxIdleConnsPerHost: 4096}
	defer transport.CloseIdleConnections()
	client := &http.Client{Transport: transport, Timeout: c.Deadline}

	const light = 2 * time.Second
	var (
		random    = rand.New(rand.NewPCG(1, 1))
		start     = time.Now()
		steady    = light + 2*c.Deadline
		end       = steady + c.Steady
		callers   sync.WaitGroup
		mu        sync.Mutex
		atOnset   int
		latencies []time.Duration
	)
	for at := time.Duration(0); at < end; {
		time.Sleep(at - time.Since(start))
		callers.Go(func() {
			sent := time.Since(start)
			if !c.call(client, url) {
				return
			}
			mu.Lock()
			defer mu.Unlock()
			switch now := time.Since(start); {
			case light <= now && now < steady:
				atOnset++
			case steady <= now && now < end:
				latencies = append(latencies, now-sent)
			}
		})
		rate := c.Rate
		if at < light {
			rate = c.Capacity / 2
		}
		at += time.Duration(random.ExpFloat64() / rate * float64(time.Second))
	}
	callers.Wait()

	r := Result{
		Onset:  float64(atOnset) / (steady - light).Seconds() / c.Capacity,
		Steady: float64(len(latencies)) / c.Steady.Seconds() / c.Capacity,
	}
	if slices.Sort(latencies); len(latencies) > 0 {
		r.P99 = latencies[len(latencies)*99/100]
	}
	return r
}

func (c Crowd) call(client *http.Client, url string) (answered bool) {
	req, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	if c.Announce {
		req.Header.Set("Curfew-Timeout-Ms", strconv.FormatInt(c.Deadline.Milliseconds(), 10))
	}
	resp, err := client.Do(req)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return err == nil && resp.StatusCode == http.StatusOK
}
