package curfewtest

import (
	"context"
	"net/http"
	"time"
)

// Stall sends the headers and the first n bytes of the body, and then nothing
// until the request's context ends. A body of n bytes or fewer is not affected.
// Stall panics if n is negative.
func Stall(n int) Fault {
	if n < 0 {
		panic("curfewtest: Stall needs a count of bytes that is not negative")
	}
	return paced(n, func(ctx context.Context) error {
		<-ctx.Done()
		return ctx.Err()
	})
}

// Trickle sends the body n bytes at a time, with a pause between the pieces.
// It panics if n is less than 1.
func Trickle(n int, pause time.Duration) Fault {
	if n < 1 {
		panic("curfewtest: Trickle needs pieces of at least one byte")
	}
	return paced(n, func(ctx context.Context) error { return sleep(ctx, pause) })
}

func paced(piece int, pause func(context.Context) error) Fault {
	return newFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		pw := &pacedWriter{ResponseWriter: w, ctx: r.Context(), piece: piece, left: piece, pause: pause}
		next.ServeHTTP(pw, r)
		if pw.err != nil {
			// Returning would end the body cleanly, and pass a part off as the whole.
			panic(http.ErrAbortHandler)
		}
	})
}

// A pacedWriter pauses before each piece of the body but the first.
type pacedWriter struct {
	http.ResponseWriter
	ctx   context.Context
	piece int
	left  int // of the current piece
	pause func(context.Context) error
	err   error
}

func (w *pacedWriter) Write(p []byte) (written int, _ error) {
	for written < len(p) && w.err == nil {
		if w.left == 0 {
			w.Flush()
			w.left, w.err = w.piece, w.pause(w.ctx)
			continue
		}
		var n int
		n, w.err = w.ResponseWriter.Write(p[written:min(len(p), written+w.left)])
		written += n
		w.left -= n
	}
	return written, w.err
}

func (w *pacedWriter) Flush() {
	_ = http.NewResponseController(w.ResponseWriter).Flush() // the next Write reports a broken connection
}

func (w *pacedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
