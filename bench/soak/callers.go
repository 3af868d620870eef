package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptrace"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Callers who hang up have a route of their own. The others see every answer, so
// the counters of theirs must be exact.
const (
	patientRoute   = "/patient"
	impatientRoute = "/impatient"
)

// A visit is one request, and what its caller saw.
type visit struct {
	id        int
	luck      uint32
	method    string
	size      int // of the body
	keyed     bool
	http2     bool
	impatient bool          // it sends no deadline, and hangs up
	stream    bool          // it asks for events or a WebSocket, and hangs up
	patience  time.Duration // its deadline

	sent       atomic.Int32 // times, since net/http replays a GET whose connection breaks
	outcome    string
	head, last time.Duration // until the answer began, and ended
}

// The outcomes of a visit. The first three are named as in the metrics.
const (
	served     = "ok"
	overloaded = "overloaded"
	noTime     = "no-time"
	unreached  = "application down"
	failed     = "failed"
	cut        = "cut short"
	hungUp     = "hung up"
	corrupt    = "corrupt"
)

// callers arrive at random, whether or not others have been served.
type callers struct {
	addr         string
	random       *rand.Rand
	http1, http2 *http.Transport
	overloading  atomic.Bool
	visits       []*visit // by id
}

func newCallers(addr string, random *rand.Rand) *callers {
	var h2c http.Protocols
	h2c.SetUnencryptedHTTP2(true)
	return &callers{addr: addr, random: random, http1: &http.Transport{MaxIdleConnsPerHost: 512}, http2: &http.Transport{Protocols: &h2c}}
}

// arrive sends requests until ctx ends, and waits for their answers.
func (c *callers) arrive(ctx context.Context) {
	var waiting sync.WaitGroup
	defer waiting.Wait()
	for at := time.Now(); ctx.Err() == nil; pause(ctx, time.Until(at)) {
		v := c.next()
		waiting.Go(func() { c.send(v) })
		rate := 0.4 * capacity
		if c.overloading.Load() {
			rate = 2.5 * capacity
		}
		at = at.Add(time.Duration(c.random.ExpFloat64() / rate * float64(time.Second)))
	}
}

func (c *callers) next() *visit {
	oneIn := func(n int) bool { return c.random.IntN(n) == 0 }
	v := &visit{
		id: len(c.visits), luck: c.random.Uint32(), http2: oneIn(4), impatient: oneIn(10),
		method:   [...]string{http.MethodGet, http.MethodPut, http.MethodPost, http.MethodPost}[c.random.IntN(4)],
		patience: between(c.random, 20*time.Millisecond, longest),
	}
	v.stream = v.impatient && v.method == http.MethodGet
	v.keyed = v.method == http.MethodPost && oneIn(2)
	switch {
	case oneIn(100):
		v.patience, v.impatient, v.stream = 0, false, false
	case v.method == http.MethodGet, oneIn(4):
	case oneIn(20):
		v.size = 100 << 10 // more than is kept for a repeat
	default:
		v.size = 1 + c.random.IntN(4<<10)
	}
	c.visits = append(c.visits, v)
	return v
}

func (c *callers) send(v *visit) {
	route, wait, transport := patientRoute, 10*longest, c.http1
	if v.impatient {
		route, wait = impatientRoute, v.patience/4
	}
	if v.http2 {
		transport = c.http2
	}
	ctx, cancel := context.WithTimeout(context.Background(), wait)
	defer cancel()
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { v.sent.Add(1) }})
	query, body := fmt.Sprintf("id=%d&luck=%d", v.id, v.luck), strings.Repeat(string(rune('a'+v.id%26)), v.size)
	req, err := http.NewRequestWithContext(ctx, v.method, "http://"+c.addr+route+"?"+query, strings.NewReader(body))
	if err != nil {
		panic(err)
	}
	if !v.impatient {
		req.Header.Set("Curfew-Timeout-Ms", strconv.FormatInt(v.patience.Milliseconds(), 10))
	}
	switch {
	case v.keyed:
		setKey(req.Header, strconv.Itoa(v.id))
	case v.stream && (v.http2 || v.id%2 == 0):
		req.Header.Set("Accept", eventStream)
	case v.stream:
		req.Header.Set("Connection", "Upgrade")
		req.Header.Set("Upgrade", "websocket")
	}

	start := time.Now()
	resp, err := transport.RoundTrip(req)
	v.head = time.Since(start)
	if err == nil {
		defer context.AfterFunc(ctx, func() { _ = resp.Body.Close() })() // a WebSocket outlives its context
		v.outcome, err = outcomeOf(resp, query+body)
	}
	v.last = time.Since(start)
	if err != nil && v.impatient && ctx.Err() != nil {
		v.outcome = hungUp
	} else if err != nil {
		v.outcome = cut
	}
}

func outcomeOf(resp *http.Response, want string) (string, error) {
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	switch notRun := resp.Header.Get("Curfew-Outcome") == "not-run"; {
	case notRun && resp.StatusCode == http.StatusServiceUnavailable:
		return overloaded, nil
	case notRun && resp.StatusCode == http.StatusGatewayTimeout:
		return noTime, nil
	case notRun:
		return unreached, nil
	case resp.StatusCode != http.StatusOK:
		return failed, err
	case !bytes.Equal(body, []byte(want)):
		return corrupt, err
	default:
		return served, err
	}
}

// recovered reports whether the healed chain soon serves ten requests in a row.
func (c *callers) recovered(ctx context.Context) bool {
	return eventually(ctx, 10*longest, func() bool {
		for range 10 {
			v := c.next()
			v.patience, v.impatient, v.stream = longest, false, false
			if c.send(v); v.outcome != served {
				return false
			}
		}
		return true
	})
}

func (c *callers) closeIdle() {
	c.http1.CloseIdleConnections()
	c.http2.CloseIdleConnections()
}
