package curfewhttp_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
	"github.com/curfew-go/curfew/curfewtest"
)

// A staleSite is a server that can be made to fail, and a client that keeps copies.
type staleSite struct {
	*world
	*curfewtest.Injector
	inner  *curfewhttp.Transport
	stale  *curfewhttp.StaleTransport
	client *http.Client
}

const siteURL = "http://site/"

func newStaleSite(w *world, o curfewhttp.StaleOptions, h http.HandlerFunc) *staleSite {
	s := &staleSite{world: w, Injector: curfewtest.Inject(h)}
	w.serve("site", s.Injector)
	s.inner = curfewhttp.NewTransport(w.base(), curfew.Policy{Retry: curfew.Retry{Off: true}, Breaker: curfew.Breaker{Off: true}})
	s.stale = curfewhttp.NewStaleTransport(s.inner, o)
	s.client = &http.Client{Transport: s.stale}
	return s
}

func (s *staleSite) get(header ...string) reply { return get(s.client, siteURL, header...) }

func (s *staleSite) getWithin(d time.Duration) reply {
	ctx, cancel := context.WithTimeout(s.Context(), d)
	defer cancel()
	return send(s.client, request(ctx, http.MethodGet, siteURL, nil))
}

// copyFor returns the body with which a request is answered during an outage.
func (s *staleSite) copyFor(url string, header ...string) (body string, found bool) {
	s.Helper()
	s.Set(curfewtest.Fail(http.StatusServiceUnavailable))
	defer s.Set()
	r := get(s.client, url, header...)
	_, marked := curfewhttp.Stale(&http.Response{Header: r.header})
	if r.err != nil || marked == (r.status == http.StatusServiceUnavailable) {
		s.Fatalf("got %d, %v, with the mark %v", r.status, r.err, marked)
	}
	if !marked {
		return "", false
	}
	return r.body, true
}

func (s *staleSite) wantCopy(want string, header ...string) {
	s.Helper()
	if got, _ := s.copyFor(siteURL, header...); got != want {
		s.Errorf("the copy for %q is %.40q, want %.40q", header, got, want)
	}
}

func TestStaleCopyCoversEachKindOfFailure(t *testing.T) {
	overBoth(t, func(w *world) {
		var told int
		s := newStaleSite(w, curfewhttp.StaleOptions{Degradation: curfew.DegradationOptions{
			OnDegraded: func(context.Context, string, error) { told++ },
		}}, answering(200, "good", "Content-Type", "text/good", "Age", "5"))
		fresh := s.get()
		fresh.want(w, 200, "good")
		wantEqual(w, "mark of the server's own response", fresh.header.Get("Curfew-Stale"), "")

		start := time.Now()
		check := func(reason string, took time.Duration) {
			w.Helper()
			time.Sleep(time.Minute)
			r := s.getWithin(time.Second)
			r.want(w, 200, "good")
			age, _ := curfewhttp.Stale(&http.Response{Header: r.header})
			wantEqual(w, "age", age, 5*time.Second+time.Since(start).Truncate(time.Second))
			wantEqual(w, "mark", r.header.Get("Curfew-Stale"), reason)
			wantEqual(w, "type", r.header.Get("Content-Type"), "text/good")
			wantEqual(w, "time taken", r.took, took)
			r.header["Content-Type"][0] = "changed by the caller"
		}
		for _, fault := range []curfewtest.Fault{
			curfewtest.Fail(500), curfewtest.Fail(502), curfewtest.Fail(503), curfewtest.Fail(504), curfewtest.Reset(),
		} {
			s.Set(fault)
			check("failed", 0)
		}
		s.Set(curfewtest.Hang())
		check("timeout", 900*ms)
		s.inner.Dependency("site").ForceOpen()
		check("breaker-open", 0)

		wantEqual(w, "counts", s.stale.Stats().DegradationStats, curfew.DegradationStats{Name: "stale-if-error", Full: 1, Degraded: 7})
		wantEqual(w, "calls of the hook", told, 7)
		inner := s.inner.Stats()[0]
		wantEqual(w, "failures seen below", inner.Failed+inner.TimedOut, 6)
		wantEqual(w, "attempts left open", inner.InFlight, 0)
	})
}

