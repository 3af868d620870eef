package curfewhttp

import (
	"bytes"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/curfew-go/curfew"
)

// A download is a response's body. Its attempt lasts as long as it does.
type download struct {
	attempt *curfew.Attempt
	body    io.ReadCloser
	grpc    *http.Response // if its trailers give the outcome
	reading atomic.Bool
	ended   atomic.Bool
	closed  atomic.Bool
	err     error // of the read that ended it
}

func (d *download) Read(p []byte) (int, error) {
	if d.err != nil && !d.closed.Load() {
		return 0, d.err
	}
	d.attempt.Reading(true)
	d.reading.Store(true)
	n, err := d.body.Read(p)
	d.reading.Store(false)
	switch {
	case err == nil, d.closed.Load():
		d.attempt.Reading(false)
		return n, err
	case err == io.EOF:
		var verdict curfew.Verdict
		if d.err = err; d.grpc != nil {
			verdict = grpcVerdict(d.grpc.Trailer)
		}
		_ = d.attempt.End(verdict)
		d.ended.Store(true)
	default:
		d.err = d.attempt.End(curfew.Verdict{Err: err, Outcome: curfew.OutcomeUnknown})
	}
	return n, d.err
}

func (d *download) Close() error {
	d.closed.Store(true)
	// Closing lets net/http drain the body and keep the connection, which would
	// leave a read blocked meanwhile.
	if d.reading.Load() {
		_ = d.attempt.End(curfew.Verdict{})
	}
	err := d.body.Close()
	if !d.ended.Load() {
		_ = d.attempt.End(curfew.Verdict{})
	}
	return err
}

// keep closes d and returns a copy, or nil if d is longer than limit or takes
// longer than wait.
func (d *download) keep(limit int, wait time.Duration) io.ReadCloser {
	abort := time.AfterFunc(wait, func() { _ = d.Close() })
	data, err := io.ReadAll(io.LimitReader(d, int64(limit)+1))
	inTime := abort.Stop()
	_ = d.Close()
	if err != nil || len(data) > limit || !inTime {
		return nil
	}
	return io.NopCloser(bytes.NewReader(data))
}
