package curfewhttp_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
)

func tellTimeLeft(w http.ResponseWriter, r *http.Request) {
	deadline, _ := r.Context().Deadline()
	fmt.Fprint(w, time.Until(deadline))
}

var loopback = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}

// Case C20.
func TestTheHandlersDeadline(t *testing.T) {
	limited := curfew.Admission{Timeout: 2 * time.Second, Trusted: loopback, Routes: map[string]curfew.Route{"GET /export/{id}": {Timeout: time.Hour}}}
	for _, tc := range []struct {
		admission                 curfew.Admission
		path, header, value, want string
	}{
		{limited, "/", "Curfew-Timeout-Ms", "-1", "2s"},
		{limited, "/", "Curfew-Timeout-Ms", "abc", "2s"},
		{limited, "/", "Curfew-Timeout-Ms", "3600000", "2s"},
		{limited, "/", "Grpc-Timeout", "300m", "300ms"},
		{limited, "/export/7", "Other", "", "1h0m0s"},
		{limited, "/export/7", "Expect-Within", "60", "1m0s"},
		{curfew.Admission{}, "/", "Other", "", "15s"},
		{curfew.Admission{}, "/", "Curfew-Timeout-Ms", "3600000", "15s"},
		{curfew.Admission{Trusted: loopback}, "/", "Curfew-Timeout-Ms", "3600000", "1h0m0s"},
	} {
		overHTTP1(t, func(w *world) {
			w.protect("a", tc.admission, tellTimeLeft)
			get(w.plain(), "http://a"+tc.path, tc.header, tc.value).want(w, 200, tc.want)
		})
	}
}

func TestTheDeadlineTravelsLessAMargin(t *testing.T) {
	overBoth(t, func(w *world) {
		c := w.client(curfew.Policy{})
		w.protect("a", curfew.Admission{}, relay(c, "http://b/"))
		w.protect("b", curfew.Admission{}, tellTimeLeft)
		get(c, "http://a/").want(w, 200, "14.9s")
		get(w.client(curfew.Policy{Timeout: time.Second}), "http://a/").want(w, 200, "960ms")
		get(w.client(curfew.Policy{Timeout: time.Second, Margin: 500 * ms}), "http://b/").want(w, 200, "500ms")
	})
}

func (r reply) wantProblem(t testing.TB, status int, outcome, detail string) {
	t.Helper()
	var problem struct {
		Status int
		Detail string
	}
	err := json.Unmarshal([]byte(r.body), &problem)
	if err != nil || r.status != status || problem.Status != status || !strings.Contains(problem.Detail, detail) ||
		r.header.Get("Content-Type") != "application/problem+json" || r.header.Get("Curfew-Outcome") != outcome {
		t.Errorf("got %d %v %s, %v; want %d, outcome %q and %q", r.status, r.header, r.body, r.err, status, outcome, detail)
	}
}

func TestWhatCannotFinishIsRefused(t *testing.T) {
	overBoth(t, func(w *world) {
		w.protect("a", curfew.Admission{MinTime: 400 * ms, Routes: map[string]curfew.Route{"/slow": {MinTime: time.Second}}}, echo)
		get(w.plain(), "http://a/", "Curfew-Timeout-Ms", "0").wantProblem(w, 504, "not-run", "expired")
		get(w.plain(), "http://a/", "Curfew-Timeout-Ms", "399").wantProblem(w, 504, "not-run", "Admission.MinTime: 400ms")
		get(w.plain(), "http://a/slow", "Curfew-Timeout-Ms", "999").wantProblem(w, 504, "not-run", "Route.MinTime: 1s")
		get(w.plain(), "http://a/", "Curfew-Timeout-Ms", "400").want(w, 200, "")
	})
}

