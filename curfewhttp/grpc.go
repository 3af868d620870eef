package curfewhttp

import (
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/internal/wire"
)

// gRPC that passes through net/http, as in a proxy, answers 200 and gives its
// real status in the trailers, or in the header if there is no body.

func isGRPC(h http.Header) bool {
	rest, ok := strings.CutPrefix(first(h, "Content-Type"), "application/grpc")
	return ok && (rest == "" || rest[0] == '+' || rest[0] == ';')
}

// isFramedRPC reports whether h announces messages that may come far apart: those
// of gRPC, gRPC-Web or a Connect stream.
func isFramedRPC(h http.Header) bool {
	kind := first(h, "Content-Type")
	return isGRPC(h) || strings.HasPrefix(kind, "application/grpc-web") || strings.HasPrefix(kind, "application/connect+")
}

// grpcCode returns the status in a header or trailer, or zero if there is none.
func grpcCode(h http.Header) int {
	code := 0
	if value := first(h, wire.GRPCStatus); value != "" {
		code, _ = strconv.Atoi(value)
	}
	return code
}

func grpcVerdict(trailer http.Header) curfew.Verdict {
	code := grpcCode(trailer)
	if code == 0 {
		return curfew.Verdict{}
	}
	v := wire.JudgeGRPC(code, trailer)
	return curfew.Verdict{
		Err:     &StatusError{Code: http.StatusOK, Header: trailer},
		Outcome: curfew.Outcome(v.Outcome), Unsent: v.Unsent, Final: v.Final, Spent: v.Spent, Late: v.Late, RetryAfter: v.RetryAfter,
	}
}

// writeGRPCProblem answers with the gRPC status that stands for an HTTP status.
func writeGRPCProblem(w http.ResponseWriter, status int, detail string) {
	const internal, deadlineExceeded, unavailable = "13", "4", "14"
	code := unavailable
	switch status {
	case http.StatusGatewayTimeout:
		code = deadlineExceeded
	case http.StatusInternalServerError:
		code = internal
	}
	h := w.Header()
	delete(h, "Content-Length")
	h["Content-Type"] = []string{"application/grpc"}
	h[wire.GRPCStatus] = []string{code}
	h["Grpc-Message"] = []string{url.PathEscape(detail)}
	if len(h[wire.Retry]) > 0 {
		h[wire.GRPCPushback] = []string{wire.GRPCPushbackStop}
	}
	w.WriteHeader(http.StatusOK)
}
