package proxy_test

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/textproto"
	"net/url"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/curfew-go/curfew/internal/proxy"
)

var long = flag.Bool("long", false, "also run the tests that take real time")

const minute = 60 // pieces, one a second

var piece = strings.Repeat("x", 100)

func drip(w io.Writer, flush func()) {
	for range minute {
		time.Sleep(time.Second)
		_, _ = io.WriteString(w, piece)
		flush()
	}
}

// transfers is an application for long transfers.
func transfers() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/upload", func(w http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, n)
	})
	mux.HandleFunc("/download", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("sized") {
			w.Header().Set("Content-Length", strconv.Itoa(minute*len(piece)))
		}
		drip(w, w.(http.Flusher).Flush)
	})
	mux.HandleFunc("/events", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		w.(http.Flusher).Flush()
		time.Sleep(time.Minute)
		_, _ = io.WriteString(w, "data: late\n\n")
	})
	mux.HandleFunc("/socket", func(w http.ResponseWriter, _ *http.Request) {
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			panic(err)
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = io.Copy(conn, buffered.Reader)
	})
	return mux
}

func (r *rig) steadyUpload(door string, length int64) {
	source, sink := io.Pipe()
	go func() {
		drip(sink, func() {})
		_ = sink.Close()
	}()
	req := r.request(http.MethodPost, door+"/upload", source)
	req.ContentLength = length
	if a := r.send(req); a.body != strconv.Itoa(minute*len(piece)) {
		r.Errorf("upload of length %d through %s: got %d %q, error %v", length, door, a.status, a.body, a.err)
	}
}

func (r *rig) steadyDownload(url string) {
	start := time.Now()
	resp, err := r.client.Do(r.request(http.MethodGet, url, nil))
	if err != nil {
		r.Error(err)
		return
	}
	defer resp.Body.Close()
	if took := time.Since(start); took > 10*time.Second {
		r.Errorf("%s: the first piece was held back for %v", url, took)
	}
	if n, err := io.Copy(io.Discard, resp.Body); err != nil || int(n) != minute*len(piece) {
		r.Errorf("%s: got %d bytes, error %v", url, n, err)
	}
}

func (r *rig) openSocket(door string) io.ReadWriteCloser {
	resp, err := r.client.Do(r.request(http.MethodGet, door+"/socket", nil, "Connection", "Upgrade", "Upgrade", "websocket"))
	if err != nil || resp.StatusCode != http.StatusSwitchingProtocols {
		r.Errorf("no upgrade: %v, error %v", resp, err)
		runtime.Goexit()
	}
	return resp.Body.(io.ReadWriteCloser)
}

func echoes(socket io.ReadWriter) bool {
	_, _ = io.WriteString(socket, "hello\n")
	line, _ := bufio.NewReader(socket).ReadString('\n')
	return line == "hello\n"
}

// aMinuteOfEach runs every long transfer at once: through an inbound listener,
// through an outbound one ahead of it, and through a whole service ahead of that,
// whose calls inherit the default deadline.
func aMinuteOfEach(r *rig, host func(name string) string) {
	p := r.start(proxy.Config{Listen: host(front), Application: target(r.serve(host(app), transfers()))})
	var door atomic.Value
	gateway := r.serve(host("gateway:9000"), &httputil.ReverseProxy{
		Transport: r.client.Transport, FlushInterval: -1,
		Rewrite: func(req *httputil.ProxyRequest) {
			req.SetURL(&url.URL{Scheme: "http", Host: door.Load().(string)})
			req.Out.Header.Del("Curfew-Timeout-Ms")
		},
	})
	caller := r.start(proxy.Config{
		Listen: host("gateway:8080"), Application: target(gateway),
		Dependencies: []proxy.Dependency{{Name: "shop", Listen: host(stockDoor), Target: target(p.Addr())}},
	})
	door.Store(caller.CallAddr("shop"))
	h2 := *r
	h2.client = r.newClient((*http.Protocols).SetUnencryptedHTTP2)
	var all sync.WaitGroup
	for _, door := range []string{p.Addr(), caller.CallAddr("shop"), caller.Addr()} {
		for _, r := range []*rig{r, &h2} {
			all.Go(func() { r.steadyUpload(door, -1) })
			all.Go(func() { r.steadyUpload(door, int64(minute*len(piece))) })
			all.Go(func() { r.steadyDownload(door + "/download") })
			all.Go(func() { r.steadyDownload(door + "/download?sized") })
			all.Go(func() { equal(r, "event", r.get(door+"/events").body, "data: late\n\n") })
		}
		all.Go(func() {
			socket := r.openSocket(door)
			defer socket.Close()
			time.Sleep(time.Minute)
			equal(r, "the silent WebSocket echoes", echoes(socket), true)
		})
	}
	all.Wait()
}

func TestLongTransfersPassWhole(t *testing.T) {
	virtual(t, func(r *rig) { aMinuteOfEach(r, func(name string) string { return name }) })
}

func TestLongTransfersPassWholeInRealTime(t *testing.T) {
	if !*long {
		t.Skip("takes a minute; run it with -long")
	}
	aMinuteOfEach(sockets(t), func(string) string { return anyPort })
}

func TestATimeoutSetByHandSparesAWebSocket(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(app, transfers())
		c := plain()
		c.Admission.Timeout = time.Second
		r.start(c)
		socket := r.openSocket(front)
		defer socket.Close()
		time.Sleep(time.Hour)
		equal(r, "it echoes", echoes(socket), true)
	})
}

