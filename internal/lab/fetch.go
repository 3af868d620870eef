package lab

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"
)

// A Reply is what came of one HTTP call, to the body's last byte.
type Reply struct {
	Status int // 0 if no response began
	Body   string
	Err    error
	Took   time.Duration
}

// OK reports whether a successful answer arrived whole.
func (r Reply) OK() bool { return r.Err == nil && r.Status == http.StatusOK }

// Get fetches url.
func Get(ctx context.Context, client *http.Client, url string) Reply {
	return fetch(ctx, client, http.MethodGet, url)
}

func fetch(ctx context.Context, client *http.Client, method, url string) Reply {
	req, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return Reply{Err: err}
	}
	start := time.Now()
	resp, err := client.Do(req)
	if err != nil {
		return Reply{Err: err, Took: time.Since(start)}
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	return Reply{Status: resp.StatusCode, Body: string(body), Err: err, Took: time.Since(start)}
}

// Forward answers a request with a dependency's reply, as a gateway does.
func (r Reply) Forward(w http.ResponseWriter) {
	switch {
	case errors.Is(r.Err, context.DeadlineExceeded):
		w.WriteHeader(http.StatusGatewayTimeout)
	case r.Err != nil:
		w.WriteHeader(http.StatusBadGateway)
	default:
		w.WriteHeader(r.Status)
		_, _ = io.WriteString(w, r.Body) // fails only if the caller has left
	}
}

// Relay returns a handler that answers with what it gets from url, called with
// the request's context and query.
func Relay(client *http.Client, url string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		Get(r.Context(), client, url+"?"+r.URL.RawQuery).Forward(w)
	})
}