func TestStaleCopyCoversAServerThatRunsOutOfTime(t *testing.T) {
	overHTTP1(t, func(w *world) {
		s := newStaleSite(w, curfewhttp.StaleOptions{}, answering(200, "good"))
		s.get()
		s.Set(curfewtest.Hang())
		w.protect("front", curfew.Admission{Timeout: time.Second}, func(rw http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(rw, send(s.client, request(r.Context(), http.MethodGet, siteURL, nil)).body)
		})
		r := get(w.plain(), "http://front/")
		r.want(w, 200, "good")
		wantEqual(w, "time taken", r.took, 900*ms)
	})
}

func TestTimeIsKeptBackOnlyForACopyAndOnlyUntilTheHeaders(t *testing.T) {
	overBoth(t, func(w *world) {
		s := newStaleSite(w, curfewhttp.StaleOptions{}, inTurn(answering(200, "slow"), dripping(19, 50*ms)))
		s.Set(curfewtest.Latency(950 * ms))
		s.getWithin(time.Second).want(w, 200, "slow")
		s.Set()
		s.getWithin(time.Second).want(w, 200, strings.Repeat(".", 19))
	})
}

func TestCallerWhoLeftGetsNoCopy(t *testing.T) {
	overHTTP1(t, func(w *world) {
		s := newStaleSite(w, curfewhttp.StaleOptions{}, inTurn(answering(200, "good"), hanging))
		s.get()
		ctx, cancel := context.WithCancel(w.Context())
		time.AfterFunc(ms, cancel)
		send(s.client, request(ctx, http.MethodGet, siteURL, nil)).wantError(w, curfew.ReasonCanceled)
	})
}

// Case C37.
func TestStaleCopyNeverCrossesUsers(t *testing.T) {
	for _, header := range []string{"Authorization", "Cookie", "X-Api-Key", "X-Forwarded-For", "Baggage"} {
		for _, rules := range []string{"", "public, max-age=600, stale-if-error=600", "private"} {
			for _, private := range []bool{false, true} {
				overHTTP1(t, func(w *world) {
					s := newStaleSite(w, curfewhttp.StaleOptions{Private: private}, func(rw http.ResponseWriter, r *http.Request) {
						answering(200, "page of "+r.Header.Get(header), "Cache-Control", rules)(rw, r)
					})
					s.get(header, "a")
					s.wantCopy("", header, "b")
					s.wantCopy("")

					own := "page of a"
					if !private && (rules == "private" || rules == "" && header == "Authorization") {
						own = ""
					}
					s.wantCopy(own, header, "a")
				})
			}
		}
	}
}

// A headerAdder stands for a transport that takes a user from the context.
type headerAdder struct {
	next http.RoundTripper
	name string
}

func (a headerAdder) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Add(a.name, "user=a")
	return a.next.RoundTrip(req)
}

// Case C37, for users who are named below the StaleTransport.
func TestNoCopyIsKeptIfAHeaderIsAddedBelow(t *testing.T) {
	for header, kept := range map[string]bool{"Authorization": false, "Cookie": false, "X-Api-Key": false, "Traceparent": true, "X-Build": true} {
		overBoth(t, func(w *world) {
			s := newStaleSite(w, curfewhttp.StaleOptions{}, answering(200, "page of a"))
			for _, below := range []http.RoundTripper{
				headerAdder{s.inner, header},
				curfewhttp.NewTransport(headerAdder{w.base(), header}, curfew.Policy{}),
			} {
				var log strings.Builder
				s.client.Transport = curfewhttp.NewStaleTransport(below, curfewhttp.StaleOptions{
					Private: true, IgnoreHeaders: []string{"X-Build"},
					Degradation: curfew.DegradationOptions{Logger: slog.New(slog.NewTextHandler(&log, nil))},
				})
				s.get("Cookie", "theme=dark; lang=en")
				_, found := s.copyFor(siteURL, "Cookie", "theme=dark; lang=en")
				wantEqual(w, "a copy despite "+header, found, kept)
				wantEqual(w, "a warning of "+header, strings.Contains(strings.ToLower(log.String()), "header="+strings.ToLower(header)), !kept)
			}
		})
	}
}

