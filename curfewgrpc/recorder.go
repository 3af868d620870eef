package curfewgrpc

import (
	"context"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/curfew-go/curfew/idempotency"
	"github.com/curfew-go/curfew/internal/wire"
)

// A recorder stands in for the caller's stream while keyed work runs. It holds
// back the answer until that is recorded, and works on if the caller leaves.
type recorder struct {
	method string
	ran    bool

	mu sync.Mutex
	answer
}

func (r *recorder) Method() string { return r.method }

func (r *recorder) SendHeader(md metadata.MD) error { return r.SetHeader(md) }

func (r *recorder) SetHeader(md metadata.MD) error { return r.add(&r.header, md) }

func (r *recorder) SetTrailer(md metadata.MD) error { return r.add(&r.trailer, md) }

func (r *recorder) add(to *metadata.MD, md metadata.MD) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	*to = metadata.Join(*to, md)
	return nil
}

// run calls the handler, and gives what [idempotency.Guard.Do] is to record.
func (r *recorder) run(ctx context.Context, handler grpc.UnaryHandler, request any) ([]byte, error) {
	r.ran = true
	reply, err := handler(grpc.NewContextWithServerTransportStream(ctx, r), request)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reply, r.err = reply, err
	delete(r.trailer, outcomeKey)

	value, encodeErr := r.encode()
	if encodeErr != nil {
		return nil, encodeErr
	}
	switch code := handlerStatus(err).Code(); {
	case code == codes.Unauthenticated:
		idempotency.NotRun(ctx) // recording it would shut out the retry with a fresh token
	case wire.GRPCIsFailure(int(code)):
		return value, err
	}
	return value, nil
}

// replay answers a duplicate with the value and the error that Do gave for it.
func replay(ctx context.Context, value []byte, failure error) (any, error) {
	var a answer
	if value == nil {
		a.err = keyError(ctx, failure)
	} else if a.decode(value) != nil {
		a = answer{err: keyError(ctx, errUnreadable)}
	}
	if wire.GRPCIsFailure(int(status.Code(a.err))) {
		forbidRetry(ctx) // a repeat would get the same
	}
	a.header = metadata.Join(a.header, metadata.Pairs(idempotency.ReplayedHeader, "true"))
	return a.deliver(ctx)
}
