package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"syscall"
	"time"
)

// chaos makes the faults that strike a whole process. Those of single requests
// are the applications' own.
type chaos struct {
	chain   *chain
	callers *callers
	done    map[string]int
}

// policies are what a reload may give the calls.
var policies = [...]string{"", "timeout: 700ms", "retry: {attempts: 2}", "hedge: {}", "maxConcurrent: 30"}

// strike makes one fault, and heals it. Half of them begin under overload.
func (c *chaos) strike(ctx context.Context, random *rand.Rand) error {
	var (
		services = c.chain.services
		app      = services[random.IntN(len(services))].app
		proxy    = c.mortal(random).proxy
		lasts    = between(random, 200*time.Millisecond, 3*time.Second)
		policy   = policies[random.IntN(len(policies))]
	)
	faults := []struct {
		name string
		run  func() error
	}{
		{"applications hung", func() error { return freeze(ctx, app, lasts) }},
		{"sidecars hung", func() error { return freeze(ctx, proxy, lasts) }},
		{"applications killed", func() error { return restart(ctx, app, syscall.SIGKILL, lasts) }},
		{"sidecars killed", func() error { return restart(ctx, proxy, syscall.SIGKILL, lasts) }},
		{"sidecars drained", func() error { return restart(ctx, proxy, syscall.SIGTERM, lasts) }},
		{"reloads", func() error { return c.reload(ctx, policy, "curfew: reloaded") }},
		{"reloads of a bad file", func() error {
			return errors.Join(c.reload(ctx, "timeout: 700", "curfew: not reloaded"), c.chain.configure(policy))
		}},
	}
	if lead := between(random, 2*time.Second, 6*time.Second); random.IntN(2) == 0 {
		c.done["overloads"]++
		c.callers.overloading.Store(true)
		defer c.callers.overloading.Store(false)
		pause(ctx, lead)
	}
	fault := faults[random.IntN(len(faults))]
	c.done[fault.name]++
	return fault.run()
}

func (c *chaos) mortal(random *rand.Rand) *service {
	for {
		if s := c.chain.services[random.IntN(len(c.chain.services))]; !s.steady {
			return s
		}
	}
}

func freeze(ctx context.Context, p *process, d time.Duration) error {
	if err := p.signal(syscall.SIGSTOP); err != nil {
		return err
	}
	pause(ctx, d)
	return p.signal(syscall.SIGCONT)
}

func restart(ctx context.Context, p *process, s syscall.Signal, down time.Duration) error {
	if err := p.end(s); err != nil {
		return err
	}
	pause(ctx, down)
	return p.start(ctx)
}

// reload waits for every sidecar to log outcome.
func (c *chaos) reload(ctx context.Context, policy, outcome string) error {
	before, err := c.chain.logged(outcome)
	err = errors.Join(err, c.chain.configure(policy))
	for _, s := range c.chain.services {
		err = errors.Join(err, s.proxy.signal(syscall.SIGHUP))
	}
	all := func() bool {
		n, _ := c.chain.logged(outcome)
		return n == before+len(c.chain.services)
	}
	if err == nil && !eventually(ctx, 10*time.Second, all) {
		return fmt.Errorf("not every sidecar logged %q", outcome)
	}
	return err
}
