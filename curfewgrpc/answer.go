package curfewgrpc

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/internal/wire"
)

// refuse answers a call that was not admitted.
func refuse(ctx context.Context, err *curfew.Error) error {
	setTrailer(ctx, wire.Outcome, wire.OutcomeNotRun)
	if err.Reason == curfew.ReasonOverloaded {
		setTrailer(ctx, "Retry-After", wire.FormatRetryAfter(err.RetryAfter))
		forbidRetry(ctx)
	}
	return status.Error(codeOf(err), err.Error())
}

// answerError sets the signals for the caller of a handler that has given err,
// and returns the error to send.
func answerError(ticket *curfew.Ticket, err error) error {
	ctx := ticket.Context()
	if ticket.Spent() {
		forbidRetry(ctx)
	}
	if mayHaveOutcome(ctx) {
		setTrailer(ctx, wire.Outcome, "ran") // whatever a hop below said
	}
	if err == context.DeadlineExceeded && ticket.Left() <= 0 { //nolint:errorlint // A wrapped one has more to say.
		<-ctx.Done() // its timer is due, but may not have run
		return status.Error(codes.DeadlineExceeded, "curfew: the handler ran out of time; it may have run: "+context.Cause(ctx).Error())
	}
	if _, ok := status.FromError(err); ok {
		return err
	}
	return &handlerError{err}
}

// A handlerError has a status, and is still the handler's error to interceptors
// further out.
type handlerError struct{ error }

func (e *handlerError) Unwrap() error              { return e.error }
func (e *handlerError) GRPCStatus() *status.Status { return handlerStatus(e.error) }

// mayHaveOutcome reports whether the handler may have copied wire.Outcome into
// its trailers.
func mayHaveOutcome(ctx context.Context) bool {
	stream, ok := grpc.ServerTransportStreamFromContext(ctx).(interface{ Trailer() metadata.MD })
	return !ok || len(stream.Trailer()[outcomeKey]) > 0
}

// forbidRetry tells curfew and plain gRPC clients alike not to retry.
func forbidRetry(ctx context.Context) {
	setTrailer(ctx, wire.Retry, wire.RetryNo, wire.GRPCPushback, wire.GRPCPushbackStop)
}

func setTrailer(ctx context.Context, pairs ...string) {
	_ = grpc.SetTrailer(ctx, metadata.Pairs(pairs...)) // the caller may have left
}