// Case C21.
func TestFixedCapsSpareHealthChecks(t *testing.T) {
	overBoth(t, func(w *world) {
		admission := curfew.Admission{MaxConcurrent: 10, Routes: map[string]curfew.Route{"/healthz": {Exempt: true}, "/one": {MaxConcurrent: 1}}}
		server := curfewhttp.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/healthz" {
				hanging(rw, r)
			}
		}), admission)
		w.serve("a", server)
		c := w.plain()
		go get(c, "http://a/one")
		synctest.Wait()
		get(c, "http://a/one").wantProblem(w, 503, "not-run", "Route.MaxConcurrent: 1")
		for range 9 {
			go get(c, "http://a/")
			synctest.Wait()
		}
		wantEqual(w, "SetAdmission", server.SetAdmission(admission), nil)
		got := get(c, "http://a/")
		got.wantProblem(w, 503, "not-run", "Admission.MaxConcurrent: 10")
		wantEqual(w, "signals", got.header.Get("Retry-After")+" "+got.header.Get("Curfew-Retry"), "1 no")
		get(c, "http://a/one").wantProblem(w, 503, "not-run", "Route.MaxConcurrent: 1")
		get(c, "http://a/healthz").want(w, 200, "")
	})
}

func TestRunningOutOfTimeNeverLooksLikeSuccess(t *testing.T) {
	overBoth(t, func(w *world) {
		second := curfew.Admission{Timeout: time.Second}
		w.protect("silent", curfew.Admission{}, hanging)
		w.protect("partial", second, dripping(100, 300*ms))
		w.protect("heedless", second, func(rw http.ResponseWriter, r *http.Request) {
			dripping(100, 300*ms)(rw, r.WithContext(context.Background()))
		})
		w.protect("default", second, func(rw http.ResponseWriter, r *http.Request) {
			hanging(rw, r)
			fmt.Fprint(rw, r.Context().Err())
		})
		w.protect("gin", second, func(rw http.ResponseWriter, r *http.Request) {
			hanging(rw, r)
			rw.WriteHeader(http.StatusOK)
			if body := r.URL.RawQuery; body != "" {
				fmt.Fprint(rw, body)
			}
		})
		get(w.plain(), "http://gin/").wantProblem(w, 504, "", "Admission.Timeout: 1s")
		get(w.plain(), "http://gin/?default").want(w, 200, "default")
		for _, claim := range []string{"Other", "Upgrade", "Accept"} { // asking for a stream gains nothing
			if claim != "Upgrade" || w.protocols.HTTP1() {
				got := get(w.plain(), "http://silent/", claim, "text/event-stream")
				got.wantProblem(w, 504, "", "Admission.Timeout: 15s")
				wantEqual(w, "duration", got.took, 15*time.Second)
			}
		}
		for _, host := range []string{"partial", "heedless"} {
			if got := get(w.plain(), "http://"+host+"/"); got.err == nil || len(got.body) > 3 {
				w.Errorf("%s: got %q, %v; want a cut at the deadline", host, got.body, got.err)
			}
		}
		get(w.plain(), "http://default/").want(w, 200, "context deadline exceeded")
	})
}

func TestACallerThatStallsHoldsNothingPastItsDeadline(t *testing.T) {
	for name, h := range map[string]func(http.ResponseWriter, *http.Request) error{
		"sending": func(_ http.ResponseWriter, r *http.Request) error {
			_, err := io.ReadAll(r.Body)
			return err
		},
		"reading": func(w http.ResponseWriter, _ *http.Request) error {
			_, err := w.Write(make([]byte, 32<<20))
			return err
		},
	} {
		for limit, admission := range map[string]curfew.Admission{"header": {}, "option": {Timeout: time.Second}} {
			t.Run(name+"/"+limit, func(t *testing.T) {
				overBoth(t, func(w *world) {
					ended, start := make(chan error, 1), time.Now()
					w.protect("a", admission, func(rw http.ResponseWriter, r *http.Request) { ended <- h(rw, r) })
					req := request(w.Context(), "POST", "http://a/", nil, "Curfew-Timeout-Ms", "1000")
					if name == "sending" {
						req.Body = io.NopCloser(&slowReader{1, time.Minute})
					}
					go w.plain().Do(req) //nolint:errcheck // The response is left unread.
					if err := <-ended; !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != time.Second {
						w.Errorf("the handler got %v after %v, want a timeout after 1s", err, time.Since(start))
					}
				})
			})
		}
	}
}