// Case C37, for users who are not told apart by a request header.
func TestStaleCopyNeverCrossesUsersIdentifiedElsewhere(t *testing.T) {
	overHTTP1(t, func(w *world) {
		s := newStaleSite(w, curfewhttp.StaleOptions{Private: true}, answering(200, "page of a"))
		for a, b := range map[string]string{"http://a:x@site/1": "http://b:x@site/1", "http://site/2?key=a": "http://site/2?key=b"} {
			get(s.client, a)
			_, own := s.copyFor(a)
			if _, other := s.copyFor(b); !own || other {
				w.Errorf("a copy of %s: found for itself %v, and for the other %v", a, own, other)
			}
		}

		tenant := request(w.Context(), http.MethodGet, siteURL, nil)
		tenant.Host = "a.example"
		send(s.client, tenant)
		s.wantCopy("")
	})
}

func TestStaleRules(t *testing.T) {
	const cc = "Cache-Control"
	type h = []string
	date := time.Date(1990, 1, 1, 0, 0, 0, 0, time.UTC) // the server's clock is far off
	for name, c := range map[string]struct {
		options                curfewhttp.StaleOptions
		response, first, later h
		lasts                  time.Duration // zero for never
	}{
		"no directives":             {lasts: time.Hour},
		"MaxStale":                  {options: curfewhttp.StaleOptions{MaxStale: time.Minute}, response: h{cc, "max-age=10"}, lasts: 70 * time.Second},
		"stale-if-error":            {response: h{cc, "max-age=600, stale-if-error=7200"}, lasts: 130 * time.Minute},
		"stale-if-error of zero":    {response: h{cc, "stale-if-error=0"}},
		"MaxStale is shorter":       {options: curfewhttp.StaleOptions{MaxStale: time.Minute}, response: h{cc, "stale-if-error=7200"}, lasts: time.Minute},
		"MaxStale is longer":        {options: curfewhttp.StaleOptions{MaxStale: time.Hour}, response: h{cc, "stale-if-error=60"}, lasts: time.Minute},
		"spelled otherwise":         {response: h{cc, `x="a, no-store",,STALE-IF-ERROR="60"`}, lasts: time.Minute},
		"repeated":                  {response: h{cc, "stale-if-error=60, stale-if-error=600"}, lasts: time.Minute},
		"malformed number":          {response: h{cc, "stale-if-error=-5"}},
		"unclosed quote":            {response: h{cc, `x="a, no-store`}},
		"aged upstream":             {response: h{cc, "stale-if-error=100", "Age", "40"}, lasts: time.Minute},
		"huge age":                  {response: h{"Age", strings.Repeat("9", 30)}},
		"Expires":                   {response: h{"Date", date.Format(http.TimeFormat), "Expires", date.Add(time.Minute).Format(http.TimeFormat)}, lasts: 61 * time.Minute},
		"no-store":                  {response: h{cc, "no-store, stale-if-error=60"}},
		"no-cache":                  {response: h{cc, "no-cache, max-age=60"}},
		"private for some headers":  {response: h{cc, `private="X-A, X-B"`}},
		"must-revalidate":           {response: h{cc, "max-age=60, must-revalidate, stale-if-error=600"}, lasts: time.Minute},
		"proxy-revalidate":          {response: h{cc, "proxy-revalidate"}},
		"s-maxage":                  {response: h{cc, "max-age=600, s-maxage=60"}, lasts: time.Minute},
		"Set-Cookie":                {options: curfewhttp.StaleOptions{Private: true}, response: h{cc, "public", "Set-Cookie", "session=a"}},
		"event stream":              {response: h{"Content-Type", "text/event-stream"}},
		"Vary on everything":        {response: h{"Vary", "Accept, *"}},
		"Vary matches":              {response: h{"Vary", "user-agent"}, first: h{"User-Agent", "a"}, later: h{"User-Agent", "a"}, lasts: time.Hour},
		"Vary does not match":       {response: h{"Vary", "user-agent"}, first: h{"User-Agent", "a"}, later: h{"User-Agent", "b"}},
		"tracing differs":           {first: h{"Traceparent", "a"}, later: h{"X-Request-Id", "b"}, lasts: time.Hour},
		"IgnoreHeaders":             {options: curfewhttp.StaleOptions{IgnoreHeaders: h{"x-try"}}, later: h{"X-Try", "2"}, lasts: time.Hour},
		"request no-store":          {first: h{cc, "no-store"}},
		"request no-cache":          {later: h{cc, "no-cache"}},
		"request Pragma":            {later: h{"Pragma", "no-cache"}},
		"request stale-if-error":    {later: h{cc, "stale-if-error=60"}, lasts: time.Minute},
		"request max-age":           {later: h{cc, "max-age=60"}, lasts: time.Minute},
		"request max-stale":         {later: h{cc, "max-stale=60"}, lasts: time.Minute},
		"reload and stale-if-error": {response: h{cc, "stale-if-error=60"}, later: h{cc, "max-age=0"}, lasts: time.Minute},
		"request for a range":       {later: h{"Range", "bytes=0-1"}},
	} {
		t.Run(name, func(t *testing.T) {
			overHTTP1(t, func(w *world) {
				s := newStaleSite(w, c.options, answering(200, "good", c.response...))
				s.get(c.first...).want(w, 200, "good")
				if c.lasts > 0 {
					time.Sleep(c.lasts - ms)
					s.wantCopy("good", c.later...)
					time.Sleep(2 * ms)
				}
				s.wantCopy("", c.later...)
			})
		})
	}
}

