package curfewhttp_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
)

func TestABadAnswerIsNotReportedAsAWaitForOne(t *testing.T) {
	overBoth(t, func(w *world) {
		var log bytes.Buffer
		w.serve("a", answering(503, "busy"))
		c := w.client(curfew.Policy{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		send(c, request(w.Context(), "POST", "http://a/", nil)).want(w, 503, "busy")
		if want := "call to a failed; it may have run"; !strings.Contains(log.String(), want) {
			w.Errorf("logged %s, want %q", &log, want)
		}
	})
}

// Case C7, on a reused connection, where net/http has its own ideas.
func TestAPostIsSentExactlyOnce(t *testing.T) {
	faults := map[string]http.HandlerFunc{"503": answering(503, "busy"), "reset": resetting, "stall": hanging}
	bodies := map[string]func() io.Reader{
		"no body":   func() io.Reader { return nil },
		"in memory": func() io.Reader { return strings.NewReader("pay") },
		"read once": func() io.Reader { return once(strings.NewReader("pay")) },
	}
	for fault, h := range faults {
		for kind, body := range bodies {
			for _, key := range []string{"Other", "Idempotency-Key", "X-Idempotency-Key"} {
				t.Run(fault+"/"+kind+"/"+key, func(t *testing.T) {
					overBoth(t, func(w *world) {
						requests := w.serve("a", inTurn(echo, func(rw http.ResponseWriter, r *http.Request) {
							wantEqual(w, key, r.Header.Get(key), "k1")
							h(rw, r)
						}))
						c := w.client(curfew.Policy{AttemptTimeout: time.Second})
						get(c, "http://a/").want(w, 200, "")
						got := send(c, request(w.Context(), "POST", "http://a/", body(), key, "k1"))
						wantEqual(w, "POSTs", requests.Load()-1, 1)
						if got.status != 503 && !strings.Contains(fmt.Sprint(got.err), "may have run") {
							w.Errorf("got %d, %v", got.status, got.err)
						}
					})
				})
			}
		}
	}
}

func TestAPostIsRepeatedWhenThatIsSafe(t *testing.T) {
	post := func(w *world, header ...string) *http.Request {
		return request(w.Context(), "POST", "http://a/", once(strings.NewReader("pay")), header...)
	}
	t.Run("honoured key", func(t *testing.T) {
		overBoth(t, func(w *world) {
			w.serve("a", inTurn(resetting, echo, resetting, echo))
			c := w.client(curfew.Policy{HonorsKeys: true})
			send(c, post(w, "Idempotency-Key", "k1")).want(w, 200, "pay")
			send(c, post(w)).wantError(w, curfew.ReasonFailed)
		})
	})
	t.Run("the user's word", func(t *testing.T) {
		overBoth(t, func(w *world) {
			w.serve("a", inTurn(answering(500, ""), echo))
			send(w.client(curfew.Policy{}), curfewhttp.Idempotent(post(w))).want(w, 200, "pay")
		})
	})
	t.Run("shutting down", func(t *testing.T) {
		overBoth(t, func(w *world) {
			w.serve("a", inTurn(answering(503, "", "Curfew-Outcome", "not-run"), echo))
			send(w.client(curfew.Policy{}), post(w)).want(w, 200, "pay")
		})
	})
	t.Run("dial failed", func(t *testing.T) {
		overBoth(t, func(w *world) {
			e := send(w.client(curfew.Policy{}), post(w)).wantError(w, curfew.ReasonFailed)
			wantEqual(w, "attempts", e.Attempts, 3)
			wantEqual(w, "may have run", e.MayHaveRun, false)
		})
	})
}

// Case C10.
func TestWhichStatusesAreRepeated(t *testing.T) {
	for _, tc := range []struct {
		status   int
		header   []string
		attempts int32
	}{
		{200, nil, 1}, {404, nil, 1}, {501, nil, 1},
		{408, nil, 3}, {429, nil, 3}, {500, nil, 3}, {502, nil, 3}, {503, nil, 3}, {504, nil, 3},
		{500, []string{"Curfew-Retry", "no"}, 1},
		{503, []string{"Curfew-Outcome", "not-run", "Retry-After", "1"}, 1},
		{504, []string{"Curfew-Outcome", "not-run"}, 1},
		{503, []string{"X-Envoy-Overloaded", "true"}, 1},
		{498, []string{"X-YaTaxi-Deadline-Expired", "1"}, 1},
	} {
		t.Run(fmt.Sprint(tc.status, tc.header), func(t *testing.T) {
			overBoth(t, func(w *world) {
				requests := w.serve("a", answering(tc.status, "busy", tc.header...))
				get(w.client(curfew.Policy{}), "http://a/").want(w, tc.status, "busy")
				wantEqual(w, "attempts", requests.Load(), tc.attempts)
			})
		})
	}
}

func TestUsersCanClassifyStatuses(t *testing.T) {
	overHTTP1(t, func(w *world) {
		w.serve("a", inTurn(answering(409, ""), answering(500, "final"), echo))
		get(w.client(curfew.Policy{Classify: func(err error) curfew.Outcome {
			if status, ok := errors.AsType[*curfewhttp.StatusError](err); ok && status.Code == http.StatusConflict {
				return curfew.OutcomeFailed
			}
			return curfew.OutcomeAnswered
		}}), "http://a/").want(w, 500, "final")
	})
}

func TestTheLastResponseSurvivesARefusedRetry(t *testing.T) {
	overBoth(t, func(w *world) {
		requests := w.serve("a", answering(503, "busy"))
		get(w.client(curfew.Policy{RateLimit: &curfew.RateLimit{PerSecond: 0.01}}), "http://a/").want(w, 503, "busy")
		wantEqual(w, "attempts", requests.Load(), 1)
	})
}

// Case C12.
func TestABodyIsResentWholeOrNotAtAll(t *testing.T) {
	unread := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }
	for _, size := range []int{1, 1 << 10, 64 << 10, 64<<10 + 1, 1 << 20} {
		data := strings.Repeat("0123456789abcdefg", size)[:size]
		for name, first := range map[string]http.HandlerFunc{"read": answering(503, ""), "unread": unread} {
			t.Run(fmt.Sprint(size, name), func(t *testing.T) {
				overBoth(t, func(w *world) {
					w.serve("a", inTurn(first, echo))
					got := send(w.client(curfew.Policy{}), request(w.Context(), "PUT", "http://a/", once(strings.NewReader(data))))
					switch {
					case size <= 64<<10, name == "unread" && got.status == 200:
						got.want(w, 200, data)
					case name == "read":
						got.want(w, 503, "")
					}
					w.serve("b", inTurn(first, echo))
					send(w.client(curfew.Policy{}), request(w.Context(), "PUT", "http://b/", strings.NewReader(data))).want(w, 200, data)
				})
			})
		}
	}
}

type closeCounter struct {
	io.Reader
	closes atomic.Int32
}

func (c *closeCounter) Close() error {
	c.closes.Add(1)
	return nil
}

func TestTheRequestIsLeftAloneAndItsBodyClosedOnce(t *testing.T) {
	overBoth(t, func(w *world) {
		w.serve("ok", http.HandlerFunc(echo))
		w.serve("failing", answering(503, ""))
		c := w.client(curfew.Policy{})
		transportOf(c).Dependency("refused").ForceOpen()
		for _, host := range []string{"ok", "failing", "absent", "refused"} {
			body := &closeCounter{Reader: strings.NewReader("data")}
			req := request(w.Context(), "PUT", "http://"+host+"/", body)
			send(c, req)
			time.Sleep(time.Second)
			wantEqual(w, "closes for "+host, body.closes.Load(), 1)
			wantEqual(w, "headers added for "+host, len(req.Header), 0)
		}
	})
}

func TestABrokenSourceIsNotTheDependencysFault(t *testing.T) {
	overBoth(t, func(w *world) {
		w.serveFunc("a", echo)
		c, broken := w.client(curfew.Policy{Breaker: curfew.Breaker{FailuresInARow: 1}}), errors.New("disk")
		got := send(c, request(w.Context(), "PUT", "http://a/", io.MultiReader(bytes.NewReader([]byte("x")), iotest.ErrReader(broken))))
		wantEqual(w, "attempts", got.wantError(w, curfew.ReasonFailed).Attempts, 1)
		get(c, "http://a/").want(w, 200, "")
	})
}

// Case C13.
func TestRedirectsKeepTheBody(t *testing.T) {
	for _, status := range []int{307, 308} {
		overHTTP1(t, func(w *world) {
			w.serve("a", answering(status, "moved", "Location", "http://b/"))
			w.serveFunc("b", echo)
			data := strings.Repeat("x", 1<<10)
			send(w.client(curfew.Policy{}), request(w.Context(), "POST", "http://a/", strings.NewReader(data))).want(w, 200, data)
		})
	}
}

func TestARedirectSharesItsCallsDeadlineAndEffects(t *testing.T) {
	overBoth(t, func(w *world) {
		w.serveFunc("a", func(rw http.ResponseWriter, r *http.Request) {
			time.Sleep(600 * ms)
			http.Redirect(rw, r, "http:/"+r.URL.Path, http.StatusSeeOther)
		})
		w.serveFunc("hung", hanging)
		w.serve("late", answering(504, "", "Curfew-Outcome", "not-run"))
		c := w.client(curfew.Policy{Timeout: time.Second})
		post := func(path string) reply { return send(c, request(w.Context(), "POST", "http://a"+path, nil)) }
		wantEqual(w, "duration", post("/hung").took, time.Second)
		wantEqual(w, "may have run", post("/absent").wantError(w, curfew.ReasonFailed).MayHaveRun, true)
		wantEqual(w, "Curfew-Outcome", post("/late").header.Get("Curfew-Outcome"), "")
	})
}

// Case C14.
func TestARetryWaitsUntilRetryAfter(t *testing.T) {
	overBoth(t, func(w *world) {
		w.serve("a", inTurn(answering(503, "", "Retry-After", time.Now().Add(2*time.Second).UTC().Format(http.TimeFormat)), echo))
		got := get(w.client(curfew.Policy{Timeout: 10 * time.Second}), "http://a/")
		if got.want(w, 200, ""); got.took < 2*time.Second || got.took > 3*time.Second {
			w.Errorf("retried after %v, want 2s to 3s", got.took)
		}
	})
}

// Case C15.
func TestARetryAfterThatCannotFitReturnsAtOnce(t *testing.T) {
	overBoth(t, func(w *world) {
		w.serve("a", answering(429, "later", "Retry-After", "30"))
		got := get(w.client(curfew.Policy{Timeout: time.Second}), "http://a/")
		got.want(w, 429, "later")
		wantEqual(w, "duration", got.took, 0)
	})
}

// Case C16.
func TestATricklingErrorBodyDoesNotHoldUpTheRetry(t *testing.T) {
	overBoth(t, func(w *world) {
		w.serve("a", inTurn(func(rw http.ResponseWriter, r *http.Request) {
			rw.WriteHeader(http.StatusTooManyRequests)
			dripping(64<<10, time.Second)(rw, r)
		}, echo))
		got := get(w.client(curfew.Policy{Retry: curfew.Retry{NoPause: true}}), "http://a/")
		got.want(w, 200, "")
		wantEqual(w, "duration", got.took, 50*ms)
	})
}

// Case C18.
func TestErrorsLogsAndStatsCarryNoCredentials(t *testing.T) {
	overHTTP1(t, func(w *world) {
		var log strings.Builder
		w.serveFunc("a", resetting)
		c := w.client(curfew.Policy{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		e := get(c, "http://ann:hunter2@a/?token=abc").wantError(w, curfew.ReasonFailed)
		text := fmt.Sprint(e, log.String(), transportOf(c).Stats())
		if e.Attempts != 3 || log.Len() == 0 || strings.Contains(text, "hunter2") || strings.Contains(text, "abc") {
			w.Errorf("error, log and stats: %s", text)
		}
	})
}
