// Package curfewgrpc protects the clients and servers of grpc-go.
//
//	conn, err := grpc.NewClient(target, append(curfewgrpc.DialOptions(curfew.Policy{}), creds)...)
//	server := grpc.NewServer(curfewgrpc.ServerOptions(curfew.Admission{})...)
//
// Either side works with a plain gRPC peer. Deadline, priority and "do not
// retry" pass between gRPC and HTTP through the context.
//
// A method is safe to repeat if its idempotency_level says so, or if the call
// has the option [Idempotent]. [KeyInterceptor] makes the others safe.
//
// Every error is a gRPC status. One that is a proper answer, such as NOT_FOUND,
// is returned as it is; in any other, [errors.As] finds a [*curfew.Error].
package curfewgrpc
