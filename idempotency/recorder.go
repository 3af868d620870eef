package idempotency

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/curfew-go/curfew/internal/wire"
)

// A recorder is the ResponseWriter of keyed work. It holds the answer back until
// that is recorded, or passes it on once it is flushed, slow or too large to keep.
// It hides from the handler that the caller has left.
type recorder struct {
	answer
	h     *handler
	w     http.ResponseWriter
	ctx   context.Context // of the work
	limit limit
	live  http.Header // what the handler sees

	begun     time.Time
	written   int64
	late      bool  // the answer began after the work's context had ended
	streaming bool  // it has begun to go out
	held      spool // what is beyond the limit, but must wait for a commit
	err       error // why the answer is not whole
}

// maxHold is how long an answer that is still being written is held back. Beyond
// that it is a transfer, whose progress the caller needs to see.
const maxHold = time.Second

func (rec *recorder) Header() http.Header { return rec.live }

func (rec *recorder) WriteHeader(status int) {
	if status < 100 || status > 999 {
		panic(fmt.Sprintf("invalid WriteHeader code %d", status)) // as net/http does
	}
	if rec.status != 0 || status < http.StatusOK {
		return
	}
	rec.status, rec.begun, rec.late = status, time.Now(), rec.ctx.Err() != nil
	// What middleware further out has set, it sets afresh for a duplicate.
	rec.header = make(http.Header, len(rec.live))
	for name, values := range rec.live {
		if outer, ok := rec.w.Header()[name]; !ok || !slices.Equal(values, outer) {
			rec.header[name] = slices.Clone(values)
		}
	}
	for name := range rec.w.Header() {
		if _, kept := rec.live[name]; !kept {
			rec.header[name] = nil
		}
	}
	delete(rec.header, wire.Outcome) // the handler has run, whatever a hop below said
}

func (rec *recorder) Write(p []byte) (int, error) {
	rec.WriteHeader(http.StatusOK)
	if rec.err != nil {
		return 0, rec.err
	}
	rec.written += int64(len(p))
	if rec.omitted = rec.written > int64(rec.h.g.options.MaxResultBytes); rec.omitted || time.Since(rec.begun) >= maxHold {
		rec.stream()
	}
	if !rec.omitted {
		rec.body = append(rec.body, p...)
	}
	switch {
	case rec.streaming:
		rec.passOn(p)
	case rec.omitted:
		if _, err := rec.held.Write(p); err != nil {
			rec.err = fmt.Errorf("%w: %s", errCutShort, err.Error())
			return 0, rec.err
		}
	}
	return len(p), nil
}

// stream begins to pass the answer on, unless a commit could still belie it.
func (rec *recorder) stream() {
	if rec.streaming || runOf(rec.ctx).awaitsCommit() {
		return
	}
	rec.streaming = true
	if rec.status < http.StatusMultipleChoices && strings.HasPrefix(strings.ToLower(rec.live.Get("Content-Type")), "text/event-stream") {
		rec.limit.endless()
	}
	(&answer{status: rec.status, header: rec.header}).send(rec.w, false)
	rec.passOn(rec.body)
}

// passOn sends p in pieces, so that a slow reader's progress is noticed.
func (rec *recorder) passOn(p []byte) {
	for piece := range slices.Chunk(p, 64<<10) {
		if _, err := rec.w.Write(piece); err != nil {
			return
		}
		rec.limit.sent()
	}
}

// Flush implements [http.Flusher].
func (rec *recorder) Flush() {
	rec.WriteHeader(http.StatusOK)
	if rec.stream(); rec.streaming {
		_ = http.NewResponseController(rec.w).Flush()
	}
}

// Hijack keeps [http.ResponseController] from the connection, where nothing
// could be recorded.
func (rec *recorder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return nil, nil, fmt.Errorf("idempotency: hijacking a request with a key: %w", http.ErrNotSupported)
}

// Unwrap serves [http.ResponseController].
func (rec *recorder) Unwrap() http.ResponseWriter { return rec.w }

var errServerError = errors.New("idempotency: the handler answered with a server error")

// result follows the handler's return, and gives what [Guard.Do] is to record.
func (rec *recorder) result() ([]byte, error) {
	if rec.err == nil {
		rec.err = rec.checkWhole()
	}
	if rec.err != nil {
		return rec.h.problem(rec.err, 0).encode(), rec.err
	}
	rec.WriteHeader(http.StatusOK)
	rec.addTrailers()

	var value []byte
	if !rec.omitted {
		value = rec.encode()
	}
	if rec.omitted || len(value) > rec.h.g.options.MaxResultBytes {
		value = (&answer{status: rec.status, header: http.Header{"Location": rec.header["Location"]}, omitted: true}).encode()
	}
	if rec.status >= http.StatusInternalServerError {
		return value, errServerError
	}
	return value, nil
}

// checkWhole keeps a handler that gave up from passing for one that is done.
func (rec *recorder) checkWhole() error {
	declared, err := strconv.ParseInt(rec.header.Get("Content-Length"), 10, 64)
	// Routers such as gin write a bare 200 for a handler that gave up.
	deliberate := rec.late && (rec.status != http.StatusOK || rec.written > 0)
	switch {
	case rec.status == http.StatusNoContent, rec.status == http.StatusNotModified:
		return nil
	case err == nil && declared == rec.written:
		return nil
	case errors.Is(rec.ctx.Err(), context.DeadlineExceeded) && !deliberate:
		return errOutOfTime
	case err == nil, rec.ctx.Err() != nil && !deliberate:
		return errCutShort
	}
	return nil
}

func (rec *recorder) addTrailers() {
	for _, list := range rec.header["Trailer"] {
		for name := range strings.SplitSeq(list, ",") {
			if values := rec.live.Values(strings.TrimSpace(name)); values != nil {
				rec.live[http.TrailerPrefix+http.CanonicalHeaderKey(strings.TrimSpace(name))] = values
			}
		}
	}
	for name, values := range rec.live {
		if strings.HasPrefix(name, http.TrailerPrefix) {
			rec.header[name] = values
		}
	}
}

// deliver gives the first caller the rest of its answer, or the problem err.
func (rec *recorder) deliver(err error, final bool) {
	switch {
	case err != nil && rec.streaming:
		panic(http.ErrAbortHandler) // it must not pass for a shorter answer
	case err != nil:
		rec.h.problem(err, 0).send(rec.w, final)
	case rec.streaming:
		for name, values := range rec.header {
			if strings.HasPrefix(name, http.TrailerPrefix) {
				rec.w.Header()[name] = values
			}
		}
	default:
		if rec.send(rec.w, final); rec.omitted {
			if _, err := io.Copy(rec.w, rec.held.open()); err != nil {
				panic(http.ErrAbortHandler)
			}
		}
	}
}
