package wire

import (
	"net/http"
	"strconv"
	"time"
)

// The headers and trailers of gRPC, in canonical form.
const (
	GRPCStatus           = "Grpc-Status"
	GRPCPushback         = "Grpc-Retry-Pushback-Ms"
	GRPCPreviousAttempts = "Grpc-Previous-Rpc-Attempts"

	// GRPCPushbackStop is the pushback that forbids a retry.
	GRPCPushbackStop = "-1"
)

// The outcomes of a gRPC status. They have the values of curfew.Outcome.
const (
	GRPCAnswered uint8 = iota + 1
	GRPCNotRun
	GRPCRefused
	GRPCFailed
)

// The gRPC codes that are not always a proper answer.
const (
	grpcCanceled          = 1
	grpcUnknown           = 2
	grpcDeadlineExceeded  = 4
	grpcResourceExhausted = 8
	grpcInternal          = 13
	grpcUnavailable       = 14
	grpcDataLoss          = 15
	grpcLastCode          = 16
)

// GRPCIsFailure reports whether a gRPC code blames the server, as 500 does in
// HTTP. A code that gRPC does not define counts as UNKNOWN.
func GRPCIsFailure(code int) bool {
	switch code {
	case grpcCanceled, grpcUnknown, grpcDeadlineExceeded, grpcInternal, grpcUnavailable, grpcDataLoss:
		return true
	}
	return code < 0 || code > grpcLastCode
}

// A GRPCVerdict is the reading of a gRPC status. Its fields are those of
// curfew.Verdict.
type GRPCVerdict struct {
	Outcome                    uint8
	Unsent, Final, Spent, Late bool
	RetryAfter                 time.Duration
}

// JudgeGRPC reads a gRPC code and the trailers that came with it. In a response
// with no body, those are its headers.
func JudgeGRPC(code int, trailer http.Header) GRPCVerdict {
	if code == 0 {
		return GRPCVerdict{Outcome: GRPCAnswered}
	}
	pause, paced, stop := pushback(trailer[GRPCPushback])
	v := GRPCVerdict{
		Spent:      stop || trailer.Get(Retry) == RetryNo,
		RetryAfter: max(pause, RetryAfter(trailer, time.Now())),
	}
	// A server cannot take a trailer back, so it cancels one that its handler
	// has copied from below by adding a second value.
	notRun := len(trailer[Outcome]) == 1 && trailer[Outcome][0] == OutcomeNotRun
	switch {
	case notRun && code == grpcDeadlineExceeded:
		v.Outcome, v.Unsent, v.Late = GRPCRefused, true, true
	case notRun && (v.Spent || v.RetryAfter > 0): // overloaded
		v.Outcome, v.Unsent, v.Spent = GRPCRefused, true, true
	case notRun: // shutting down
		v.Outcome, v.Unsent = GRPCNotRun, true
	case code == grpcUnavailable && len(trailer["X-Envoy-Overloaded"]) > 0:
		v.Outcome, v.Spent = GRPCRefused, true
	case code == grpcResourceExhausted && paced:
		// Without a pushback, the code also stands for a message that is too large.
		v.Outcome = GRPCRefused
	case GRPCIsFailure(code):
		v.Outcome, v.Final = GRPCFailed, code == grpcDataLoss
	default:
		v.Outcome = GRPCAnswered
	}
	return v
}

// pushback reads the values of GRPCPushback. Anything but one pause means stop.
func pushback(values []string) (pause time.Duration, paced, stop bool) {
	if len(values) == 0 {
		return 0, false, false
	}
	ms, err := strconv.ParseInt(values[0], 10, 32)
	if err != nil || ms < 0 || len(values) > 1 {
		return 0, false, true
	}
	return time.Duration(ms) * time.Millisecond, true, false
}
