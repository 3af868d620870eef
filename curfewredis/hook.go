package curfewredis

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/internal/lookout"
)

// A hook runs what a client sends through the engine.
type hook struct {
	client     *redis.Client
	dependency *curfew.Dependency
	calls      registry
	lookout    lookout.Lookout
}

func (h *hook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (h *hook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	send := func(ctx context.Context, cmds []redis.Cmder) error { return next(ctx, cmds[0]) }
	return func(ctx context.Context, cmd redis.Cmder) error {
		r := &request{hook: h, send: send, only: [1]redis.Cmder{cmd}}
		r.cmds = r.only[:]
		return r.run(ctx)
	}
}

func (h *hook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		return (&request{hook: h, send: next, cmds: cmds}).run(ctx)
	}
}

// A request is a command or a pipeline on its way through the engine.
type request struct {
	hook  *hook
	send  redis.ProcessPipelineHook
	cmds  []redis.Cmder
	only  [1]redis.Cmder // spares a single command a slice
	block time.Duration
	last  error // as go-redis gave it
}

func (r *request) run(ctx context.Context) error {
	if outer, ok := ctx.Value(r.hook).(*call); ok && !outer.returned.Load() {
		return outer.handshake(func() error { return r.send(ctx, r.cmds) })
	}
	plan := planOf(r.cmds)
	traits := curfew.Traits{Idempotent: plan.reads || ctx.Value(idempotentKey{}) != nil}
	if r.block = plan.block; r.block > 0 {
		traits.Policy = allowBlock(r.hook.dependency.Policy(), r.block)
	}

	// With no Discard it is never hedged: two attempts would fill in one command.
	_, _, err := curfew.Begin(ctx, r.hook.dependency, curfew.Operation[struct{}]{Traits: traits, Try: r.try})
	if _, failed := err.(*curfew.Error); !failed { //nolint:errorlint // Only this call's own error counts.
		return cmp.Or(r.last, err)
	}
	// Each command shows the failure, unless it has a proper answer of its own.
	for _, cmd := range r.cmds {
		if own := cmd.Err(); isRejection(own) || !isReply(own) && !isReply(r.last) {
			cmd.SetErr(err)
		}
	}
	return err
}

func (r *request) try(a *curfew.Attempt) (_ struct{}, v curfew.Verdict) {
	if a.Number() > 1 {
		for _, cmd := range r.cmds {
			cmd.SetErr(nil)
		}
	}
	c := r.hook.start(a, r.block)
	defer c.end()
	if r.last = r.send(c, r.cmds); r.last != nil {
		v = c.verdict(r.cmds, r.last)
		v.Final = v.Final || slices.ContainsFunc(r.cmds, redis.Cmder.NoRetry)
	}
	return struct{}{}, v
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
