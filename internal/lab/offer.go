package lab

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/curfew-go/curfew"
)

// Offer sends the planned requests, starting now, and waits for them all.
func Offer(client *http.Client, plan []Request) Calls {
	return offerFrom(time.Now(), client, plan)
}

// offerFrom times each call from when it was due, not from when it was sent,
// so that a generator that falls behind hides no delay.
func offerFrom(start time.Time, client *http.Client, plan []Request) Calls {
	calls := make(Calls, len(plan))
	var pending sync.WaitGroup
	for i, r := range plan {
		due := start.Add(r.At)
		time.Sleep(time.Until(due))
		pending.Go(func() {
			ctx := curfew.WithPriority(context.Background(), r.Priority)
			if r.Deadline > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithDeadline(ctx, due.Add(r.Deadline))
				defer cancel()
			}
			reply := fetch(ctx, client, r.Method, r.target())
			calls[i] = Call{Request: r, OK: reply.OK(), Took: time.Since(due)}
		})
	}
	pending.Wait()
	return calls
}
