package scenario

import (
	"context"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewtest"
	"github.com/curfew-go/curfew/internal/lab"
)

func leftover() lab.Scenario {
	return lab.Scenario{
		Name:    "leftover",
		Summary: "The last step gets only the time that is left",
		System:  "A gives B 10 s. B calls C, which takes 8 s, and then D, which needs 3 s.",
		Without: "D cannot know that only 2 s remain. It starts its work, and A times out.",
		With:    "D asks curfew.Need whether 3 s are left, and gives its default answer instead.",
		Needs:   lab.Room,
		Cases:   []lab.Case{{Run: runLeftover}},
	}
}

func runLeftover(w *lab.World) []lab.Figure {
	const (
		budget        = 10 * time.Second
		takenByC      = 8 * time.Second
		neededByD     = 3 * time.Second
		defaultAnswer = "default"
	)
	var seenByD atomic.Int64
	seenByD.Store(int64(lab.Unknown))

	c := serve(w, "c", curfewtest.Latency(takenByC))
	fullAnswer := curfewtest.Inject(nil, curfewtest.Latency(neededByD))
	d := w.Serve("d", curfew.Admission{}, http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if deadline, ok := r.Context().Deadline(); ok {
			seenByD.Store(int64(time.Until(deadline)))
		}
		if curfew.Need(r.Context(), neededByD) != nil {
			_, _ = io.WriteString(rw, defaultAnswer)
			return
		}
		fullAnswer.ServeHTTP(rw, r)
	}))
	fromB := w.Client(curfew.Policy{})
	b := w.Serve("b", curfew.Admission{}, http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		reply := lab.Get(r.Context(), fromB, c.URL)
		if reply.OK() {
			reply = lab.Get(r.Context(), fromB, d.URL)
		}
		reply.Forward(rw)
	}))

	reply := lab.Get(context.Background(), w.Client(curfew.Policy{Timeout: budget}, lab.Timeout(budget)), b.URL)
	return []lab.Figure{
		lab.Millis("time that D saw left", time.Duration(seenByD.Load())).AtMost(lab.Ms(budget - takenByC)),
		lab.Millis("A waited", reply.Took),
		lab.Expect("A has D's default in time", reply.OK() && reply.Body == defaultAnswer),
	}
}
