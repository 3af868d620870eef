package idempotency

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/curfew-go/curfew"
)

// HandlerOptions configures [Guard.Handler]. The zero value is ready to use.
type HandlerOptions struct {
	// Caller names who sent a request, such as the account that earlier
	// middleware has authenticated. Each caller has its own keys, which survive
	// a change of credentials. If it is nil or returns "", a key belongs to the
	// credentials with which it was first used, and is refused with any others.
	Caller func(*http.Request) string

	// Required refuses a POST or a PATCH that has no key.
	// By default such a request runs unguarded.
	Required bool

	// Documentation is the URL of the page that tells callers how this service
	// treats keys, and for how long. Each refusal links to it, as the IETF draft
	// recommends. Empty means no link.
	Documentation string

	// MaxSpoolBytes bounds the temporary files of all requests together. A body
	// is read to its end before the handler starts, and all but its first MiB
	// goes to such a file. Zero means 1 GiB.
	MaxSpoolBytes int64
}

// Validate returns an error that names the first wrong field, if there is one.
func (o HandlerOptions) Validate() error {
	_, err := url.Parse(o.Documentation)
	return cmp.Or(
		require(err == nil && !strings.ContainsAny(o.Documentation, " <>"), "HandlerOptions.Documentation", o.Documentation, "must be a URL"),
		require(o.MaxSpoolBytes >= 0, "HandlerOptions.MaxSpoolBytes", o.MaxSpoolBytes, notNegative),
	)
}

// Handler lets a request with an Idempotency-Key header reach next once, and
// gives its duplicates the same status, headers and body, even those of an
// error. A key is bound to the method, the path, the query and the body.
// GET, HEAD, OPTIONS, TRACE and CONNECT always pass.
//
// Put it inside curfewhttp.Handler, authentication and rate limits, so that
// their refusals are not recorded. It panics if o is not valid.
func (g *Guard) Handler(next http.Handler, o HandlerOptions) http.Handler {
	if err := o.Validate(); err != nil {
		panic(err)
	}
	return &handler{g: g, next: next, options: o, quota: diskQuota{limit: cmp.Or(o.MaxSpoolBytes, 1<<30)}}
}

type handler struct {
	g       *Guard
	next    http.Handler
	options HandlerOptions
	quota   diskQuota
	quietTo atomic.Int64 // when the next line may be logged, in Unix seconds
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch keyed := len(keyValues(r.Header)) > 0; {
	case keyed && !ignoresKey(r.Method):
		h.serveKeyed(w, r)
	case h.options.Required && needsKey(r.Method):
		h.refuse(w, r, errKeyRequired)
	default:
		h.next.ServeHTTP(w, r)
	}
}

func (h *handler) serveKeyed(w http.ResponseWriter, r *http.Request) {
	// With the whole body here first, an upload that breaks off claims nothing,
	// and the work needs nothing more from its caller.
	body := &spool{quota: &h.quota}
	defer body.close()
	req, err := h.identify(r, body)
	if err != nil {
		h.refuse(w, r, err)
		return
	}

	rec := &recorder{h: h, w: w, limit: limit{g: h.g}, held: spool{quota: &h.quota}}
	defer rec.held.close()
	result, err := h.g.do(r.Context(), req, rec.limit.start, func(ctx context.Context) ([]byte, error) {
		rec.ctx, rec.live = ctx, w.Header().Clone()
		h.serveNext(rec, r, body)
		return rec.result()
	})
	switch {
	case result.Replayed:
		h.replay(w, r, result.Value, err)
	case rec.ctx == nil:
		h.refuse(w, r, err)
	case errors.Is(err, ErrUncommitted):
		h.report(r, err)
		rec.deliver(err, false)
	default:
		rec.deliver(rec.err, !runOf(rec.ctx).freed || rec.limit.ticket.Spent())
	}
}

// withBody returns a copy of r that reads body from its start, and reports its
// progress to ticket if there is one.
func withBody(ctx context.Context, r *http.Request, body *spool, ticket *curfew.Ticket) *http.Request {
	r = r.WithContext(ctx)
	if r.Body != nil && r.Body != http.NoBody {
		r.Body = &upload{body.open(), ticket}
		r.GetBody = func() (io.ReadCloser, error) { return &upload{body.open(), ticket}, nil }
	}
	return r
}

func (h *handler) serveNext(rec *recorder, r *http.Request, body *spool) {
	inner := withBody(rec.ctx, r, body, rec.limit.ticket)
	defer func() {
		// net/http removes these files only for the request that it made itself.
		if form := inner.MultipartForm; form != nil && form != r.MultipartForm {
			_ = form.RemoveAll()
		}
	}()
	h.next.ServeHTTP(rec, inner)
	// Middleware further out reads the pattern that a ServeMux has set.
	if r.Pattern != inner.Pattern {
		r.Pattern = inner.Pattern
	}
	// Alone among statuses, 401 says that the request "has not been applied"
	// (RFC 9110). Recording it would shut out the retry with a fresh token.
	if rec.status == http.StatusUnauthorized {
		NotRun(rec.ctx)
	}
}

// replay answers a duplicate with the value and the error that Do gave for it.
func (h *handler) replay(w http.ResponseWriter, r *http.Request, value []byte, failure error) {
	var (
		a   *answer
		err error
	)
	if value == nil {
		a = h.problem(failure, 0)
	} else if a, err = decodeAnswer(value); err != nil {
		h.refuse(w, r, err)
		return
	}
	if first := a; first.omitted {
		a = h.problem(cmp.Or(failure, ErrNotKept), first.status)
		a.header["Location"] = first.header["Location"]
	}
	w.Header().Set(ReplayedHeader, "true")
	a.send(w, true)
}

func (h *handler) refuse(w http.ResponseWriter, r *http.Request, err error) {
	// The guard has logged a store that is down.
	if errors.Is(err, errSpoolFailed) || errors.Is(err, errUnreadable) {
		h.report(r, err)
	}
	h.problem(err, 0).send(w, false)
}

// report logs a cause that the caller is not told, every 10 seconds at most.
func (h *handler) report(r *http.Request, err error) {
	const quietSeconds = 10
	if now, due := time.Now().Unix(), h.quietTo.Load(); now >= due && h.quietTo.CompareAndSwap(due, now+quietSeconds) {
		h.g.logger().ErrorContext(r.Context(), "idempotency: a request was answered 503", "error", err)
	}
}
