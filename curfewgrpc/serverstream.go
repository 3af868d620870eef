package curfewgrpc

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
)

// A serverStream is the stream of an admitted call.
type serverStream struct {
	grpc.ServerStream
	ctx   context.Context
	timed bool // its route has a timeout, of which grpc-go knows nothing
}

func (s *serverStream) Context() context.Context { return s.ctx }

func (s *serverStream) SendMsg(m any) error {
	if s.timed {
		return s.inTime(s.ServerStream.SendMsg, m)
	}
	return s.ServerStream.SendMsg(m)
}

func (s *serverStream) RecvMsg(m any) error {
	if s.timed {
		return s.inTime(s.ServerStream.RecvMsg, m)
	}
	return s.ServerStream.RecvMsg(m)
}

// inTime keeps a caller who stalls from holding the handler past its timeout.
// Only the handler's return interrupts move, so that runs on another goroutine.
func (s *serverStream) inTime(move func(any) error, m any) error {
	if s.ctx.Err() == nil {
		moved := make(chan error, 1)
		go func() { moved <- move(m) }()
		select {
		case err := <-moved:
			return err
		case <-s.ctx.Done():
		}
	}
	return status.FromContextError(context.Cause(s.ctx)).Err()
}
