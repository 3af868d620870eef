package curfewhttp_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
)

var grpcType = []string{"Content-Type", "application/grpc"}

// Case C56.
func TestAGRPCStatusDecidesTheOutcome(t *testing.T) {
	for code, failed := range map[string]uint64{"0": 0, "5": 0, "14": 1} {
		for _, where := range []string{"", http.TrailerPrefix} {
			overBoth(t, func(w *world) {
				w.serveFunc("service", func(rw http.ResponseWriter, r *http.Request) {
					answering(200, "", append(grpcType, where+"Grpc-Status", code)...)(rw, r)
					rw.(http.Flusher).Flush()
				})
				c := w.client(curfew.Policy{})
				send(c, request(w.Context(), http.MethodPost, "http://service/", nil, grpcType...)).want(w, 200, "")
				s := transportOf(c).Stats()[0]
				wantEqual(w, "failed and answered with "+where+code, [...]uint64{s.Failed, s.Answered}, [...]uint64{failed, 1 - failed})
			})
		}
	}
}

func TestAnRPCStreamMayBeSilent(t *testing.T) {
	for _, kind := range []string{"grpc", "grpc-web+proto", "grpc-web-text", "connect+proto", "connect+json"} {
		t.Run(kind, func(t *testing.T) {
			overBoth(t, func(w *world) {
				header := []string{"Content-Type", "application/" + kind}
				w.protect("service", curfew.Admission{}, dripping(2, time.Minute, header...))
				send(w.client(curfew.Policy{}), request(w.Context(), http.MethodPost, "http://service/", nil, header...)).want(w, 200, "..")
			})
		})
	}
}

func TestAGRPCCallerIsRefusedInItsOwnTerms(t *testing.T) {
	overBoth(t, func(w *world) {
		w.protect("service", curfew.Admission{MinTime: time.Second}, echo)
		r := get(w.plain(), "http://service/", append(grpcType, "Grpc-Timeout", "5m")...)
		r.want(w, 200, "")
		wantEqual(w, "status and outcome", r.header.Get("Grpc-Status")+" "+r.header.Get("Curfew-Outcome"), "4 not-run")
	})
}

func TestWriteErrorKeepsInternalsToItself(t *testing.T) {
	for err, status := range map[error]int{
		&curfew.Error{Dependency: "secret", Err: errors.New("secret")}:        502,
		&curfew.Error{Dependency: "secret", Reason: curfew.ReasonTimeout}:     504,
		&curfew.Error{Dependency: "secret", Reason: curfew.ReasonBreakerOpen}: 503,
		context.DeadlineExceeded: 504,
		errors.New("secret"):     500,
	} {
		w := httptest.NewRecorder()
		curfewhttp.WriteError(w, httptest.NewRequest(http.MethodGet, "/", nil), err)
		if body, _ := io.ReadAll(w.Body); w.Code != status || strings.Contains(string(body), "secret") || w.Header().Get("Curfew-Outcome") != "" {
			t.Errorf("%v: %d %s", err, w.Code, body)
		}
	}
}
