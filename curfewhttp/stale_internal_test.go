package curfewhttp

import (
	"io"
	"net/http"
	"strings"
	"testing"
)

// Recording returns the bytes held for bodies that are being read.
func (t *StaleTransport) Recording() int { return int(t.store.recording.Load()) }

// Slots returns how many slots exist, with or without a copy.
func (t *StaleTransport) Slots() (n int) {
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	for _, callers := range t.store.slots {
		n += max(len(callers), 1)
	}
	return n
}

func FuzzCacheControl(f *testing.F) {
	for _, seed := range []string{"max-age=60, public", `a="b\", c", private`, `x="`, `x="\`, "s-maxage=99999999999999999999", ",,="} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		d := directivesOf(http.Header{"Cache-Control": {line + ", no-store"}})
		if !d.noStore {
			t.Error("what came before hid no-store")
		}
		if min(d.maxAge, d.sharedMaxAge, d.maxStale, d.staleIfError) < 0 {
			t.Errorf("a negative time in %+v", d)
		}
	})
}

type cannedServer string

func (body cannedServer) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{
		StatusCode:    http.StatusOK,
		Header:        http.Header{"Content-Type": {"application/json"}, "Cache-Control": {"max-age=60"}},
		Body:          io.NopCloser(strings.NewReader(string(body))),
		ContentLength: int64(len(body)),
	}, nil
}

func BenchmarkStaleTransport(b *testing.B) {
	server := cannedServer(strings.Repeat("x", 1024))
	req, _ := http.NewRequest(http.MethodGet, "http://site/items/1", nil)
	req.Header.Set("Accept", "application/json")
	run := func(t http.RoundTripper) func(*testing.B) {
		return func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				resp, err := t.RoundTrip(req)
				if err != nil {
					b.Fatal(err)
				}
				_, _ = io.Copy(io.Discard, resp.Body)
				resp.Body.Close()
			}
		}
	}
	b.Run("without", run(server))
	b.Run("with", run(NewStaleTransport(server, StaleOptions{})))
}
