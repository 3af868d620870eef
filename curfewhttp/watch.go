package curfewhttp

import (
	"context"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"sync/atomic"

	"github.com/curfew-go/curfew"
)

// A watch follows one attempt through net/http's trace hooks, which run on
// several goroutines and may fire after the attempt has ended.
type watch struct {
	attempt  *curfew.Attempt
	pooled   bool
	hasBody  bool
	traced   tracedContext
	trace    httptrace.ClientTrace
	request  http.Request
	timeout  [1]string
	download download

	asked        atomic.Bool // for a connection
	inPool       atomic.Bool // and no dial has begun
	connections  atomic.Int32
	wroteHeaders atomic.Bool
	inSource     atomic.Bool // blocked or failed in reading the request's body

	stopReplay    context.CancelCauseFunc // nil if a replay is harmless
	expectHTTP1   bool
	mayBeHTTP2    atomic.Bool
	replayStopped atomic.Bool
}

func (w *watch) hooks() *httptrace.ClientTrace {
	w.trace.GetConn = w.getConn
	w.trace.GotConn = w.gotConn
	if w.hasBody {
		w.trace.WroteRequest = func(httptrace.WroteRequestInfo) { w.attempt.Enter(curfew.PhaseFirstByte) }
	}
	if w.pooled {
		w.trace.DNSStart = func(httptrace.DNSStartInfo) { w.dialing() }
		w.trace.ConnectStart = func(string, string) { w.dialing() }
	}
	if w.stopReplay != nil {
		w.trace.WroteHeaders = func() { w.wroteHeaders.Store(true) }
	}
	if w.attempt.Tied() {
		w.trace.Got1xxResponse = func(status int, _ textproto.MIMEHeader) error {
			if status == http.StatusProcessing {
				w.attempt.Started()
			}
			return nil
		}
	}
	return &w.trace
}

func (w *watch) getConn(string) {
	w.asked.Store(true)
	if w.pooled {
		w.inPool.Store(true)
		w.attempt.Enter(curfew.PhasePool)
	} else {
		w.attempt.Enter(curfew.PhaseConnect)
	}
}

func (w *watch) dialing() {
	if w.inPool.Swap(false) {
		w.attempt.Enter(curfew.PhaseConnect)
	}
}

func (w *watch) gotConn(info httptrace.GotConnInfo) {
	w.inPool.Store(false)
	w.connections.Add(1)
	w.checkReplay(info.Conn)
	if w.hasBody {
		w.attempt.Enter(curfew.PhaseSend)
	} else {
		w.attempt.Enter(curfew.PhaseFirstByte) // a header goes out in no time
	}
}
