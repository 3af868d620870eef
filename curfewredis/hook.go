package curfewredis

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/curfew-go/curfew"
)

// A hook runs what a client sends through the engine.
type hook struct {
	client     *redis.Client
	dependency *curfew.Dependency
	calls      *registry
}

func (h *hook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (h *hook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		return h.process(ctx, []redis.Cmder{cmd}, func(ctx context.Context) error { return next(ctx, cmd) })
	}
}

func (h *hook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		return h.process(ctx, cmds, func(ctx context.Context) error { return next(ctx, cmds) })
	}
}

func (h *hook) process(ctx context.Context, cmds []redis.Cmder, send func(context.Context) error) error {
	if outer, ok := ctx.Value(h).(*call); ok && !outer.returned.Load() {
		return outer.handshake(ctx, send)
	}
	plan := planOf(cmds)
	traits := curfew.Traits{Idempotent: plan.reads || ctx.Value(idempotentKey{}) != nil}
	if plan.block > 0 {
		traits.Policy = allowBlock(h.dependency.Policy(), plan.block)
	}

	var last error
	_, _, err := curfew.Begin(ctx, h.dependency, curfew.Operation[struct{}]{
		Traits: traits,
		Try: func(a *curfew.Attempt) (struct{}, curfew.Verdict) {
			if a.Number() > 1 {
				for _, cmd := range cmds {
					cmd.SetErr(nil)
				}
			}
			c := h.start(a, plan.block)
			defer c.end()
			if last = send(c); last == nil {
				return struct{}{}, curfew.Verdict{}
			}
			v := c.verdict(cmds, last)
			v.Final = v.Final || slices.ContainsFunc(cmds, redis.Cmder.NoRetry)
			return struct{}{}, v
		},
	})
	if _, failed := err.(*curfew.Error); !failed { //nolint:errorlint // Only this call's own error counts.
		return cmp.Or(last, err)
	}
	// Each command shows the failure, unless it has a proper answer of its own.
	for _, cmd := range cmds {
		if own := cmd.Err(); isRejection(own) || !isReply(own) && !isReply(last) {
			cmd.SetErr(err)
		}
	}
	return err
}

// blockedSlack is how long after its block a command may take, if the policy
// sets no timeout. It is the engine's default.
const blockedSlack = 15 * time.Second

// allowBlock returns what must change in p so that its limits start after block.
func allowBlock(p curfew.Policy, block time.Duration) *curfew.Policy {
	longer := &curfew.Policy{Timeout: block + cmp.Or(p.Timeout, blockedSlack)}
	longer.StallTimeout = longer.Timeout
	if p.AttemptTimeout > 0 {
		longer.AttemptTimeout = block + p.AttemptTimeout
	}
	return longer
}

// poolIsFull reports whether a command without a connection is waiting for
// another's, rather than for a dial. ahead is how many were running as it began.
func (h *hook) poolIsFull(ahead int) bool {
	o := h.client.Options()
	return max(ahead, int(h.client.PoolStats().TotalConns)) >= min(o.PoolSize, cmp.Or(o.MaxActiveConns, o.PoolSize))
}
