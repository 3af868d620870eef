package system

import (
	"context"

	"github.com/curfew-go/curfew"
)

// A client is a Call that runs.
type client struct {
	*Call
	from, to *server
	send     sender // all that lies between the engine, if there is one, and the callee

	dependency  *curfew.Dependency // nil without curfew
	degradation *curfew.Degradation
}

func newClient(call *Call, from, to *server) *client {
	c := &client{Call: call, from: from, to: to, send: to.receive}
	if call.Mesh != nil {
		c.send = (&layer{Habit: call.Mesh, from: from, next: c.send}).send
	}
	if from.gate == nil {
		c.send = (&layer{Habit: &call.Habit, from: from, next: c.send}).send
		return c
	}
	p := call.Policy.Policy
	p.Logger = silent
	c.dependency = curfew.NewDependency(to.Name, p)
	c.degradation = curfew.NewDegradation(to.Name, curfew.DegradationOptions{Logger: silent})
	return c
}

// step makes the call as often as the file says.
func (c *client) step(ctx context.Context) (r reply) {
	for range c.Times {
		got := c.from.trial.atOnce(c.FanOut, func(int) reply { return c.call(ctx) })
		if !got.ok() {
			return got
		}
		r.degraded = r.degraded || got.degraded
	}
	return r
}

func (c *client) call(ctx context.Context) reply {
	if !c.from.trial.enter() {
		return failure()
	}
	defer c.from.trial.leave()

	if c.dependency == nil {
		r := c.send(ctx, message{})
		if !r.ok() && c.Fallback && ctx.Err() == nil {
			return reply{degraded: true}
		}
		return r
	}
	var r reply
	if c.Fallback {
		answer, err := curfew.Fallback(ctx, c.degradation, c.begin, degrade)
		r.degraded, r.Err = answer.Value, err
	} else {
		r.degraded, r.Err = c.begin(ctx)
	}
	return r
}

func degrade(context.Context, error) (degraded bool, _ error) { return true, nil }

// begin runs the call through the engine, as an adapter does.
func (c *client) begin(ctx context.Context) (degraded bool, err error) {
	degraded, _, err = curfew.Begin(ctx, c.dependency, curfew.Operation[bool]{
		Idempotent: c.Idempotent, Keyed: !c.Idempotent && c.Policy.HonorsKeys,
		Try:     c.try,
		Discard: func(*curfew.Attempt, bool) {},
	})
	return degraded, err
}

func (c *client) try(a *curfew.Attempt) (degraded bool, _ curfew.Verdict) {
	if a.Number() > 1 && !c.from.trial.count() {
		return false, failure().Verdict
	}
	m := message{Timeout: a.Timeout(), HasTimeout: true, Repeat: a.IsRepeat()}
	m.fickle = c.Policy.Hedge != nil || c.Policy.FirstByteTimeout > 0
	if a.Tied() && c.to.gate != nil {
		m.started = a.Started
	}
	if c.Policy.FirstByteTimeout > 0 {
		a.Enter(curfew.PhaseFirstByte)
	}
	r := c.send(a.Context(), m)
	return r.degraded, r.Verdict
}