func TestTheHeadOfALongAnswerIsNotHeldBack(t *testing.T) {
	virtual(t, func(r *rig) {
		r.handle(app, func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("Content-Length", "1000000")
			w.(http.Flusher).Flush()
			<-req.Context().Done()
		})
		r.start(plain())
		start := time.Now()
		resp, err := r.client.Do(r.request(http.MethodGet, front, nil))
		r.check(err)
		defer resp.Body.Close()
		equal(r, "the head came after", time.Since(start), 0)
	})
}

func echo(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).EnableFullDuplex()
	_, _ = io.Copy(w, r.Body)
}

func TestALargeBodyIsEchoedInConstantMemory(t *testing.T) {
	const size = 64 << 20
	r := sockets(t)
	p := r.start(proxy.Config{Listen: anyPort, Application: target(r.handle(anyPort, echo))})
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	resp, err := r.client.Do(r.request(http.MethodPut, p.Addr(), io.LimitReader(zeros{}, size)))
	r.check(err)
	defer resp.Body.Close()
	n, err := io.Copy(io.Discard, resp.Body)
	r.check(err)
	runtime.ReadMemStats(&after)
	equal(r, "bytes", n, size)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > size/8 {
		t.Errorf("allocated %d bytes", allocated)
	}
}

func TestAnAnswerMayComeBeforeTheBodyIsRead(t *testing.T) {
	virtual(t, func(r *rig) {
		r.handle(app, func(w http.ResponseWriter, _ *http.Request) {
			_ = http.NewResponseController(w).EnableFullDuplex()
			w.Header().Set("Connection", "close")
			http.Error(w, "too large", http.StatusRequestEntityTooLarge)
		})
		r.start(plain())
		conn := r.dial(front, "POST / HTTP/1.1\r\nHost: shop\r\nContent-Length: 100000\r\n\r\n"+strings.Repeat("x", 10000))
		start := time.Now()
		text, _ := io.ReadAll(conn)
		r.wantText(string(text), "HTTP/1.1 413", "Connection: close", "too large")
		if took := time.Since(start); took > time.Second {
			r.Errorf("the connection was held for %v", took)
		}
	})
}

func TestAConnectionIsKeptAfterAWholeBody(t *testing.T) {
	virtual(t, func(r *rig) {
		r.watch(app)
		r.start(plain())
		reused := 0
		trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
			if info.Reused {
				reused++
			}
		}}
		for _, body := range []io.Reader{strings.NewReader("order"), unsized("order"), nil} {
			req := r.request(http.MethodPost, front, body)
			r.want(r.send(req.WithContext(httptrace.WithClientTrace(r.Context(), trace))), http.StatusOK)
		}
		equal(r, "requests on a used connection", reused, 2)
	})
}

// Case C53.
func TestAnAnswerCutShortIsAnErrorForItsReader(t *testing.T) {
	virtual(t, func(r *rig) {
		seen := &witness{next: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "first chunk")
			w.(http.Flusher).Flush()
			time.Sleep(time.Second)
			panic(http.ErrAbortHandler)
		})}
		r.serve(app, seen)
		r.serve(stock, seen)
		r.start(sidecar(zeroPolicy))
		for _, door := range []string{front, stockDoor} {
			for _, protocol := range []func(*http.Protocols, bool){(*http.Protocols).SetHTTP1, (*http.Protocols).SetUnencryptedHTTP2} {
				r.client = r.newClient(protocol)
				if a := r.get(door); a.status != http.StatusOK || a.body != "first chunk" || a.err == nil {
					r.Errorf("got %d %q, error %v; want the first chunk and an error", a.status, a.body, a.err)
				}
			}
			if text, err := io.ReadAll(r.dial(door, "GET / HTTP/1.0\r\n\r\n")); err == nil {
				r.Errorf("HTTP/1.0: %q ended as if it were whole", text)
			}
		}
		equal(r, "requests", seen.count(), 6)
	})
}

func TestTrailersAndInterimAnswersPass(t *testing.T) {
	virtual(t, func(r *rig) {
		seen := &witness{next: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Link", "</style.css>")
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Set("Trailer", "Sum")
			_, _ = io.WriteString(w, "body")
			w.Header().Set("Sum", "down")
		})}
		r.serve(app, seen)
		r.start(plain())
		var interim []int
		trace := &httptrace.ClientTrace{Got1xxResponse: func(status int, _ textproto.MIMEHeader) error {
			interim = append(interim, status)
			return nil
		}}
		req := r.request(http.MethodPut, front, unsized("body"))
		req.Trailer = http.Header{"Sum": {"up"}}
		a := r.send(req.WithContext(httptrace.WithClientTrace(r.Context(), trace)))
		r.wantHeaders(a.trailer, "Sum", "down")
		r.wantHeaders(seen.last().Trailer, "Sum", "up")
		equal(r, "interim answers", fmt.Sprint(interim), "[103]")
	})
}

func TestExpectContinueIsLeftToTheApplication(t *testing.T) {
	virtual(t, func(r *rig) {
		r.handle(app, func(w http.ResponseWriter, req *http.Request) {
			if req.URL.Path == "/forbidden" {
				w.WriteHeader(http.StatusForbidden)
				return
			}
			body, _ := io.ReadAll(req.Body)
			_, _ = w.Write(body)
		})
		r.start(plain())
		const head = " HTTP/1.1\r\nHost: shop\r\nExpect: 100-continue\r\nContent-Length: 5"
		equal(r, "first status", r.raw(front, "POST /forbidden"+head), http.StatusForbidden)
		equal(r, "first status", r.raw(front, "POST /"+head), http.StatusContinue)
		equal(r, "body", r.post(front, "order", "Expect", "100-continue").body, "order")
	})
}
