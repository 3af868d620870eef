package curfewgrpc

import (
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/internal/lru"
)

// DialOptions returns the options that make each call on a connection a call to
// a [curfew.Dependency] under p. Each target that they are used for is a
// dependency of its own. DialOptions panics if p is not valid.
//
// They turn off the retries of grpc-go's service config, which would multiply
// ours. They also drop a dead connection, and redial about once a second; a later
// [grpc.WithKeepaliveParams] or [grpc.WithConnectParams] replaces that. An
// interceptor chained after them sees each attempt; one before them, each call.
func DialOptions(p curfew.Policy) []grpc.DialOption {
	first := curfew.NewDependency("", p) // checks p, and keeps a copy that the caller cannot change
	t := &targets{policy: first.Policy(), known: lru.New[string, *curfew.Dependency](maxTargets, nil)}
	return client(t.dependency).options()
}

// DialOptionsFor is [DialOptions] for a program that holds the dependency, to
// read its counts, change its policy or force its breaker.
func DialOptionsFor(d *curfew.Dependency) []grpc.DialOption {
	if d == nil {
		panic("curfewgrpc: DialOptionsFor needs a dependency, and was given nil")
	}
	return client(func(*grpc.ClientConn) *curfew.Dependency { return d }).options()
}

// A client gives the dependency of a connection. Its methods are interceptors.
type client func(*grpc.ClientConn) *curfew.Dependency

func (c client) options() []grpc.DialOption {
	return []grpc.DialOption{
		// What remains of grpc-go's retries resends only what no server has taken up.
		grpc.WithDisableRetry(),
		grpc.WithConnectParams(redial),
		grpc.WithKeepaliveParams(deadPeer),
		grpc.WithChainUnaryInterceptor(c.invoke),
		grpc.WithChainStreamInterceptor(c.newStream),
	}
}

const maxTargets = 4096

// targets holds a dependency for each of the targets in most recent use.
type targets struct {
	policy curfew.Policy
	latest atomic.Pointer[curfew.Dependency] // most options serve one target

	mu    sync.Mutex
	known *lru.Cache[string, *curfew.Dependency]
}

func (t *targets) dependency(cc *grpc.ClientConn) *curfew.Dependency {
	if d := t.latest.Load(); d != nil && d.Name() == cc.Target() {
		return d
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	d, ok := t.known.Get(cc.Target())
	if !ok {
		d = curfew.NewDependency(cc.Target(), t.policy)
		t.known.Put(cc.Target(), d, 1)
	}
	t.latest.Store(d)
	return d
}