func TestNewsFromTheServerReplacesACopy(t *testing.T) {
	withTrailer := func(w http.ResponseWriter, r *http.Request) {
		answering(200, "new", "Trailer", "X-Sum")(w, r)
		w.Header().Set("X-Sum", "1")
	}
	cutShort := func(w http.ResponseWriter, r *http.Request) {
		dripping(2, ms)(w, r)
		panic(http.ErrAbortHandler)
	}
	for name, c := range map[string]struct {
		news http.HandlerFunc
		want string
	}{
		"a new body":        {answering(200, "new"), "new"},
		"not found":         {answering(404, "gone"), ""},
		"forbidden":         {answering(403, ""), ""},
		"no longer storing": {answering(200, "new", "Cache-Control", "no-store"), ""},
		"too long":          {answering(200, "123456789"), ""},
		"too long, chunked": {dripping(9, ms), ""},
		"just short enough": {dripping(8, ms), "........"},
		"trailers":          {withTrailer, ""},
		"too many requests": {answering(429, "later"), "old"},
		"cut short":         {cutShort, "old"},
		"another version":   {answering(304, "", "Etag", `"2"`), ""},
	} {
		t.Run(name, func(t *testing.T) {
			overBoth(t, func(w *world) {
				s := newStaleSite(w, curfewhttp.StaleOptions{MaxBodyBytes: 8}, inTurn(answering(200, "old", "Etag", `"1"`), c.news))
				s.get()
				r := s.get()
				wantEqual(w, "mark", r.header.Get("Curfew-Stale"), "")
				wantEqual(w, "a failed read", r.err != nil, name == "cut short")
				s.wantCopy(c.want)
			})
		})
	}
}

func TestNotModifiedRenewsACopy(t *testing.T) {
	overHTTP1(t, func(w *world) {
		s := newStaleSite(w, curfewhttp.StaleOptions{}, inTurn(answering(200, "good", "Etag", `"1"`), answering(304, "", "Etag", `"1"`)))
		s.get()
		time.Sleep(50 * time.Minute)
		s.get("If-None-Match", `"1"`).want(w, 304, "")
		time.Sleep(50 * time.Minute)
		s.wantCopy("good")
	})
}

func TestWriteDropsEveryCopyAndResponsesOnTheirWay(t *testing.T) {
	overHTTP1(t, func(w *world) {
		s := newStaleSite(w, curfewhttp.StaleOptions{}, inTurn(
			answering(200, "old"), answering(409, ""), dripping(2, time.Second), answering(204, "")))
		write := func() { send(s.client, request(w.Context(), http.MethodDelete, siteURL, nil, "Cookie", "c")) }
		s.get("Cookie", "a")
		write()
		s.wantCopy("old", "Cookie", "a")

		time.AfterFunc(time.Second/2, write)
		s.get("Cookie", "b").want(w, 200, "..")
		s.wantCopy("", "Cookie", "a")
		s.wantCopy("", "Cookie", "b")
	})
}

