package curfewhttp

import (
	"context"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
)

// A tracedContext is [httptrace.WithClientTrace] with a watch's hooks, which it
// builds only for a transport that asks for them.
type tracedContext struct {
	context.Context
	watch *watch

	once   sync.Once
	hooked atomic.Bool
	hooks  context.Context
}

func (c *tracedContext) Value(key any) any {
	if key == traceKey {
		c.once.Do(func() {
			c.hooks = httptrace.WithClientTrace(c.Context, c.watch.hooks())
			c.hooked.Store(true)
		})
	}
	if c.hooked.Load() {
		return c.hooks.Value(key)
	}
	return c.Context.Value(key)
}

// traceKey is the key under which package httptrace looks for hooks.
var traceKey = func() any {
	var spy keySpy
	httptrace.ContextClientTrace(&spy)
	return spy.key
}()

type keySpy struct {
	context.Context
	key any
}

func (s *keySpy) Value(key any) any {
	s.key = key
	return nil
}
