package proxy_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewtest"
	"github.com/curfew-go/curfew/internal/proxy"
)

// Case C57.
func TestAReloadKeepsTheBreakerAndTheSlots(t *testing.T) {
	virtual(t, func(r *rig) {
		r.handle(stock, func(w http.ResponseWriter, req *http.Request) {
			if req.URL.Path == "/slow" {
				time.Sleep(10 * time.Second)
			} else {
				w.WriteHeader(http.StatusInternalServerError)
			}
		})
		policy := curfew.Policy{MaxConcurrent: 10, Breaker: curfew.Breaker{FailuresInARow: 1, OpenFor: time.Minute}}
		p := r.start(sidecar(policy))
		var calls sync.WaitGroup
		slow := func(n int) {
			for range n {
				calls.Go(func() { equal(r, "a slow call", r.get(stockDoor+"/slow").status, http.StatusOK) })
			}
			synctest.Wait()
		}
		slow(8)
		r.post(stockDoor, "")

		policy.Timeout = 12 * time.Second
		r.check(p.Reload(sidecar(policy)))
		r.wantFailure(r.get(stockDoor), http.StatusServiceUnavailable, "destination_unavailable", "did not run")

		policy.Breaker = curfew.Breaker{Off: true}
		r.check(p.Reload(sidecar(policy)))
		slow(2)
		r.wantFailure(r.get(stockDoor), http.StatusServiceUnavailable, "connection_limit_reached", "did not run")
		calls.Wait()
	})
}

func TestAReloadLosesNoRequest(t *testing.T) {
	virtual(t, func(r *rig) {
		old, _ := r.watch(app, curfewtest.Latency(time.Second))
		replacement, _ := r.watch("new:9000", curfewtest.Latency(time.Second))
		r.watch(stock, curfewtest.Latency(time.Second))
		p := r.start(sidecar(zeroPolicy))
		request := later(func() answer { return r.post(front, "order") })
		call := later(func() answer { return r.post(stockDoor, "order") })
		synctest.Wait()

		r.check(p.Reload(proxy.Config{Listen: "shop:8081", Application: target("new:9000")}))
		r.want(r.post("shop:8081", "order"), http.StatusOK)
		r.want(request(), http.StatusOK)
		r.want(call(), http.StatusOK)
		equal(r, "requests to the old and the new application", [2]int{old.count(), replacement.count()}, [2]int{1, 1})
		for _, gone := range []string{front, stockDoor} {
			if a := r.get(gone); a.err == nil {
				r.Errorf("%s still answers %d", gone, a.status)
			}
		}
	})
}

func TestReloadsUnderTraffic(t *testing.T) {
	r := sockets(t)
	c := proxy.Config{Listen: anyPort, Application: target(r.serve(anyPort, new(witness)))}
	p := r.start(c)
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for range 100 {
				equal(r, "status", r.post(p.Addr(), "order").status, http.StatusOK)
			}
		})
	}
	for i := range 100 {
		c.Admission.Timeout, c.Application.Stale = time.Duration(i%2)*time.Minute, time.Duration(i%3)*time.Minute
		c.Dependencies = []proxy.Dependency{{Name: "stock", Listen: anyPort, Target: c.Application}}[:i%2]
		r.check(p.Reload(c))
		r.want(r.get(p.Addr()), http.StatusOK)
	}
	callers.Wait()
}

func TestAFailedReloadChangesNothing(t *testing.T) {
	virtual(t, func(r *rig) {
		seen, _ := r.watch(app)
		p := r.start(plain())
		for want, spoil := range map[string]func(*proxy.Config){
			"in use":          func(c *proxy.Config) { c.Admin = app },
			"needs a restart": func(c *proxy.Config) { c.Idempotency = "memory" },
			"missing.pem":     func(c *proxy.Config) { c.CertFile, c.KeyFile = "missing.pem", "missing.pem" },
			"Policy.Timeout":  func(c *proxy.Config) { c.Dependencies[0].Policy.Timeout = -1 },
		} {
			c := sidecar(zeroPolicy)
			c.Admission.Timeout = time.Second
			spoil(&c)
			if err := p.Reload(c); err == nil || !strings.Contains(err.Error(), want) {
				r.Errorf("Reload = %v, want an error with %q", err, want)
			}
			r.want(r.get(front), http.StatusOK)
			equal(r, "time left", seen.timeLeft(), 14950*time.Millisecond)
		}
		r.check(p.Reload(sidecar(zeroPolicy))) // no address was left taken
	})
}

// shutDown begins a shutdown, and returns a function that says how long it took.
func (r *rig) shutDown(p *proxy.Proxy, linger bool) func() time.Duration {
	start := time.Now()
	took := later(func() time.Duration {
		p.Shutdown(r.Context(), linger)
		return time.Since(start)
	})
	synctest.Wait()
	return took
}

// Case C54.
func TestTheApplicationCanCallOutDuringAShutdown(t *testing.T) {
	virtual(t, func(r *rig) {
		r.watch(app, curfewtest.Latency(time.Second))
		r.watch(stock, curfewtest.Latency(time.Second))
		c := sidecar(zeroPolicy)
		c.Grace, c.Admin = 5*time.Second, "admin:9090"
		p := r.start(c)
		r.want(r.get(c.Admin+"/readyz"), http.StatusOK)
		request := later(func() answer { return r.post(front, "order") })
		synctest.Wait()

		took := r.shutDown(p, true)
		r.want(r.get(c.Admin+"/readyz"), http.StatusServiceUnavailable)
		r.want(r.get(c.Admin+"/livez"), http.StatusOK)
		r.want(r.post(front, "order"), http.StatusServiceUnavailable, "Curfew-Outcome", "not-run")
		time.Sleep(2 * time.Second)
		r.want(request(), http.StatusOK)
		r.want(r.post(stockDoor, "last words"), http.StatusOK)
		equal(r, "shutdown", took(), c.Grace)
		if err := p.Reload(c); err == nil {
			r.Error("a proxy that has shut down was reloaded")
		}
	})
}

func TestAShutdownEndsWithItsLastRequest(t *testing.T) {
	virtual(t, func(r *rig) {
		r.watch(app, curfewtest.Latency(3*time.Second))
		p := r.start(plain())
		request := later(func() answer { return r.post(front, "order") })
		synctest.Wait()
		if took := r.shutDown(p, true)(); took < 3*time.Second || took > 4*time.Second {
			r.Errorf("shutdown took %v, want just over 3s", took)
		}
		r.want(request(), http.StatusOK)
	})
}

func TestAShutdownCutsStreamsAtTheEndOfItsGrace(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(app, transfers())
		p := r.start(plain())
		socket := r.openSocket(front)
		defer socket.Close()
		download := later(func() answer { return r.get(front + "/download") })
		synctest.Wait()

		took := r.shutDown(p, true)
		time.Sleep(proxy.DefaultGrace - time.Second)
		equal(r, "the WebSocket echoes", echoes(socket), true)
		equal(r, "shutdown", took(), proxy.DefaultGrace)
		synctest.Wait()
		equal(r, "the WebSocket echoes", echoes(socket), false)
		if download().err == nil {
			r.Error("a download that was cut passed for whole")
		}
	})
}
