package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
)

func TestRelayPassesTheDeadlineOn(t *testing.T) {
	below := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get("Curfew-Timeout-Ms"))
	}))
	defer below.Close()

	req, answer := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
	req.Header.Set("Curfew-Timeout-Ms", "9000")
	relay(below.URL).ServeHTTP(answer, req)

	if left, err := strconv.Atoi(answer.Body.String()); err != nil || left <= 0 || left >= 9000 {
		t.Errorf("the service below was given %q ms, want some of the caller's 9000", answer.Body)
	}
}