func TestSlowResponseDoesNotReplaceALaterOne(t *testing.T) {
	overHTTP1(t, func(w *world) {
		s := newStaleSite(w, curfewhttp.StaleOptions{}, inTurn(dripping(2, time.Second), answering(200, "later")))
		time.AfterFunc(time.Second/2, func() { s.get() })
		s.get().want(w, 200, "..")
		s.wantCopy("later")
	})
}

func TestBodyStreamsWhileItIsRecorded(t *testing.T) {
	overBoth(t, func(w *world) {
		s := newStaleSite(w, curfewhttp.StaleOptions{}, dripping(100, time.Second))
		for _, interrupt := range []bool{false, true} {
			start := time.Now()
			resp, err := s.client.Get(siteURL)
			if err != nil {
				w.Fatal(err)
			}
			n, _ := resp.Body.Read(make([]byte, 100))
			if took := time.Since(start); n != 1 || took != time.Second {
				w.Errorf("read %d bytes after %v, want the first byte after 1s", n, took)
			}
			if interrupt {
				go io.Copy(io.Discard, resp.Body) //nolint:errcheck // Close ends it.
				synctest.Wait()
			}
			resp.Body.Close()
			if took := time.Since(start); took > time.Second+50*ms {
				w.Errorf("closed after %v", took)
			}
			s.wantCopy("")
		}
	})
}

func TestCopyIsKeptWhenADecoderStopsShortOfTheEnd(t *testing.T) {
	overBoth(t, func(w *world) {
		s := newStaleSite(w, curfewhttp.StaleOptions{}, func(rw http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(rw, "{}")
			rw.(http.Flusher).Flush()
			time.Sleep(ms)
			_, _ = io.WriteString(rw, "\n")
		})
		resp, err := s.client.Get(siteURL)
		if err != nil {
			w.Fatal(err)
		}
		if err := errors.Join(json.NewDecoder(resp.Body).Decode(new(any)), resp.Body.Close()); err != nil {
			w.Fatal(err)
		}
		s.wantCopy("{}\n")
	})
}

func TestStaleCopiesAreBounded(t *testing.T) {
	overHTTP1(t, func(w *world) {
		const limit = 100 << 10
		page := strings.Repeat("x", 10<<10)
		s := newStaleSite(w, curfewhttp.StaleOptions{MaxBytes: limit}, answering(200, page))
		s.get()
		for i := range 50 {
			get(s.client, siteURL+strconv.Itoa(i))
			s.wantCopy(page) // in use, so never the one to go
		}
		if stats := s.stale.Stats(); stats.Bytes > limit || stats.Entries < 4 || stats.Entries > 10 {
			w.Errorf("%d copies take %d bytes", stats.Entries, stats.Bytes)
		}

		// Bodies that nobody finishes are passed on, but cannot all be recorded.
		s.Set(curfewtest.Trickle(len(page)-1, time.Second))
		var readers sync.WaitGroup
		for i := range 50 {
			readers.Go(func() { get(s.client, siteURL+strconv.Itoa(i)).want(w, 200, page) })
		}
		synctest.Wait()
		if held := s.stale.Recording(); held > limit || held < limit/2 {
			w.Errorf("%d bytes are held for bodies being read", held)
		}
		readers.Wait()
		wantEqual(w, "bytes held afterwards", s.stale.Recording(), 0)
		wantEqual(w, "slots", s.stale.Slots(), s.stale.Stats().Entries)
	})
}

func TestStaleOptionsNameAWrongField(t *testing.T) {
	for field, o := range map[string]curfewhttp.StaleOptions{
		"StaleOptions.MaxStale":         {MaxStale: -1},
		"StaleOptions.MaxBytes":         {MaxBytes: -1},
		"StaleOptions.MaxBodyBytes":     {MaxBytes: 1, MaxBodyBytes: 2},
		"StaleOptions.IgnoreHeaders[1]": {IgnoreHeaders: []string{"X-Try", "cookie"}},
		"DegradationOptions.Reserve":    {Degradation: curfew.DegradationOptions{Reserve: -1}},
	} {
		if err := o.Validate(); !strings.Contains(fmt.Sprint(err), field+" is") {
			t.Errorf("Validate = %v, want it to name %s", err, field)
		}
	}
}
