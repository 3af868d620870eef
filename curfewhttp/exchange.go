package curfewhttp

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/internal/wire"
)

// An exchange is one request on its way through the engine.
type exchange struct {
	t    *Transport
	req  *http.Request
	host *host

	keyed   bool           // it has an idempotency key
	upload  *upload        // nil without a body
	dropped *http.Response // the latest one that was closed for a retry
	first   watch          // saves the first attempt an allocation
}

func (x *exchange) run() (*http.Response, error) {
	req, options := x.req, optionsOf(x.req)
	safe := options.idempotent || isIdempotent(req.Method)
	traits := curfew.Traits{Idempotent: safe, Transfer: true, Stream: asksForStream(req), Policy: options.policy, After: redirectedFrom(req)}
	for _, header := range keyHeaders {
		values, present := req.Header[header]
		x.keyed = x.keyed || present
		traits.Keyed = traits.Keyed || len(values) > 0 && values[0] != ""
	}
	if hasBody(req) {
		x.upload = &upload{req: req}
		defer x.upload.finish()
	}

	op := curfew.Operation[*http.Response]{Traits: traits, Try: x.try, Rewind: x.rewind}
	// Copies need a body each, and a long upload is not slow by bad luck.
	if x.upload == nil || req.GetBody != nil && hasSmallBody(req) {
		op.Discard = closeLoser
	}
	resp, attempt, err := curfew.Begin(req.Context(), x.host.Dependency, op)
	// When attempts run out, the last response says more than an error would.
	if resp == nil || resp == x.dropped || attempt == nil && err != nil && req.Context().Err() != nil {
		return nil, err
	}
	return resp, nil
}

func isIdempotent(method string) bool {
	switch method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	}
	return false
}

func (x *exchange) try(a *curfew.Attempt) (*http.Response, curfew.Verdict) {
	base, err := x.t.baseFor(x.req.URL, a.Replica())
	if err != nil {
		return nil, notSent(err)
	}
	w := &x.first
	if a.Number() > 1 {
		w = new(watch)
	}
	w.attempt, w.pooled, w.hasBody = a, x.t.pooled, x.upload != nil
	out := x.outgoing(a, w)
	if x.upload != nil {
		if out.Body, err = x.upload.open(a, w); err != nil {
			return nil, notSent(err)
		}
	}
	a.Enter(curfew.PhaseFirstByte) // until a trace hook says otherwise
	resp, err := base.RoundTrip(out)
	if err != nil {
		return nil, x.errorVerdict(err, w)
	}
	if resp == nil {
		return nil, curfew.Verdict{Err: errNoResponse, Outcome: curfew.OutcomeAbandoned}
	}

	verdict := responseVerdict(resp)
	if a.RanBefore() {
		delete(resp.Header, wire.Outcome) // true of this attempt, but not of the call
	}
	resp.Request = x.req
	if resp.StatusCode/100 == 3 {
		resp.Request = x.req.WithContext(context.WithValue(x.req.Context(), redirectKey{}, a))
	}
	_, upgraded := resp.Body.(io.Writer)
	switch {
	case resp.Body == nil, resp.Body == http.NoBody, upgraded && resp.StatusCode == http.StatusSwitchingProtocols:
		return resp, verdict
	case resp.StatusCode/100 == 2 && (isEventStream(resp.Header) || x.req.Method == http.MethodConnect):
		a.Stream()
	}
	w.download = download{attempt: a, body: resp.Body}
	if isGRPC(resp.Header) {
		w.download.grpc = resp
	}
	if isFramedRPC(resp.Header) {
		a.AllowSilence() // a stream looks like any other call
	}
	resp.Body, verdict.Open = &w.download, true
	return resp, verdict
}

// outgoing returns the request for one attempt.
func (x *exchange) outgoing(a *curfew.Attempt, w *watch) *http.Request {
	ctx := a.Context()
	out := &w.request
	w.traced.Context, w.traced.watch = ctx, w
	*out = *x.req.WithContext(&w.traced)
	out.Header = make(http.Header, len(x.req.Header)+1)
	asked := curfew.PriorityNormal
	for key, values := range x.req.Header {
		switch key {
		case wire.Priority:
			asked = curfew.Priority(wire.ParsePriority(first(x.req.Header, key)))
		case wire.Tied: // it was meant for this hop
		default:
			out.Header[key] = values
		}
	}
	w.timeout[0] = wire.FormatTimeout(a.Timeout())
	out.Header[wire.TimeoutMs] = w.timeout[:]
	if a.IsRepeat() {
		out.Header[wire.Attempt] = []string{wire.FormatAttempt(a.Number())}
	}
	if voucher := a.Voucher(); voucher != "" {
		out.Header[wire.Voucher] = []string{voucher}
	}
	if a.Tied() {
		out.Header[wire.Tied] = []string{"1"}
	}
	setPriority(ctx, out.Header, asked)
	if replica := a.Replica(); replica != "" {
		address(out, replica)
	}
	if x.keyed && !a.Idempotent() {
		preventReplay(out)
	}
	return out
}

// setPriority writes the priority of ctx. One asked for in the header may have been
// copied from a stranger's request, so it can lower that but not raise it.
func setPriority(ctx context.Context, h http.Header, asked curfew.Priority) {
	priority := curfew.PriorityOf(ctx)
	if priority == curfew.PriorityNormal {
		priority = min(priority, asked)
	}
	if priority != curfew.PriorityNormal {
		h[wire.Priority] = []string{priority.String()}
	}
}

// drainTime is how long a retry waits for the body of the response before it.
const drainTime = 50 * time.Millisecond

// rewind frees resp for a retry. A short body is kept in memory, so that its
// connection can be reused and resp can still be returned if the retry is refused.
func (x *exchange) rewind(a *curfew.Attempt, resp *http.Response) bool {
	if x.upload != nil && !x.upload.rewind() {
		return false
	}
	if resp == nil {
		return true
	}
	if body, ok := resp.Body.(*download); ok && body.attempt == a {
		if resp.Body = body.keep(smallBody, drainTime); resp.Body == nil {
			x.dropped = resp
		}
	}
	return true
}

func closeLoser(_ *curfew.Attempt, resp *http.Response) {
	if resp != nil && resp.Body != nil {
		_ = resp.Body.Close()
	}
}

type redirectKey struct{}

// redirectedFrom returns the attempt whose answer redirected to req, if any.
func redirectedFrom(req *http.Request) *curfew.Attempt {
	if req.Response == nil || req.Response.Request == nil {
		return nil
	}
	a, _ := req.Response.Request.Context().Value(redirectKey{}).(*curfew.Attempt)
	return a
}
