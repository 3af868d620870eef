package idempotency

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"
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

	// MaxSpoolBytes bounds the temporary files of all requests together. A body
	// is read to its end before the handler starts, and all but its first MiB
	// goes to such a file. Zero means 1 GiB.
	MaxSpoolBytes int64
}

// Handler lets a request with an Idempotency-Key header reach next once, and
// gives its duplicates the same status, headers and body, even those of an
// error. A key is bound to the method, the path, the query and the body.
// GET, HEAD, OPTIONS, TRACE and CONNECT always pass.
//
// Put it inside curfewhttp.Handler, authentication and rate limits, so that
// their refusals are not recorded. It panics if o is not valid.
func (g *Guard) Handler(next http.Handler, o HandlerOptions) http.Handler {
	if err := require(o.MaxSpoolBytes >= 0, "HandlerOptions.MaxSpoolBytes", o.MaxSpoolBytes, notNegative); err != nil {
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
	switch values := keyValues(r.Header); {
	case len(values) == 0 && h.options.Required && needsKey(r.Method):
		h.refuse(w, r, errKeyRequired)
	case len(values) == 0, ignoresKey(r.Method):
		h.next.ServeHTTP(w, r)
	default:
		h.serveKeyed(w, r, values)
	}
}

func (h *handler) serveKeyed(w http.ResponseWriter, r *http.Request, keyValues []string) {
	key, err := KeyIn(keyValues)
	if err != nil {
		h.refuse(w, r, err)
		return
	}
	// With the whole body here first, an upload that breaks off claims nothing,
	// and the work needs nothing more from its caller.
	body := &spool{quota: &h.quota}
	defer body.close()
	req, err := h.identify(r, key, body)
	if err != nil {
		h.refuse(w, r, err)
		return
	}

	rec := &recorder{w: w, limit: h.g.options.MaxResultBytes, held: spool{quota: &h.quota}}
	defer rec.held.close()
	result, err := h.g.Do(r.Context(), req, func(ctx context.Context) ([]byte, error) {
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
		rec.deliver(rec.err, !runOf(rec.ctx).freed)
	}
}

var copyBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// identify reads the body of r into body, and returns what identifies r.
func (h *handler) identify(r *http.Request, key string, body *spool) (Request, error) {
	if r.ContentLength-spoolMemory > h.quota.limit {
		return Request{}, errSpoolTooLarge
	}
	sum := sha256.New()
	// Middleware further out may have read a form, and left no body.
	sum.Write(appendString(appendString(appendString(nil, r.Method), r.URL.RequestURI()), r.PostForm.Encode()))
	if r.Body != nil {
		buffer := copyBuffers.Get().(*[32 << 10]byte)
		defer copyBuffers.Put(buffer)
		_, err := io.CopyBuffer(io.MultiWriter(sum, body), r.Body, buffer[:])
		switch _, tooLong := errors.AsType[*http.MaxBytesError](err); {
		case tooLong:
			return Request{}, errBodyTooLong
		case errors.Is(err, errSpoolTooLarge), errors.Is(err, errSpoolFailed):
			return Request{}, err
		case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
			return Request{}, errBodyStalled
		case err != nil:
			return Request{}, errBodyBroken
		}
	}

	req := Request{Key: key, Fingerprint: string(sum.Sum(nil))}
	if h.options.Caller != nil {
		req.Caller = h.options.Caller(withBody(r.Context(), r, body))
	}
	if req.Caller == "" {
		req.Credentials = Credentials(r.Header, r.TLS)
	}
	return req, nil
}

// withBody returns a copy of r that reads body from its start.
func withBody(ctx context.Context, r *http.Request, body *spool) *http.Request {
	r = r.WithContext(ctx)
	if r.Body != nil && r.Body != http.NoBody {
		r.Body = body.open()
		r.GetBody = func() (io.ReadCloser, error) { return body.open(), nil }
	}
	return r
}

func (h *handler) serveNext(rec *recorder, r *http.Request, body *spool) {
	inner := withBody(rec.ctx, r, body)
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
		a = problem(failure, 0)
	} else if a, err = decodeAnswer(value); err != nil {
		h.refuse(w, r, err)
		return
	}
	if first := a; first.omitted {
		a = problem(cmp.Or(failure, ErrNotKept), first.status)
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
	problem(err, 0).send(w, false)
}

// report logs a cause that the caller is not told, every 10 seconds at most.
func (h *handler) report(r *http.Request, err error) {
	const quietSeconds = 10
	if now, due := time.Now().Unix(), h.quietTo.Load(); now >= due && h.quietTo.CompareAndSwap(due, now+quietSeconds) {
		h.g.logger().ErrorContext(r.Context(), "idempotency: a request was answered 503", "error", err)
	}
}
