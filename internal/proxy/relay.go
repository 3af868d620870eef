package proxy

import (
	"net/http"
	"strconv"
)

// A relay passes on each piece of an answer with a Content-Length as it arrives.
// ReverseProxy does so for other answers only, unless it is given a FlushInterval,
// which costs every request a timer.
type relay struct {
	http.ResponseWriter
	left int64 // bytes still to come, if that is known
}

// Unwrap serves [http.ResponseController].
func (r *relay) Unwrap() http.ResponseWriter { return r.ResponseWriter }

func (r *relay) WriteHeader(status int) {
	if length := first(r.Header(), "Content-Length"); length != "" && status >= http.StatusOK {
		r.left, _ = strconv.ParseInt(length, 10, 64) // net/http has checked it
	}
	r.ResponseWriter.WriteHeader(status)
	// A short answer's head goes with its first piece, which spares a write.
	if r.left > bufferSize {
		_ = r.flush() // the next write fails too
	}
}

func (r *relay) Write(p []byte) (int, error) {
	n, err := r.ResponseWriter.Write(p)
	if r.left -= int64(n); r.left > 0 && err == nil {
		err = r.flush()
	}
	return n, err
}

func (r *relay) flush() error { return http.NewResponseController(r.ResponseWriter).Flush() }
