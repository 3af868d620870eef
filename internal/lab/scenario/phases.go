package scenario

import (
	"context"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewtest"
	"github.com/curfew-go/curfew/internal/lab"
)

const (
	poolLimit      = 100 * ms
	connectLimit   = 200 * ms
	firstByteLimit = 400 * ms
	stallLimit     = 600 * ms

	fileSize = 40 << 10
)

func phases() lab.Scenario {
	return lab.Scenario{
		Name:    "phases",
		Summary: "One timeout cannot serve every phase of a call",
		System:  "One client meets four kinds of hang, and a download that takes 2 s. Retries are off.",
		Without: "One timeout of 1 s is too long for each hang and too short for the download, and its error does not say which phase was slow.",
		With:    "Each phase has its own limit, and the error names it: pool 100 ms, connect 200 ms, first byte 400 ms, stall 600 ms.",
		Cases: []lab.Case{
			phase("a host that never accepts", "ConnectTimeout", connectLimit, func(w *lab.World, _ *http.Transport) string {
				return w.Blackhole("files")
			}),
			phase("an empty pool", "PoolTimeout", poolLimit, emptyPool),
			phase("a late first byte", "FirstByteTimeout", firstByteLimit, func(w *lab.World, _ *http.Transport) string {
				return serveFile(w, curfewtest.Hang())
			}),
			phase("a stalled body", "StallTimeout", stallLimit, func(w *lab.World, _ *http.Transport) string {
				return serveFile(w, curfewtest.Stall(fileSize/2))
			}),
			{Name: "a long, steady download", Run: runDownload},
		},
	}
}

// phase is a case in which the call that setUp prepares must end by the limit
// that option sets.
func phase(name, option string, limit time.Duration, setUp func(*lab.World, *http.Transport) (url string)) lab.Case {
	return lab.Case{Name: name, Run: func(w *lab.World) []lab.Figure {
		pool := w.Pool()
		reply := getInPhases(w, pool, setUp(w, pool))
		var text string
		if reply.Err != nil {
			text = reply.Err.Error()
		}
		w.Quote(text)
		return []lab.Figure{
			lab.Millis("ended after", reply.Took).AtMost(w.Allow(limit)),
			lab.Expect("the error names "+option, strings.Contains(text, option)),
		}
	}}
}

func runDownload(w *lab.World) []lab.Figure {
	reply := getInPhases(w, w.Pool(), serveFile(w, curfewtest.Trickle(1<<10, 50*ms)))
	return []lab.Figure{
		lab.Millis("ended after", reply.Took),
		lab.Expect("it is complete", reply.OK() && len(reply.Body) == fileSize),
	}
}

func getInPhases(w *lab.World, pool *http.Transport, url string) lab.Reply {
	policy := curfew.Policy{
		PoolTimeout:      poolLimit,
		ConnectTimeout:   connectLimit,
		FirstByteTimeout: firstByteLimit,
		StallTimeout:     stallLimit,
		Retry:            curfew.Retry{Off: true},
	}
	return lab.Get(context.Background(), w.ClientOn(pool, policy, lab.Timeout(time.Second)), url)
}

// emptyPool leaves the pool one connection, and a call that holds it until the
// trial ends.
func emptyPool(w *lab.World, pool *http.Transport) string {
	pool.MaxConnsPerHost = 1
	held := make(chan struct{}, 1)
	hold := func() {
		select {
		case held <- struct{}{}:
		default:
		}
	}
	url := serveFile(w, observe(func(*http.Request) { hold() }), curfewtest.Hang())
	go func() {
		defer hold() // a call that failed to arrive must not block the trial
		lab.Get(context.Background(), &http.Client{Transport: pool}, url)
	}()
	<-held
	return url
}

func serveFile(w *lab.World, faults ...curfewtest.Fault) string {
	file := http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(rw, strings.Repeat("x", fileSize))
	})
	return w.Serve("files", curfew.Admission{}, curfewtest.Inject(file, faults...)).URL
}
