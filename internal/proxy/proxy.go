package proxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/idempotency"
)

// A Proxy is a running proxy. Its methods are safe for concurrent use.
type Proxy struct {
	options Options
	metrics *metrics
	links   *links
	store   idempotency.Store // nil without keys
	inbound *inbound
	admin   http.Handler
	current atomic.Pointer[setup]

	draining atomic.Bool
	failed   chan error
	closed   context.Context // ends with Shutdown
	close    context.CancelFunc
	running  sync.WaitGroup
	changing sync.Mutex // orders reloads and the start of Shutdown
}

// A setup is a Config in force. Nothing in it changes, and a reload carries over
// the parts that hold state.
type setup struct {
	Config
	certificate *tls.Certificate
	outbounds   map[string]*outbound // by name
	listeners   map[string]*listener // by role
}

// Start listens as c says, and serves until [Proxy.Shutdown]. ctx limits only
// the start.
func Start(ctx context.Context, c Config, o Options) (*Proxy, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	o.Logger = cmp.Or(o.Logger, slog.Default())
	if o.Listen == nil {
		o.Listen = func(addr string) (net.Listener, error) { return net.Listen("tcp", addr) }
	}
	if o.Dial == nil {
		o.Dial = (&net.Dialer{Timeout: abandonedDial}).DialContext
	}
	metrics, err := newMetrics()
	if err != nil {
		return nil, err
	}
	p := &Proxy{options: o, metrics: metrics, links: newLinks(), failed: make(chan error, 1)}
	p.closed, p.close = context.WithCancel(context.Background())
	var guard *idempotency.Guard
	if c.Idempotency != "" {
		store, err := openStore(ctx, c.Idempotency)
		if err != nil {
			return nil, err
		}
		p.store, guard = store, idempotency.New(store, idempotency.Options{Logger: o.Logger})
	}
	p.inbound, p.admin = p.newInbound(guard), p.newAdmin()
	p.current.Store(new(setup))
	if err := p.apply(c); err != nil {
		p.release()
		return nil, err
	}
	return p, nil
}

// Reload puts c in force, or returns an error and changes nothing. No request is
// lost, and breakers, budgets, limits and the slots in use carry over.
func (p *Proxy) Reload(c Config) error {
	p.changing.Lock()
	defer p.changing.Unlock()
	switch old := p.current.Load(); {
	case p.draining.Load():
		return errors.New("the proxy is shutting down")
	case c.Idempotency != old.Idempotency:
		return errors.New("a change of idempotency needs a restart, since the keys would stay behind")
	}
	if err := c.Validate(); err != nil {
		return err
	}
	return p.apply(c)
}

// apply first does all that can fail, and then switches over.
func (p *Proxy) apply(c Config) error {
	old, next := p.current.Load(), &setup{Config: c, outbounds: map[string]*outbound{}}
	if c.CertFile != "" {
		certificate, err := tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
		if err != nil {
			return fmt.Errorf("cannot use the certificate %s with the key %s: %w", c.CertFile, c.KeyFile, err)
		}
		next.certificate = &certificate
	}
	for _, d := range c.Dependencies {
		if next.outbounds[d.Name] = old.outbounds[d.Name]; next.outbounds[d.Name] == nil {
			next.outbounds[d.Name] = p.newOutbound(d.Name)
		}
	}
	posts := p.postsOf(next)
	if err := p.bind(posts, old, next); err != nil {
		return err
	}

	err := p.configure(next)
	p.current.Store(next)
	p.staff(posts, old, next)
	return err
}

// configure hands each part its settings. Validate has ruled out its errors.
func (p *Proxy) configure(s *setup) error {
	// Metrics cost time on every request, so only those that can be read are kept.
	report := func(policy curfew.Policy) curfew.Policy {
		if policy.Logger = p.options.Logger; s.Admin != "" {
			return p.metrics.Policy(policy)
		}
		return policy
	}
	var errs []error
	if s.Listen != "" {
		a := s.Admission
		if a.Logger = p.options.Logger; s.Admin != "" {
			a = p.metrics.Admission(applicationName, a)
		}
		errs = append(errs, p.inbound.configure(s.Config, report(curfew.Policy{}), a))
	}
	for _, d := range s.Dependencies {
		d.Policy = report(d.Policy)
		errs = append(errs, s.outbounds[d.Name].configure(d))
	}
	return errors.Join(errs...)
}

// Failed gives an error if a listener breaks. The proxy should then be shut down.
func (p *Proxy) Failed() <-chan error { return p.failed }

// Shutdown refuses new requests as "not run", lets those under way finish, and
// frees everything. What is left at the end of the grace period, or of ctx, is cut.
//
// With linger, the application can call its dependencies for the whole grace
// period: it is shutting down too, and the proxy cannot see when it has finished.
func (p *Proxy) Shutdown(ctx context.Context, linger bool) {
	p.changing.Lock()
	p.draining.Store(true)
	p.changing.Unlock()
	s := p.current.Load()
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(s.Grace, DefaultGrace))
	defer cancel()

	if p.inbound.gate.Drain(ctx) != nil {
		if left := p.inbound.gate.Stats().InFlight; left > 0 {
			p.options.Logger.Warn("curfew: cutting the requests that outlasted the grace period", "requests", left)
		}
	}
	if l := s.listeners[roleInbound]; l != nil {
		l.stop(ctx)
	}
	if linger && len(s.Dependencies) > 0 {
		<-ctx.Done()
	}
	for out := range maps.Values(s.outbounds) {
		_ = out.gate.Drain(ctx)
	}
	for l := range maps.Values(s.listeners) {
		l.stop(ctx)
	}
	p.release()
}

func (p *Proxy) release() {
	p.close()
	p.running.Wait()
	p.inbound.upstream.pool.closeIdle()
	for out := range maps.Values(p.current.Load().outbounds) {
		out.upstream.pool.closeIdle()
	}
	if store, ok := p.store.(io.Closer); ok {
		_ = store.Close() // there is nothing left to write
	}
}
