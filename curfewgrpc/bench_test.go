package curfewgrpc_test

import (
	"context"
	"testing"
	"time"

	"google.golang.org/grpc"
	pb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewgrpc"
	"github.com/curfew-go/curfew/internal/adaptertest"
)

// smallCall starts a server on loopback, and returns a call to it.
func smallCall(b *testing.B, client []grpc.DialOption, server []grpc.ServerOption) adaptertest.Call {
	c := pb.NewTestServiceClient(dial(b, serveLoopback(b, answering(succeed), server...), client...))
	r := &request{Payload: payload("sku-12345")}
	return func(ctx context.Context) error {
		_, err := c.UnaryCall(ctx, r)
		return err
	}
}

// Under "background" only curfew's client sends a deadline, so that figure
// includes what grpc-go spends on one at both ends.
func BenchmarkClient(b *testing.B) {
	adaptertest.Compare(b, smallCall(b, nil, nil), smallCall(b, curfewgrpc.DialOptions(curfew.Policy{}), nil))
}

// BenchmarkClientTimeout sets a policy's timeout beside the same one made by hand.
func BenchmarkClientTimeout(b *testing.B) {
	bare := smallCall(b, nil, nil)
	adaptertest.Compare(b, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
		defer cancel()
		return bare(ctx)
	}, smallCall(b, curfewgrpc.DialOptions(curfew.Policy{Timeout: 15 * time.Second}), nil))
}

func BenchmarkServer(b *testing.B) {
	adaptertest.Compare(b, smallCall(b, nil, nil), smallCall(b, nil, curfewgrpc.ServerOptions(curfew.Admission{})))
}

// BenchmarkNoise sets the bare call beside itself.
func BenchmarkNoise(b *testing.B) {
	adaptertest.Compare(b, smallCall(b, nil, nil), smallCall(b, nil, nil))
}
