package curfewhttp_test

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
)

func (r reply) wantTimeout(t testing.TB, phase curfew.Phase, option string, took time.Duration) *curfew.Error {
	t.Helper()
	e := r.wantError(t, curfew.ReasonTimeout)
	if e.Phase != phase || !strings.Contains(e.Error(), option) || r.took != took || !errors.Is(r.err, context.DeadlineExceeded) {
		t.Errorf("after %v: %v; want phase %v and %s after %v", r.took, e, phase, option, took)
	}
	return e
}

var noRetry = curfew.Retry{Off: true}

func TestEachPhaseEndsByItsOwnLimit(t *testing.T) {
	overBoth(t, func(w *world) {
		w.Blackhole("unreachable")
		w.serveFunc("silent", hanging)
		w.serve("stalling", dripping(1, time.Hour))
		w.serve("slow", dripping(100, time.Second))

		c := w.client(curfew.Policy{Retry: noRetry})
		e := get(c, "http://unreachable/").wantTimeout(w, curfew.PhaseConnect, "Policy.ConnectTimeout: 2s", 2*time.Second)
		wantEqual(w, "may have run", e.MayHaveRun, false)
		get(c, "http://silent/").wantTimeout(w, curfew.PhaseFirstByte, "Policy.Timeout: 15s", 15*time.Second)
		get(c, "http://stalling/").wantTimeout(w, curfew.PhaseBody, "Policy.StallTimeout: 15s", 15*time.Second)

		c = w.client(curfew.Policy{Retry: noRetry, Timeout: 9500 * ms, FirstByteTimeout: 3 * time.Second, StallTimeout: 4 * time.Second})
		get(c, "http://silent/").wantTimeout(w, curfew.PhaseFirstByte, "Policy.FirstByteTimeout: 3s", 3*time.Second)
		get(c, "http://stalling/").wantTimeout(w, curfew.PhaseBody, "Policy.StallTimeout: 4s", 4*time.Second)
		get(c, "http://slow/").wantTimeout(w, curfew.PhaseBody, "Policy.Timeout: 9.5s", 9500*ms)
	})
}

func TestAnUnreachableHostIsLeftInTimeForAnotherAttempt(t *testing.T) {
	overBoth(t, func(w *world) {
		w.Blackhole("a")
		got := get(w.client(curfew.Policy{Timeout: 900 * ms}), "http://a/")
		wantEqual(w, "attempts", got.wantError(w, curfew.ReasonTimeout).Attempts, 3)
	})
}

func TestAFullPoolIsNotTheDependencysFault(t *testing.T) {
	overHTTP1(t, func(w *world) {
		w.serveFunc("a", hanging)
		base := w.base()
		base.MaxConnsPerHost = 1
		c := &http.Client{Transport: curfewhttp.NewTransport(base, curfew.Policy{})}
		go get(c, "http://a/")
		synctest.Wait()
		for range 10 {
			e := get(c, "http://a/").wantTimeout(w, curfew.PhasePool, "Policy.PoolTimeout: 1s", time.Second)
			wantEqual(w, "may have run", e.MayHaveRun, false)
		}
	})
}

func TestAStalledUploadEnds(t *testing.T) {
	overBoth(t, func(w *world) {
		w.serveFunc("deaf", func(http.ResponseWriter, *http.Request) { time.Sleep(time.Minute) })
		w.serveFunc("a", echo)
		c := w.client(curfew.Policy{Retry: noRetry, StallTimeout: 5 * time.Second})
		send(c, request(w.Context(), "PUT", "http://deaf/", strings.NewReader(strings.Repeat("x", 8<<20)))).
			wantTimeout(w, curfew.PhaseSend, "Policy.StallTimeout", 5*time.Second)
		// This source cannot be interrupted, not even by Close.
		send(c, request(w.Context(), "PUT", "http://a/", &slowReader{1, time.Minute})).
			wantTimeout(w, curfew.PhaseSend, "Policy.StallTimeout", 5*time.Second)
	})
}

// relay passes a request on to url with the request's context, and streams the
// response back.
func relay(c *http.Client, url string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		out := request(r.Context(), r.Method, url, r.Body)
		if r.ContentLength == 0 {
			out.Body = nil
		}
		resp, err := c.Do(out)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer resp.Body.Close()
		maps.Copy(w.Header(), resp.Header)
		w.WriteHeader(resp.StatusCode)
		for buf := make([]byte, 1024); err == nil; {
			var n int
			w.(http.Flusher).Flush()
			n, err = resp.Body.Read(buf)
			_, _ = w.Write(buf[:n])
		}
	}
}

