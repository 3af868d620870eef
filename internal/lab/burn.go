package lab

import (
	"crypto/sha256"
	"net/http"
	"time"

	"github.com/curfew-go/curfew/curfewtest"
)

// burnFunc is like [curfewtest.LatencyFunc], but keeps a core busy. It counts
// steps rather than watching the clock, which would credit a handler with the
// time that it spent waiting for the core.
func burnFunc(work func(*http.Request) time.Duration) curfewtest.Fault {
	step := timeStep()
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			for range work(r) / step {
				if r.Context().Err() != nil {
					w.WriteHeader(http.StatusGatewayTimeout)
					return
				}
				burnStep()
			}
			next.ServeHTTP(w, r)
		})
	}
}

// timeStep returns the mean time of a step. The mean, unlike the best, allows
// for a core that other programs share.
func timeStep() time.Duration {
	const sample = 250 * time.Millisecond
	start := time.Now()
	var steps time.Duration
	for ; time.Since(start) < sample; steps++ {
		burnStep()
	}
	return time.Since(start) / steps
}

// burnStep takes some tens of microseconds.
func burnStep() {
	var sum [sha256.Size]byte
	for range 200 {
		sum = sha256.Sum256(sum[:])
	}
}
