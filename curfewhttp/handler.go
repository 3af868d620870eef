package curfewhttp

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/internal/wire"
)

// Handler lets requests through to h under a. It works around any router, and
// panics if a is not valid.
//
// The context of a request ends at its deadline, which the caller can shorten
// with a header. Under overload each route finds its own limit. A request that
// cannot finish is answered 504, and one for which there is no room 503; either
// is marked as not run.
func Handler(h http.Handler, a curfew.Admission) http.Handler {
	return NewServer(h, a)
}

// A Server is the handler that [Handler] returns, with access to its gate.
type Server struct {
	next     http.Handler
	mux      *http.ServeMux // next, if it is one
	gate     *curfew.Gate
	routes   atomic.Pointer[routes]
	refusal  atomic.Pointer[refusal]
	updating sync.Mutex
}

// NewServer is [Handler] for a program that also reads the counts, changes the
// admission or drains.
func NewServer(h http.Handler, a curfew.Admission) *Server {
	s := &Server{next: h, gate: curfew.NewGate(a)}
	s.mux, _ = h.(*http.ServeMux)
	if err := s.SetAdmission(a); err != nil {
		panic(err)
	}
	return s
}

// SetAdmission replaces the admission, as [curfew.Gate.SetAdmission] does.
func (s *Server) SetAdmission(a curfew.Admission) error {
	routes, err := newRoutes(a.Routes)
	if err != nil {
		return err
	}
	s.updating.Lock()
	defer s.updating.Unlock()
	if err := s.gate.SetAdmission(a); err != nil {
		return err
	}
	s.routes.Store(routes)
	return nil
}

// Stats returns the current state and counts.
func (s *Server) Stats() curfew.GateStats { return s.gate.Stats() }

// Drain refuses new requests as "not run", and waits for the others or for ctx.
// Call it before [http.Server.Shutdown].
func (s *Server) Drain(ctx context.Context) error { return s.gate.Drain(ctx) }

// ServeHTTP implements [http.Handler].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	signals := wire.Read(r.Header)
	in := curfew.Request{
		Route:      s.routes.Load().match(r),
		Method:     r.Method,
		Timeout:    signals.Timeout,
		HasTimeout: signals.HasTimeout,
		Priority:   curfew.Priority(signals.Priority),
		Repeat:     signals.Repeat,
		Voucher:    signals.Voucher,
		Peer:       r.RemoteAddr,
		Upload:     hasBody(r) && r.ContentLength != 0 && !hasSmallBody(r),
		Stream:     asksForStream(r),
	}
	in.Kind = s.kindOf(r, in.Route)
	body := newRequestBody(r)
	ticket, err := s.gate.Admit(r.Context(), in)
	if refusal, ok := errors.AsType[*curfew.Error](err); ok {
		body.leave(w, r)
		s.refuse(w, r, refusal)
		return
	}

	if signals.Tied {
		sayStarted(w, r)
	}
	rw := newResponse(w, r, body, ticket)
	defer rw.release()
	s.next.ServeHTTP(rw, &rw.request)
	rw.finish()
	// Middleware further out reads the pattern that a ServeMux has set.
	if r.Pattern != rw.request.Pattern {
		r.Pattern = rw.request.Pattern
	}
}

// sayStarted sends the interim answer to a tied request. It goes past all
// middleware, which might take it for the final status.
func sayStarted(w http.ResponseWriter, r *http.Request) {
	w = innermost(w)
	if _, standard := w.(interface{ EnableFullDuplex() error }); standard && r.ProtoAtLeast(1, 1) {
		w.WriteHeader(http.StatusProcessing)
	}
}

func innermost(w http.ResponseWriter) http.ResponseWriter {
	if wrapper, ok := w.(interface{ Unwrap() http.ResponseWriter }); ok {
		return innermost(wrapper.Unwrap())
	}
	return w
}
