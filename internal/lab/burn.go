package lab

import (
	"crypto/sha256"
	"net/http"
	"time"

	"github.com/curfew-go/curfew/curfewtest"
)

// preempted is longer than any step that kept the core throughout.
const preempted = 500 * time.Microsecond

// burnFunc is like [curfewtest.LatencyFunc], but keeps a core busy. It times each
// step, since a core's speed drifts, and leaves out those spent waiting for the core.
func burnFunc(work func(*http.Request) time.Duration) curfewtest.Fault {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			for left := work(r); left > 0; {
				if r.Context().Err() != nil {
					w.WriteHeader(http.StatusGatewayTimeout)
					return
				}
				start := time.Now()
				burnStep()
				if took := time.Since(start); took < preempted {
					left -= took
				}
			}
			next.ServeHTTP(w, r)
		})
	}
}

// burnStep takes a few microseconds.
func burnStep() {
	var sum [sha256.Size]byte
	for range 40 {
		sum = sha256.Sum256(sum[:])
	}
}
