package curfewgrpc

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/internal/wire"
)

// ServerOptions returns the options that let calls into a server under a. It
// panics if a is not valid.
//
// A call that cannot finish is answered DEADLINE_EXCEEDED, and one for which
// there is no room UNAVAILABLE; either is marked as not run. The keys of
// a.Routes are methods, such as "/shop.Stock/Export", or whole services, such as
// "/shop.Stock/". The standard health service is exempt, unless it is listed.
func ServerOptions(a curfew.Admission) []grpc.ServerOption { return NewServer(a).Options() }

// A Server is the admission of a [grpc.Server], for a program that also reads
// the counts, changes the admission or drains.
type Server struct {
	gate      *curfew.Gate
	admission atomic.Pointer[curfew.Admission]
	updating  sync.Mutex
}

// NewServer is [ServerOptions] with access to the gate.
func NewServer(a curfew.Admission) *Server {
	s := &Server{gate: curfew.NewGate(a)}
	if err := s.SetAdmission(a); err != nil {
		panic(err)
	}
	return s
}

// Options returns the options for [grpc.NewServer]. An interceptor chained after
// them runs only for admitted calls; one that calls [curfew.Trust] goes before.
func (s *Server) Options() []grpc.ServerOption {
	return []grpc.ServerOption{grpc.ChainUnaryInterceptor(s.serveUnary), grpc.ChainStreamInterceptor(s.serveStream)}
}

const (
	healthService = "/grpc.health.v1.Health/"
	healthWatch   = healthService + "Watch"
)

var routeKey = regexp.MustCompile(`^/[\w.]+/\w*$`)

// SetAdmission replaces the admission, as [curfew.Gate.SetAdmission] does.
func (s *Server) SetAdmission(a curfew.Admission) error {
	for _, key := range slices.Sorted(maps.Keys(a.Routes)) {
		if !routeKey.MatchString(key) {
			return fmt.Errorf(`curfewgrpc: Admission.Routes[%q] must be a method such as "/shop.Stock/Export" or a service such as "/shop.Stock/"`, key)
		}
	}
	routes := map[string]curfew.Route{healthService: {Exempt: true}}
	maps.Copy(routes, a.Routes)
	a.Routes = routes

	s.updating.Lock()
	defer s.updating.Unlock()
	if err := s.gate.SetAdmission(a); err != nil {
		return err
	}
	s.admission.Store(&a)
	return nil
}

// Stats returns the current state and counts.
func (s *Server) Stats() curfew.GateStats { return s.gate.Stats() }

// Drain refuses new calls as "not run", and waits for the others or for ctx.
// Call it before [grpc.Server.GracefulStop].
func (s *Server) Drain(ctx context.Context) error { return s.gate.Drain(ctx) }

// read returns what the gate needs to know of a call, and its route.
func (s *Server) read(ctx context.Context, method string) (curfew.Request, curfew.Route) {
	a := s.admission.Load()
	r := curfew.Request{Kind: method}
	var route curfew.Route
	for _, key := range [...]string{method[:strings.LastIndexByte(method, '/')+1], method} {
		if found, ok := a.Routes[key]; ok {
			r.Route, route = key, found
		}
	}

	md, _ := metadata.FromIncomingContext(ctx)
	if h := headerOf(md); h != nil {
		signals := wire.Read(h)
		r.Timeout, r.HasTimeout, r.Repeat = signals.Timeout, signals.HasTimeout, signals.Repeat
		r.Priority, r.Voucher = curfew.Priority(signals.Priority), signals.Voucher
	}
	// grpc-go has turned grpc-timeout into the deadline of ctx.
	if deadline, ok := ctx.Deadline(); ok {
		if left := max(time.Until(deadline), 0); !r.HasTimeout || left < r.Timeout {
			r.Timeout, r.HasTimeout = left, true
		}
	}
	if len(a.Trusted) > 0 {
		if p, ok := peer.FromContext(ctx); ok && p.Addr != nil {
			r.Peer = p.Addr.String()
		}
	}
	return r, route
}

func (s *Server) admit(ctx context.Context, r curfew.Request) (*curfew.Ticket, error) {
	ticket, err := s.gate.Admit(ctx, r)
	if refusal, ok := errors.AsType[*curfew.Error](err); ok {
		return nil, refuse(ctx, refusal)
	}
	return ticket, err
}

func (s *Server) serveUnary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	r, _ := s.read(ctx, info.FullMethod)
	ticket, err := s.admit(ctx, r)
	if err != nil {
		return nil, err
	}
	served := false
	defer func() { ticket.End(served) }()
	reply, err := handler(ticket.Context(), request)
	if err != nil {
		return nil, answerError(ticket, err)
	}
	served = true
	return reply, nil
}

func (s *Server) serveStream(service any, ss grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	if info.FullMethod == healthWatch {
		return handler(service, ss) // it is how callers hear of a drain, which must not wait for it
	}
	r, route := s.read(ss.Context(), info.FullMethod)
	r.Stream = route.Timeout == 0
	ticket, err := s.admit(ss.Context(), r)
	if err != nil {
		return err
	}
	served := false
	defer func() { ticket.End(served) }()
	ticket.Stream()

	err = handler(service, &serverStream{ServerStream: ss, ctx: ticket.Context(), timed: !r.Stream})
	if err == nil && ticket.Left() <= 0 {
		err = context.DeadlineExceeded // a stream that was cut short must not pass for a whole one
	}
	if err != nil {
		return answerError(ticket, err)
	}
	served = true
	return nil
}
