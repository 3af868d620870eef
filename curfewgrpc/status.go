package curfewgrpc

import (
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/internal/wire"
)

// verdictOf judges the error of an attempt that may have reached the server.
func verdictOf(err error, trailer metadata.MD) curfew.Verdict {
	if err == nil {
		return curfew.Verdict{}
	}
	v := wire.JudgeGRPC(int(status.Code(err)), headerOf(trailer))
	if len(trailer[inProgressKey]) > 0 {
		v.Outcome = wire.GRPCRefused
	}
	return curfew.Verdict{
		Err: err, Outcome: curfew.Outcome(v.Outcome), RetryAfter: v.RetryAfter,
		Unsent: v.Unsent, Final: v.Final, Spent: v.Spent, Late: v.Late,
	}
}

// unsentVerdict judges the error of an attempt that never reached a connection.
func unsentVerdict(err error) curfew.Verdict {
	if code := status.Code(err); code == codes.Unavailable || code == codes.DeadlineExceeded {
		return curfew.Verdict{Err: err, Outcome: curfew.OutcomeNotRun}
	}
	// Bad metadata, missing credentials or a closed connection are the caller's own.
	return curfew.Verdict{Err: err, Outcome: curfew.OutcomeAbandoned, Unsent: true}
}

// A callError is the failure of a call, as a gRPC status.
type callError struct {
	failure *curfew.Error
	status  *status.Status
}

// asStatus returns the engine's error as a gRPC status.
func asStatus(err error) error {
	failure, ok := err.(*curfew.Error) //nolint:errorlint // One that is wrapped belongs to another call.
	if !ok {
		if _, isStatus := status.FromError(err); isStatus {
			return err
		}
		return &foreignError{err}
	}
	if failure.Err != nil && failure.Reason != curfew.ReasonTimeout && failure.Reason != curfew.ReasonCanceled {
		// When attempts run out, the last status is kept, with its details.
		return &callError{failure, status.Convert(failure.Err)}
	}
	return &callError{failure, status.New(codeOf(failure), failure.Error())}
}

func (e *callError) Error() string {
	// UNKNOWN is how a handler's plain error arrives, and programs compare its text.
	if e.status.Code() == codes.Unknown {
		return e.status.String()
	}
	return status.New(e.status.Code(), e.failure.Error()).String()
}

func (e *callError) Unwrap() error              { return e.failure }
func (e *callError) GRPCStatus() *status.Status { return e.status }

// A foreignError is one that had no status, such as that of an invalid policy.
type foreignError struct{ error }

func (e *foreignError) Unwrap() error              { return e.error }
func (e *foreignError) GRPCStatus() *status.Status { return status.New(codes.Unknown, e.Error()) }

func codeOf(err *curfew.Error) codes.Code {
	switch {
	case err.Timeout():
		return codes.DeadlineExceeded
	case err.Reason == curfew.ReasonCanceled:
		return codes.Canceled
	default:
		return codes.Unavailable
	}
}

// handlerStatus returns the status for a handler's error. It is the one that
// grpc-go would send, except that a failed call to HTTP or a database gets a
// code of its own.
func handlerStatus(err error) *status.Status {
	if s, ok := status.FromError(err); ok {
		return s
	}
	if failure, ok := errors.AsType[*curfew.Error](err); ok {
		return status.New(codeOf(failure), err.Error())
	}
	return status.FromContextError(err)
}
