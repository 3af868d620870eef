package lab

import (
	"context"
	"net/http"
	"time"

	"github.com/curfew-go/curfew"
)

// Offer sends the planned requests, starting now, and waits for them all.
func Offer(client *http.Client, plan []Request) Calls {
	return offerFrom(time.Now(), client, plan)
}

func offerFrom(start time.Time, client *http.Client, plan []Request) Calls {
	return Send(context.Background(), start, plan, func(ctx context.Context, r Request) bool {
		return fetch(ctx, client, r.Method, r.target()).OK()
	})
}

// Send calls send for each planned request when it is due, counting from start,
// and waits for them all. send reports success, and its context carries the
// request's deadline and priority. Once ctx has ended, no more are sent.
//
// A call is timed from when it was due, not from when it was sent, so that a
// generator that falls behind hides no delay.
func Send(ctx context.Context, start time.Time, plan []Request, send func(context.Context, Request) bool) Calls {
	calls := make(Calls, len(plan))
	crew := NewCrew()
	defer crew.Close()
	for i, r := range plan {
		due := start.Add(r.At)
		time.Sleep(time.Until(due))
		if ctx.Err() != nil {
			return calls[:i]
		}
		crew.Go(func() {
			ctx := curfew.WithPriority(ctx, r.Priority)
			if r.Deadline > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithDeadline(ctx, due.Add(r.Deadline))
				defer cancel()
			}
			ok := send(ctx, r)
			calls[i] = Call{Request: r, OK: ok, Took: time.Since(due)}
		})
	}
	return calls
}