func TestAnUnsentBodyDoesNotHoldBackTheAnswer(t *testing.T) {
	for timeout, status := range map[string]string{"0": "504", "1000": "200"} {
		overHTTP1(t, func(w *world) {
			w.protect("a", curfew.Admission{}, tellTimeLeft)
			conn, _ := w.DialContext(w.Context(), "tcp", "a")
			fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\nCurfew-Timeout-Ms: %s\r\n\r\nhalf", timeout)
			_ = conn.SetDeadline(time.Now().Add(1001 * ms))
			if answer, err := io.ReadAll(conn); err != nil || !strings.HasPrefix(string(answer), "HTTP/1.1 "+status) {
				w.Errorf("got %q, %v; want %s and a closed connection", answer, err, status)
			}
		})
	}
}

func TestTheResponseControllerStillWorks(t *testing.T) {
	overBoth(t, func(w *world) {
		w.protect("a", curfew.Admission{}, func(rw http.ResponseWriter, r *http.Request) {
			rw.WriteHeader(http.StatusEarlyHints)
			conn := http.NewResponseController(rw)
			wantEqual(w, "error", errors.Join(conn.EnableFullDuplex(), conn.SetReadDeadline(time.Now().Add(time.Second))), nil)
			_, err := io.ReadAll(r.Body)
			rw.WriteHeader(http.StatusAccepted)
			fmt.Fprint(rw, errors.Is(err, os.ErrDeadlineExceeded))
			wantEqual(w, "Flush", conn.Flush(), nil)
		})
		send(w.plain(), request(w.Context(), "POST", "http://a/", &slowReader{1, 2 * time.Second})).want(w, 202, "true")
	})
}

func TestTheFilesOfAMultipartFormAreRemoved(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	var body strings.Builder
	form := multipart.NewWriter(&body)
	file, _ := form.CreateFormFile("f", "f")
	_, _ = file.Write(make([]byte, 100))
	_ = form.Close()
	files := func() int {
		entries, _ := os.ReadDir(dir)
		return len(entries)
	}
	curfewhttp.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		wantEqual(t, "error", r.ParseMultipartForm(1), nil)
		wantEqual(t, "files in the handler", files(), 1)
	}), curfew.Admission{}).ServeHTTP(httptest.NewRecorder(), request(t.Context(), "POST", "/", strings.NewReader(body.String()), "Content-Type", form.FormDataContentType()))
	wantEqual(t, "files afterwards", files(), 0)
}

func TestABadRoutePatternIsRefusedByName(t *testing.T) {
	err := curfewhttp.NewServer(http.NotFoundHandler(), curfew.Admission{}).SetAdmission(curfew.Admission{Routes: map[string]curfew.Route{"export": {}}})
	if !strings.Contains(fmt.Sprint(err), `Admission.Routes["export"]`) {
		t.Errorf("error = %v", err)
	}
}

func TestDrainingFinishesWhatItAdmitted(t *testing.T) {
	overHTTP1(t, func(w *world) {
		server, start := curfewhttp.NewServer(dripping(2, time.Second), curfew.Admission{}), time.Now()
		w.serve("a", server)
		go func() { wantEqual(w, "admitted request", get(w.plain(), "http://a/").body, "..") }()
		time.AfterFunc(time.Second, func() { get(w.plain(), "http://a/").wantProblem(w, 503, "not-run", "shutting down") })
		synctest.Wait()
		wantEqual(w, "Drain", server.Drain(w.Context()), nil)
		wantEqual(w, "duration", time.Since(start), 2*time.Second)
		synctest.Wait()
	})
}
