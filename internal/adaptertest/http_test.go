package adaptertest_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
	"github.com/curfew-go/curfew/internal/adaptertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestHTTP(t *testing.T) {
	adaptertest.Run(t, adaptertest.Adapter{Serve: serveHTTP, Dial: dialHTTP})
}

func serveHTTP(t *testing.T) (string, func(string) int) {
	var (
		mu   sync.Mutex
		runs = map[string]int{}
	)
	add := func(id string, n int) int {
		mu.Lock()
		defer mu.Unlock()
		runs[id] += n
		return runs[id]
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /runs/{id}", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, add(r.PathValue("id"), 0)) })
	mux.HandleFunc("POST /runs/{id}", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, add(r.PathValue("id"), 1)) })
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL, func(id string) int { return add(id, 0) }
}

func dialHTTP(t *testing.T, url string, p curfew.Policy) adaptertest.Client {
	client := curfewhttp.NewClient(p)
	t.Cleanup(client.CloseIdleConnections)
	do := func(ctx context.Context, method, path string, want int) error {
		req, err := http.NewRequestWithContext(ctx, method, url+path, nil)
		if err != nil {
			return err
		}
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if _, err = io.ReadAll(resp.Body); err == nil && resp.StatusCode != want {
			err = fmt.Errorf("got status %d, want %d", resp.StatusCode, want)
		}
		return err
	}
	return adaptertest.Client{
		Dependency:  client.Transport.(*curfewhttp.Transport).Dependency(strings.TrimPrefix(url, "http://")),
		Read:        func(ctx context.Context, id string) error { return do(ctx, "GET", "/runs/"+id, http.StatusOK) },
		Write:       func(ctx context.Context, id string) error { return do(ctx, "POST", "/runs/"+id, http.StatusOK) },
		Miss:        func(ctx context.Context) error { return do(ctx, "GET", "/missing", http.StatusNotFound) },
		NoHandshake: true,
	}
}
