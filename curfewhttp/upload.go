package curfewhttp

import (
	"io"
	"net/http"
	"sync/atomic"

	"github.com/curfew-go/curfew"
)

// An upload gives each attempt of an exchange the request's body.
type upload struct {
	req    *http.Request
	opened atomic.Bool                   // req.Body now belongs to an attempt or to tape
	next   atomic.Pointer[io.ReadCloser] // from GetBody, for the coming attempt
	tape   *tape                         // if there is no GetBody, and so no hedge
}

func (u *upload) open(a *curfew.Attempt, w *watch) (body io.ReadCloser, err error) {
	switch opened, next := u.opened.Swap(true), u.next.Swap(nil); {
	case u.req.GetBody == nil:
		if u.tape == nil {
			u.tape = newTape(u.req.Body, a.MaxBodyBytes())
		}
		body = u.tape.play(a.Context())
	case !opened:
		body = u.req.Body
	case next != nil:
		body = *next
	default:
		body, err = u.req.GetBody()
	}
	// net/http sends a body that it knows to be in memory along with the header.
	if u.tape == nil && hasSmallBody(u.req) {
		return body, err
	}
	return &watchedBody{ReadCloser: body, w: w}, err
}

// rewind reports whether another attempt can have the whole body.
func (u *upload) rewind() bool {
	if u.tape != nil {
		return u.tape.rewind()
	}
	next, err := u.req.GetBody()
	if err == nil {
		u.next.Store(&next)
	}
	return err == nil
}

// finish closes what no attempt will, as a RoundTripper must.
func (u *upload) finish() {
	switch next := u.next.Load(); {
	case !u.opened.Load():
		_ = u.req.Body.Close()
	case next != nil:
		_ = (*next).Close()
	case u.tape != nil:
		u.tape.finish()
	}
}

// A watchedBody reports an upload's progress: net/http comes for more only when
// it has sent the last piece.
type watchedBody struct {
	io.ReadCloser
	w *watch
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.w.attempt.Sent()
	b.w.inSource.Store(true)
	n, err := b.ReadCloser.Read(p)
	if err != nil && err != io.EOF && err != errTapeStopped { //nolint:errorlint // Both come unwrapped.
		return n, err // inSource stays set: the fault is not the dependency's
	}
	b.w.inSource.Store(false)
	if n > 0 {
		b.w.attempt.Sent()
	}
	return n, err
}