func TestMovingTransfersAndEventStreamsPassAChainUnderTheDefaults(t *testing.T) {
	overBoth(t, func(w *world) {
		var none curfew.Admission
		c := w.client(curfew.Policy{})
		w.protect("download", none, dripping(60, time.Second))
		w.protect("events", none, dripping(2, time.Minute, "Content-Type", "text/event-stream; charset=utf-8"))
		w.protect("upload", none, func(rw http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			// What follows a long upload still has its time.
			ctx, cancel := context.WithTimeout(r.Context(), 10*time.Second)
			defer cancel()
			wantEqual(w, "time after the upload", curfew.Need(ctx, 10*time.Second), nil)
			_, _ = rw.Write(body)
		})
		for _, host := range []string{"download", "events", "upload"} {
			w.protect("via-"+host, none, relay(c, "http://"+host+"/"))
		}
		for _, prefix := range []string{"http://", "http://via-"} {
			get(c, prefix+"download/").want(w, 200, strings.Repeat(".", 60))
			get(c, prefix+"events/").want(w, 200, "..")
			send(c, request(w.Context(), "POST", prefix+"upload/", &slowReader{60, time.Second})).want(w, 200, strings.Repeat(".", 60))
		}
	})
}

func TestATimeoutSetByHandSparesOnlyAStreamThatWasAskedFor(t *testing.T) {
	overBoth(t, func(w *world) {
		events := dripping(2, time.Minute, "Content-Type", "text/event-stream")
		w.serve("plain", events)
		w.protect("limited", curfew.Admission{Timeout: time.Second}, events)
		c := w.client(curfew.Policy{Timeout: time.Second})
		get(c, "http://limited/", "Accept", "text/event-stream").want(w, 200, "..")
		get(c, "http://plain/").wantTimeout(w, curfew.PhaseBody, "Policy.Timeout", time.Second)
		wantEqual(w, "cut by the server", get(w.plain(), "http://limited/").err != nil, true)
	})
}

// Case C11.
func TestABodyCanBeReadSlowlyAfterTheCallReturns(t *testing.T) {
	overBoth(t, func(w *world) {
		data := strings.Repeat("x", 512<<10)
		w.serveFunc("a", func(rw http.ResponseWriter, _ *http.Request) {
			rw.(http.Flusher).Flush()
			time.Sleep(100 * ms)
			_, _ = io.WriteString(rw, data)
		})
		resp, err := w.client(curfew.Policy{Timeout: time.Minute, StallTimeout: time.Second}).Get("http://a/")
		if err != nil {
			w.Fatal(err)
		}
		defer resp.Body.Close()
		time.Sleep(30 * time.Second)
		body, err := io.ReadAll(resp.Body)
		reply{status: 200, body: string(body), err: err}.want(w, 200, data)
	})
}

func TestABodyCutShortIsAnError(t *testing.T) {
	overBoth(t, func(w *world) {
		w.serveFunc("a", func(rw http.ResponseWriter, r *http.Request) {
			dripping(2, ms)(rw, r)
			panic(http.ErrAbortHandler)
		})
		c := w.client(curfew.Policy{})
		wantEqual(w, "phase", get(c, "http://a/").wantError(w, curfew.ReasonFailed).Phase, curfew.PhaseBody)
		wantEqual(w, "failed calls", transportOf(c).Stats()[0].Failed, 1)
	})
}

// Case C19.
func TestAnOpenBodyHoldsItsSlotUntilItIsClosedOrExpires(t *testing.T) {
	overBoth(t, func(w *world) {
		w.serve("a", answering(200, "data"))
		c := w.client(curfew.Policy{MaxConcurrent: 1, Timeout: time.Minute})
		for _, free := range []func(io.Closer){func(body io.Closer) { _ = body.Close() }, func(io.Closer) { time.Sleep(2 * time.Minute) }} {
			resp, err := c.Get("http://a/")
			if err != nil {
				w.Fatal(err)
			}
			get(c, "http://a/").wantError(w, curfew.ReasonBulkheadFull)
			free(resp.Body)
			get(c, "http://a/").want(w, 200, "data")
		}
	})
}

// Case C17.
func TestAnUpgradeOutlivesEveryTimeout(t *testing.T) {
	overHTTP1(t, func(w *world) {
		w.protect("a", curfew.Admission{Timeout: time.Second}, func(rw http.ResponseWriter, r *http.Request) {
			conn, buf, err := rw.(http.Hijacker).Hijack()
			if err != nil {
				w.Error(err)
				return
			}
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
			line, _ := buf.ReadString('\n')
			wantEqual(w, "the handler's context", r.Context().Err(), nil)
			_, _ = io.WriteString(conn, line)
		})
		resp, err := w.client(curfew.Policy{Timeout: time.Second}).Do(request(w.Context(), "GET", "http://a/", nil, "Connection", "Upgrade", "Upgrade", "echo"))
		if err != nil {
			w.Fatal(err)
		}
		defer resp.Body.Close()
		time.Sleep(time.Minute)
		_, _ = io.WriteString(resp.Body.(io.Writer), "hello\n")
		body, err := io.ReadAll(resp.Body)
		reply{status: resp.StatusCode, body: string(body), err: err}.want(w, 101, "hello\n")
	})
}
