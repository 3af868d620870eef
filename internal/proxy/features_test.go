package proxy_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewtest"
	"github.com/curfew-go/curfew/internal/proxy"
	"github.com/curfew-go/curfew/internal/testserver"
)

// counter answers each request with its number.
func counter() http.HandlerFunc {
	var n atomic.Int64
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, n.Add(1))
	}
}

func TestProxiesThatShareAStoreRunAKeyOnce(t *testing.T) {
	for name, store := range map[string]func(testing.TB) string{"PostgreSQL": testserver.Postgres, "Redis": testserver.Redis} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := sockets(t)
			c := proxy.Config{Listen: anyPort, Application: target(r.serve(anyPort, counter())), Idempotency: store(t)}
			equal(r, "first", r.post(r.start(c).Addr(), "order", "Idempotency-Key", "k").body, "1")
			equal(r, "duplicate", r.post(r.start(c).Addr(), "order", "Idempotency-Key", "k").body, "1")
		})
	}
}

func TestAKeyOutlivesAHangUpAndAReload(t *testing.T) {
	virtual(t, func(r *rig) {
		c := sidecar(zeroPolicy)
		c.Idempotency = "memory"
		p := r.start(c)
		pay := func() answer { return r.post(front, "order", "Idempotency-Key", "k") }
		r.want(pay(), http.StatusBadGateway) // it did not run, so the key stays free

		application := r.relay("Baggage", time.Second, nil)
		dependency, _ := r.watch(stock)
		ctx, cancel := context.WithTimeout(r.Context(), time.Millisecond)
		defer cancel()
		r.send(r.request(http.MethodPost, front, unsized("order"), "Idempotency-Key", "k").WithContext(ctx))
		r.check(p.Reload(c))
		r.want(pay(), http.StatusOK, "Idempotent-Replayed", "true")
		equal(r, "runs and calls", [2]int{application.count(), dependency.count()}, [2]int{1, 1})
	})
}

func TestAStaleAnswerCoversAFailure(t *testing.T) {
	for _, door := range []string{front, stockDoor} {
		for _, fault := range []curfewtest.Fault{curfewtest.Fail(http.StatusServiceUnavailable), curfewtest.Reset(), curfewtest.Hang()} {
			virtual(t, func(r *rig) {
				injector := curfewtest.Inject(counter())
				r.serve(app, injector)
				r.serve(stock, injector)
				c := sidecar(zeroPolicy)
				c.Application.Stale, c.Dependencies[0].Target.Stale = time.Minute, time.Minute
				p := r.start(c)
				r.want(r.get(door+"/price", "Cookie", "ann"), http.StatusOK)
				injector.Set(fault)
				r.check(p.Reload(c))

				a := r.get(door+"/price", "Cookie", "ann")
				if a.body != "1" || a.header.Get("Curfew-Stale") == "" || a.header.Get("Age") == "" {
					r.Errorf("got %d %q %v, want the first answer, marked", a.status, a.body, a.header)
				}
				s := p.Status()
				equal(r, "stale answers", s.Application.StaleAnswers+s.Dependencies[0].StaleAnswers, 1)
				equal(r, "another user fails", r.get(door+"/price", "Cookie", "bob").status >= 500, true)
				time.Sleep(time.Minute)
				equal(r, "too old fails", r.get(door+"/price", "Cookie", "ann").status >= 500, true)
			})
		}
	}
}

func TestAFailingReplicaIsLeftOut(t *testing.T) {
	virtual(t, func(r *rig) {
		good, _ := r.watch("a:9000")
		bad, _ := r.watch("b:9000", curfewtest.Fail(http.StatusInternalServerError))
		c := proxy.Config{Listen: front, Application: target("a:9000", "b:9000", "down:9000")}
		p := r.start(c)
		failed := 0
		for range 500 {
			time.Sleep(time.Millisecond)
			if r.post(front, "order").status != http.StatusOK {
				failed++
			}
		}
		equal(r, "each request runs once", good.count()+bad.count(), 500)
		if failed > 25 {
			r.Errorf("%d of 500 failed: %+v", failed, p.Status().Application.Replicas)
		}
		equal(r, "Host", good.last().Host, front)

		c.Application = target("b:9000")
		r.check(p.Reload(c))
		r.want(r.post(front, "order"), http.StatusInternalServerError)
	})
}

func TestATiedCallShowsTheApplicationOneAnswer(t *testing.T) {
	virtual(t, func(r *rig) {
		r.watch(app, curfewtest.Latency(time.Second))
		c := looped()
		c.Dependencies[0].Policy.Hedge = &curfew.Hedge{Delay: time.Millisecond, Tied: true}
		r.start(c)
		equal(r, "the first status", r.raw(stockDoor, "GET / HTTP/1.1\r\nHost: stock"), http.StatusOK)
	})
}

func TestTheAdminListenerReports(t *testing.T) {
	virtual(t, func(r *rig) {
		r.relay("Baggage", 0, nil)
		r.watch(stock, curfewtest.Latency(20*time.Millisecond))
		c := sidecar(zeroPolicy)
		p := r.start(c)
		equal(r, "the address by default", p.AdminAddr(), "")
		c.Admin = "admin:9090"
		r.check(p.Reload(c))
		r.check(p.Reload(c)) // nothing may be counted twice
		r.want(r.get(front+"/pay?token=secret"), http.StatusOK)

		var status proxy.Status
		r.check(json.Unmarshal([]byte(r.get(c.Admin+"/status").body), &status))
		d := status.Dependencies[0]
		equal(r, "the dependency", fmt.Sprint(d.Name, " ", d.Breaker, " ", d.RetryBudget, d.InFlight, d.LatencyMs, d.Answered), "stock closed 10 0 20 1")
		equal(r, "admitted", status.Admission.Admitted, 1)
		r.wantText(r.get(c.Admin+"/metrics").body,
			`curfew_attempts_total{curfew_dependency="stock",curfew_outcome="answered"} 1`+"\n",
			`curfew_breaker_state{curfew_dependency="stock",curfew_state="closed"} 1`,
			`curfew_admission_limit{curfew_server="application"}`)
		r.want(r.post(c.Admin+"/status", ""), http.StatusMethodNotAllowed)
	})
}
