package lab

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"
)

// A Habit is what a team does by hand when it has no library: the client side
// of an unprotected trial.
type Habit func(next http.RoundTripper) http.RoundTripper

type roundTripperFunc func(*http.Request) (*http.Response, error)

func (f roundTripperFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// Timeout is the habit of setting [http.Client.Timeout].
func Timeout(d time.Duration) Habit {
	return func(next http.RoundTripper) http.RoundTripper {
		client := &http.Client{Transport: next, Timeout: d}
		return roundTripperFunc(func(r *http.Request) (*http.Response, error) {
			resp, err := client.Do(r)
			return resp, errors.Unwrap(err) // the outer client adds the URL again
		})
	}
}

// DropContext is the habit of calling out with a context of one's own.
func DropContext(next http.RoundTripper) http.RoundTripper {
	return roundTripperFunc(func(r *http.Request) (*http.Response, error) {
		return next.RoundTrip(r.WithContext(context.WithoutCancel(r.Context())))
	})
}

// Retry is the habit of repeating a call that fails, up to the given number of
// times. Before retry n, counted from 0, it waits for pause(n); with a nil
// pause it retries at once. It is for requests that have no body.
func Retry(retries int, pause func(n int) time.Duration) Habit {
	return func(next http.RoundTripper) http.RoundTripper {
		return roundTripperFunc(func(r *http.Request) (*http.Response, error) {
			for n := 0; ; n++ {
				resp, err := next.RoundTrip(r)
				if n == retries || r.Context().Err() != nil || err == nil && resp.StatusCode < http.StatusInternalServerError {
					return resp, err
				}
				if err == nil {
					_, _ = io.Copy(io.Discard, resp.Body) // only to keep the connection
					_ = resp.Body.Close()
				}
				if pause != nil {
					time.Sleep(pause(n))
				}
			}
		})
	}
}
