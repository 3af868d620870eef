// Package curfewredis makes the commands of a go-redis client as calls to a
// [curfew.Dependency].
//
// A deadline or a cancellation ends a command at once. Reads are repeated after
// a failure; a write only if it certainly did not run, or is marked
// [Idempotent]. The server's proper answers, such as [redis.Nil], WRONGTYPE and
// NOSCRIPT, are returned as they are; other errors are of type [*curfew.Error].
package curfewredis

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/curfew-go/curfew"
)

// A Client is a [redis.Client] under a [curfew.Policy]. Each command, pipeline
// and transaction is one call.
type Client struct {
	*redis.Client
	dependency *curfew.Dependency
}

const defaultDialTimeout = 5 * time.Second // as in go-redis

// NewClient returns a client for one server. It panics if policy is not valid,
// or if options asks for full-duplex automatic pipelining.
//
// The policy takes the place of these options, which are ignored: MaxRetries,
// DialerRetries, ReadTimeout, WriteTimeout, PoolTimeout and
// ContextTimeoutEnabled. options itself is not changed.
func NewClient(options *redis.Options, policy curfew.Policy) *Client {
	if err := policy.Validate(); err != nil {
		panic(err)
	}
	if isFullDuplex(options.AutoPipelineOptions) {
		panic(errFullDuplex)
	}
	h := new(hook)
	o := *options
	o.MaxRetries, o.DialerRetries = -1, 1 // go-redis would repeat a write
	o.ReadTimeout, o.WriteTimeout, o.PoolTimeout = -1, -1, forever
	o.ContextTimeoutEnabled = true
	// A dial outlives its attempt, so go-redis's own limit only has to come later.
	o.DialTimeout = max(cmp.Or(o.DialTimeout, defaultDialTimeout), policy.ConnectTimeout+time.Second)
	o.Dialer = h.calls.dialer(o)

	h.client = redis.NewClient(&o)
	h.dependency = curfew.NewDependency(h.client.Options().Addr+"/"+strconv.Itoa(o.DB), policy)
	h.client.AddHook(h)
	return &Client{Client: h.client, dependency: h.dependency}
}

// Dependency returns the client's dependency, to read its state, change its
// policy or force its breaker. It is named "host:port/database".
func (c *Client) Dependency() *curfew.Dependency { return c.dependency }

var errFullDuplex = errors.New("curfewredis: AutoPipelineOptions.FullDuplex sends a command before a policy can refuse or limit it")

func isFullDuplex(o *redis.AutoPipelineOptions) bool { return o != nil && o.FullDuplex }

// AutoPipelineWithOptions is as on [redis.Client], but refuses FullDuplex.
func (c *Client) AutoPipelineWithOptions(o *redis.AutoPipelineOptions) (*redis.AutoPipeliner, error) {
	if isFullDuplex(o) {
		return nil, errFullDuplex
	}
	return c.Client.AutoPipelineWithOptions(o)
}

// AsyncAutoPipelineWithOptions is as on [redis.Client], but refuses FullDuplex.
func (c *Client) AsyncAutoPipelineWithOptions(o *redis.AutoPipelineOptions) (*redis.AutoPipeliner, error) {
	if isFullDuplex(o) {
		return nil, errFullDuplex
	}
	return c.Client.AsyncAutoPipelineWithOptions(o)
}

type idempotentKey struct{}

// Idempotent returns a context whose commands are safe to repeat even if they
// write, as a SET of a cache entry is.
func Idempotent(ctx context.Context) context.Context {
	return context.WithValue(ctx, idempotentKey{}, true)
}
