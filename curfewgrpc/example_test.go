package curfewgrpc_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewgrpc"
	"github.com/curfew-go/curfew/idempotency"
)

var creds = grpc.WithTransportCredentials(insecure.NewCredentials())

// A unaryService has one method, which runs the function.
type unaryService struct {
	pb.UnimplementedTestServiceServer
	run func(context.Context) error
}

func (s unaryService) UnaryCall(ctx context.Context, _ *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	return &pb.SimpleResponse{}, s.run(ctx)
}

// listen starts server on loopback, and returns its target.
func listen(server *grpc.Server, run func(context.Context) error) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Panic(err)
	}
	pb.RegisterTestServiceServer(server, unaryService{run: run})
	go func() { _ = server.Serve(listener) }() // it ends with Stop
	return listener.Addr().String()
}

func Example() {
	server := grpc.NewServer(curfewgrpc.ServerOptions(curfew.Admission{})...)
	defer server.Stop()
	target := listen(server, func(ctx context.Context) error {
		_, limited := ctx.Deadline()
		fmt.Println("the handler has a deadline:", limited)
		return status.Error(codes.NotFound, "no such item")
	})

	conn, err := grpc.NewClient(target, append(curfewgrpc.DialOptions(curfew.Policy{}), creds)...)
	if err != nil {
		log.Panic(err)
	}
	defer conn.Close()

	_, err = pb.NewTestServiceClient(conn).UnaryCall(context.Background(), &pb.SimpleRequest{})
	fmt.Println(err)
	// Output:
	// the handler has a deadline: true
	// rpc error: code = NotFound desc = no such item
}

func ExampleIdempotent() {
	server := grpc.NewServer()
	defer server.Stop()
	target := listen(server, func(context.Context) error { return status.Error(codes.Unavailable, "the disk is busy") })

	policy := curfew.Policy{Retry: curfew.Retry{Pause: time.Millisecond}}
	conn, err := grpc.NewClient(target, append(curfewgrpc.DialOptions(policy), creds)...)
	if err != nil {
		log.Panic(err)
	}
	defer conn.Close()
	ctx, client, request := context.Background(), pb.NewTestServiceClient(conn), &pb.SimpleRequest{}

	report := func(err error) {
		if failure, ok := errors.AsType[*curfew.Error](err); ok {
			fmt.Println(status.Code(err), failure.Attempts, failure.MayHaveRun)
		}
	}
	_, err = client.UnaryCall(ctx, request)
	report(err)
	_, err = client.UnaryCall(ctx, request, curfewgrpc.Idempotent(), curfewgrpc.WithPolicy(curfew.Policy{Timeout: time.Minute}))
	report(err)
	// Output:
	// Unavailable 1 true
	// Unavailable 3 true
}

func ExampleServer() {
	admission := curfewgrpc.NewServer(curfew.Admission{
		Timeout: 2 * time.Second,
		Routes:  map[string]curfew.Route{"/shop.Stock/Export": {Timeout: 10 * time.Minute}},
	})
	server := grpc.NewServer(admission.Options()...)

	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	if err := admission.Drain(ctx); err != nil {
		server.Stop()
	}
	server.GracefulStop()
	fmt.Println(admission.Stats().InFlight)
	// Output: 0
}

func ExampleKeyInterceptor() {
	guard := idempotency.New(&idempotency.MemoryStore{}, idempotency.Options{})
	keys := grpc.ChainUnaryInterceptor(curfewgrpc.KeyInterceptor(guard, curfewgrpc.KeyOptions{}))
	server := grpc.NewServer(append(curfewgrpc.ServerOptions(curfew.Admission{}), keys)...)
	defer server.Stop()
	var charges atomic.Int32
	target := listen(server, func(context.Context) error {
		charges.Add(1)
		return nil
	})

	conn, err := grpc.NewClient(target, append(curfewgrpc.DialOptions(curfew.Policy{HonorsKeys: true}), creds)...)
	if err != nil {
		log.Panic(err)
	}
	defer conn.Close()

	// Without a key of the caller's, each call would get a random one.
	ctx := metadata.AppendToOutgoingContext(context.Background(), "idempotency-key", "invoice-4")
	for range 2 {
		var header metadata.MD
		_, err := pb.NewTestServiceClient(conn).UnaryCall(ctx, &pb.SimpleRequest{}, grpc.Header(&header))
		fmt.Println(err, header["idempotent-replayed"], charges.Load())
	}
	// Output:
	// <nil> [] 1
	// <nil> [true] 1
}
