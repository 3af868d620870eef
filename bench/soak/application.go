package main

import (
	"bytes"
	"fmt"
	"hash/fnv"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"
)

// applicationCommand makes this program an application: HOP LISTEN DOOR LEDGER.
const applicationCommand = "application"

// The banks are the bottleneck, by sleeping rather than by using the CPU.
const (
	bankWorkers = 2
	bankWork    = 50 * time.Millisecond
	capacity    = float64(2 * bankWorkers * time.Second / bankWork)
)

// An application knows nothing of deadlines, and ignores hang-ups. It only passes
// on a header to its sidecar.
type application struct {
	hop, door string
	ledger    *os.File
	workers   chan struct{}
	client    *http.Client
}

func serveApplication(args []string) error {
	if len(args) != 4 {
		return fmt.Errorf("usage: soak %s HOP LISTEN DOOR LEDGER", applicationCommand)
	}
	ledger, err := os.OpenFile(args[3], os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	return http.ListenAndServe(args[1], &application{
		hop: args[0], door: args[2], ledger: ledger, workers: make(chan struct{}, bankWorkers),
		client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256, IdleConnTimeout: time.Second}},
	})
}

func (a *application) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	id, _ := strconv.Atoi(query.Get("id"))
	left, _ := strconv.Atoi(r.Header.Get("Curfew-Timeout-Ms"))
	run{id, a.hop, time.Duration(left) * time.Millisecond}.record(a.ledger)
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}

	if r.Header.Get("Upgrade") != "" || r.Header.Get("Accept") == eventStream {
		stream(w, r)
		return
	}

	mishap := a.mishapOf(r)
	switch mishap {
	case hangs:
		time.Sleep(2 * longest)
	case resetsEarly:
		reset(w)
		return
	case fails:
		http.Error(w, "failed", http.StatusInternalServerError)
		return
	}
	status, answer := a.work(r, body)
	if mishap == resetsLate {
		reset(w)
		return
	}
	if id%2 == 0 {
		w.Header().Set("Content-Length", strconv.Itoa(len(answer)))
	}
	w.WriteHeader(status)
	if mishap == breaksOff || mishap == stalls {
		_, _ = w.Write(answer[:len(answer)/2])
		w.(http.Flusher).Flush()
		if mishap == stalls {
			time.Sleep(2 * longest)
		}
		panic(http.ErrAbortHandler)
	}
	_, _ = w.Write(answer)
}

// work echoes body at the bank, and calls the next hop elsewhere.
func (a *application) work(r *http.Request, body []byte) (status int, answer []byte) {
	if a.hop == bank {
		a.workers <- struct{}{}
		time.Sleep(bankWork)
		<-a.workers
		return http.StatusOK, append([]byte(r.URL.RawQuery), body...)
	}
	call, err := http.NewRequest(r.Method, "http://"+a.door+r.RequestURI, bytes.NewReader(body))
	if err != nil {
		panic(err)
	}
	carrier := map[string]string{shop: "Curfew-Context", stock: "Baggage"}[a.hop]
	call.Header[carrier] = r.Header[carrier]
	setKey(call.Header, r.Header.Get("Idempotency-Key"))
	resp, err := a.client.Do(call)
	if err == nil {
		defer resp.Body.Close()
		answer, err = io.ReadAll(resp.Body)
	}
	if err != nil {
		return http.StatusBadGateway, []byte("the call failed")
	}
	return resp.StatusCode, answer
}

const eventStream = "text/event-stream"

// stream sends a little now and then, until a write fails.
func stream(w http.ResponseWriter, r *http.Request) {
	control := http.NewResponseController(w)
	out, flush := io.Writer(w), control.Flush
	w.Header().Set("Content-Type", eventStream)
	if r.Header.Get("Upgrade") != "" {
		conn, buffered, err := control.Hijack()
		if err != nil {
			return
		}
		defer conn.Close()
		out, flush = buffered, buffered.Flush
		fmt.Fprint(out, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
	}
	for ; flush() == nil; time.Sleep(100 * time.Millisecond) {
		fmt.Fprint(out, "data: more\n\n")
	}
}

// setKey spells the header so that this program's own net/http does not take it
// for leave to replay the request. The sidecars get the usual spelling.
func setKey(h http.Header, key string) {
	if key != "" {
		h["idempotency-key"] = []string{key}
	}
}

// The mishaps of a single request. Each strikes one attempt in mishapOdds.
const (
	hangs = iota
	fails
	resetsEarly
	resetsLate
	breaksOff
	stalls

	mishapOdds = 300
)

// mishapOf draws from the request's own luck, which the soak's seed has fixed.
func (a *application) mishapOf(r *http.Request) int {
	hash := fnv.New64a()
	fmt.Fprint(hash, a.hop, r.URL.RawQuery, r.Header["Curfew-Attempt"])
	return rand.New(rand.NewPCG(hash.Sum64(), 0)).IntN(mishapOdds)
}

func reset(w http.ResponseWriter) {
	if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
		_ = conn.(*net.TCPConn).SetLinger(0)
		_ = conn.Close()
	}
}
