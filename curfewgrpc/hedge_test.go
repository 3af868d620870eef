package curfewgrpc_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curfew-go/curfew"
)

var hedging = curfew.Policy{Hedge: &curfew.Hedge{Delay: 10 * ms, Budget: curfew.Budget{Off: true}}}

// Case C46.
func TestHedgesThatFinishTogetherDoNotMix(t *testing.T) {
	for range 50 {
		inWorld(t, func(w world) {
			finish := time.Now().Add(15 * ms)
			s := stamping(func(ctx context.Context, _ int) error { return sleep(ctx, time.Until(finish)) })
			c, d := w.client(s, hedging)
			stampedCall(w.Context(), w, c, safe)
			s.wantRuns(w.T, 2)
			w.wantIdle(d)
		})
	}
}

func TestAHedgeGoesToAnotherReplicaAndStopsTheFirst(t *testing.T) {
	inWorld(t, func(w world) {
		stopped := 0
		w.serve("slow", answering(func(ctx context.Context, run int) error {
			defer func() { stopped++ }()
			return hang(ctx, run)
		}))
		w.serve("quick", stamping(succeed))
		c := w.balanced(hedging, "slow", "quick")
		must(w, call(w.Context(), c, safe)) // now it is the slow one's turn
		synctest.Wait()

		start, before := time.Now(), stopped
		stampedCall(w.Context(), w, c, safe)
		w.wantElapsed(start, 10*ms)
		if synctest.Wait(); stopped != before+1 {
			w.Error("the attempt that lost is still running")
		}
	})
}

func TestWritesAndStreamsAreNotHedged(t *testing.T) {
	inWorld(t, func(w world) {
		s := answering(taking(time.Second))
		s.download = ticking(1, time.Second)
		c, _ := w.client(s, hedging)
		must(w, call(w.Context(), c))
		_, err := receiveAll(c.StreamingOutputCall(w.Context(), anything, safe))
		must(w, err)
		s.wantRuns(w.T, 2)
	})
}
