package idempotency

import (
	"context"
	"time"
)

// keepLease renews the claim of r until stop is called, and calls lost if a
// duplicate has taken the key. Most work ends before the first renewal, and
// costs only a timer.
func (r *run) keepLease(caller context.Context, claimed time.Time, lost context.CancelCauseFunc) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(caller))
	stopped := make(chan struct{})
	timer := time.AfterFunc(time.Until(claimed.Add(r.g.options.Lease/3)), func() {
		defer close(stopped)
		if !r.renewUntilDone(ctx) {
			lost(ErrLeaseLost)
		}
	})
	return func() {
		cancel()
		if !timer.Stop() {
			<-stopped // a late renewal would undo a release
		}
	}
}

// renewUntilDone reports whether the key was kept until ctx ended. A store that
// is down does not count as a loss: the work may still be recorded if it gets to
// finish, and would run again if it were stopped halfway.
func (r *run) renewUntilDone(ctx context.Context) bool {
	o := &r.g.options
	for {
		asked := time.Now()
		attempt, cancel := context.WithTimeout(ctx, min(o.StoreTimeout, o.Lease/3))
		owned, err := r.g.store.Renew(attempt, r.id, r.claim, o.Lease)
		cancel()
		pause := o.Lease / 3
		if err != nil {
			pause = min(pause, slowestPoll)
		} else if !owned {
			return false
		}
		if !sleep(ctx, time.Until(asked.Add(pause)), nil) {
			return true
		}
	}
}
