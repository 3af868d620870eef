package curfewgrpc

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/keepalive"

	"github.com/curfew-go/curfew"
)

// redial replaces grpc-go's pauses of 1 to 120 seconds between dials, through
// which every retry and every probe of the breaker would fail unsent.
var redial = grpc.ConnectParams{
	Backoff:           backoff.Config{BaseDelay: 25 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
	MinConnectTimeout: 20 * time.Second, // as in grpc-go; a dial may serve a later attempt
}

// deadPeer keeps calls from piling onto a connection whose other end is gone.
// grpc-go gives Timeout to Linux as the limit for unacknowledged data, which is
// otherwise 15 minutes. Servers hang up on pings less than 5 minutes apart.
var deadPeer = keepalive.ClientParameters{Time: 6 * time.Minute, Timeout: 20 * time.Second}

// redialWait is how long a retry waits for a broken connection to come back.
const redialWait = 250 * time.Millisecond

// connecting starts the connect phase of a and reports true, unless the
// connection is ready.
func (c *call) connecting(a *curfew.Attempt) bool {
	state := c.cc.GetState()
	if state == connectivity.Ready {
		return false
	}
	if !c.waitsForReady() {
		a.Enter(curfew.PhaseConnect)
	}
	// A call does not dial. Without a wait, it would meet the failure of the one before.
	if state == connectivity.TransientFailure && a.Number() > 1 {
		ctx, cancel := context.WithTimeout(a.Context(), min(redialWait, a.Timeout()/4))
		defer cancel()
		c.cc.WaitForStateChange(ctx, state)
	}
	return true
}

// waitsForReady reports whether the caller wants to wait for a connection for
// as long as the call may take.
func (c *call) waitsForReady() bool {
	configured := c.cc.GetMethodConfig(c.method).WaitForReady
	waits := configured != nil && *configured
	for _, o := range c.opts {
		if o, ok := o.(grpc.FailFastCallOption); ok {
			waits = !o.FailFast
		}
	}
	return waits
}

// watchConnection ends the connect phase of a unary attempt, which grpc-go does
// not report. Some balancers connect only once they see a call, so the call
// cannot wait for that first.
func watchConnection(cc *grpc.ClientConn, a *curfew.Attempt) {
	for state := cc.GetState(); state != connectivity.Ready; state = cc.GetState() {
		if !cc.WaitForStateChange(a.Context(), state) {
			return
		}
		// It may have been ready for a moment, long enough for the call to leave.
		if state == connectivity.Connecting && cc.GetState() != connectivity.TransientFailure {
			break
		}
	}
	a.Enter(curfew.PhaseFirstByte)
}
