package curfewgrpc

import (
	"cmp"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/curfew-go/curfew"
)

// Idempotent says that a call is safe to repeat, whatever its method declares.
// With [grpc.WithDefaultCallOptions] it covers a whole connection.
func Idempotent() grpc.CallOption { return idempotentOption{} }

type idempotentOption struct{ grpc.EmptyCallOption }

// WithPolicy makes the fields set in p override those of the dependency's policy
// for one call. The call fails if p is not valid, or sets what all calls share:
// MaxConcurrent, Breaker, RateLimit, a budget or ObserveOnly.
func WithPolicy(p curfew.Policy) grpc.CallOption { return policyOption{policy: &p} }

type policyOption struct {
	grpc.EmptyCallOption
	policy *curfew.Policy
}

// A call is what unary calls and streams have in common.
type call struct {
	cc     *grpc.ClientConn
	method string
	opts   []grpc.CallOption
	traits curfew.Traits
}

func newCall(cc *grpc.ClientConn, method string, opts []grpc.CallOption) call {
	c := call{cc: cc, method: method, opts: opts}
	for _, o := range opts {
		switch o := o.(type) {
		case idempotentOption:
			c.traits.Idempotent = true
		case policyOption:
			c.traits.Policy = o.policy
		}
	}
	c.traits.Idempotent = c.traits.Idempotent || declaredIdempotent(method)
	return c
}

// override returns the policy of this call alone, which is mostly zero.
func (c *call) override() *curfew.Policy { return cmp.Or(c.traits.Policy, &noOverride) }

var noOverride curfew.Policy

// finished runs the caller's OnFinish options, which attempts do not get.
func (c *call) finished(err error) {
	for _, o := range c.opts {
		if o, ok := o.(grpc.OnFinishCallOption); ok {
			o.OnFinish(err)
		}
	}
}

// declared holds the answers of declaredIdempotent for registered methods alone,
// which bounds it.
var declared sync.Map

// declaredIdempotent reports whether the idempotency_level of a method, named as
// "/package.Service/Method", makes it safe to repeat.
func declaredIdempotent(method string) bool {
	if safe, ok := declared.Load(method); ok {
		return safe.(bool)
	}
	service, name, _ := strings.Cut(strings.TrimPrefix(method, "/"), "/")
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(service + "." + name))
	descriptor, ok := found.(protoreflect.MethodDescriptor)
	if !ok {
		return false
	}
	options, _ := descriptor.Options().(*descriptorpb.MethodOptions)
	safe := options.GetIdempotencyLevel() != descriptorpb.MethodOptions_IDEMPOTENCY_UNKNOWN
	declared.Store(method, safe)
	return safe
}
