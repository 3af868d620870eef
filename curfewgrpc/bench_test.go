package curfewgrpc_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc"
	pb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewgrpc"
)

// A setup is a client and a server on loopback.
type setup struct {
	name     string
	client   []grpc.DialOption
	server   []grpc.ServerOption
	deadline bool // the caller gives each call one, as curfew does by itself
}

func setups() []setup {
	client, server := curfewgrpc.DialOptions(curfew.Policy{}), curfewgrpc.ServerOptions(curfew.Admission{})
	return []setup{
		{name: "bare", deadline: true},
		{name: "bare-again", deadline: true}, // shows the noise
		{name: "bare-no-deadline"},
		{name: "client", client: client},
		{name: "server", server: server, deadline: true},
		{name: "both", client: client, server: server},
	}
}

// start returns a function that makes one small call.
func (s setup) start(b *testing.B) func() {
	c := pb.NewTestServiceClient(dial(b, serveLoopback(b, answering(succeed), s.server...), s.client...))
	r := &request{Payload: payload("sku-12345")}
	return func() {
		ctx := context.Background()
		if s.deadline {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, 15*time.Second)
			defer cancel()
		}
		if _, err := c.UnaryCall(ctx, r); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkUnary(b *testing.B) {
	for _, s := range setups() {
		b.Run(s.name, func(b *testing.B) {
			do := s.start(b)
			b.ReportAllocs()
			for b.Loop() {
				do()
			}
		})
	}
}

// BenchmarkAdded lets the setups take turns, so that a busy machine slows all
// alike, and reports by how much each median call exceeds the bare one.
func BenchmarkAdded(b *testing.B) {
	const turn = 20
	all := setups()
	calls, times := make([]func(), len(all)), make([][]time.Duration, len(all))
	for i, s := range all {
		calls[i] = s.start(b)
	}
	for b.Loop() {
		for i, do := range calls {
			for range turn {
				start := time.Now()
				do()
				times[i] = append(times[i], time.Since(start))
			}
		}
	}
	median := func(i int) float64 { return float64(slices.Sorted(slices.Values(times[i]))[len(times[i])/2]) }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(0), "bare-ns")
	for i := 1; i < len(all); i++ {
		b.ReportMetric(100*(median(i)/median(0)-1), all[i].name+"-%")
	}
}
