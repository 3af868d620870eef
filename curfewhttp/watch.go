package curfewhttp

import (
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

	asked       atomic.Bool // for a connection
	inPool      atomic.Bool // and no dial has begun
	connections atomic.Int32
	inSource    atomic.Bool // blocked or failed in reading the request's body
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

func (w *watch) gotConn(httptrace.GotConnInfo) {
	w.inPool.Store(false)
	w.connections.Add(1)
	if w.hasBody {
		w.attempt.Enter(curfew.PhaseSend)
	} else {
		w.attempt.Enter(curfew.PhaseFirstByte) // a header goes out in no time
	}
}
