package proxy_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewtest"
	"github.com/curfew-go/curfew/internal/proxy"
	"github.com/curfew-go/curfew/internal/testserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(testserver.Wrap(m)) }

// The addresses of a rig.
const (
	front     = "shop:8080"
	app       = "app:9000"
	stock     = "stock:80"
	stockDoor = "127.0.0.1:9001"
)

var quiet = slog.New(slog.DiscardHandler)

// A rig is a network for a proxy, its callers and its targets.
type rig struct {
	*testing.T
	options proxy.Options
	client  *http.Client
}

// virtual runs test in virtual time, on a network in memory.
func virtual(t *testing.T, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		network := curfewtest.NewNetwork()
		t.Cleanup(func() {
			network.Close()
			time.Sleep(time.Minute) // for handlers that ignore their context, and net/http's last pauses
		})
		test(newRig(t, network.Listen, network.DialContext))
	})
}

// sockets returns a rig on loopback, where each listener must ask for port 0.
func sockets(t *testing.T) *rig {
	return newRig(t, func(addr string) (net.Listener, error) { return net.Listen("tcp", addr) }, new(net.Dialer).DialContext)
}

const anyPort = "127.0.0.1:0"

func newRig(t *testing.T, listen func(string) (net.Listener, error), dial func(context.Context, string, string) (net.Conn, error)) *rig {
	r := &rig{T: t, options: proxy.Options{Logger: quiet, Listen: listen, Dial: dial, Roots: x509.NewCertPool()}}
	r.client = r.newClient((*http.Protocols).SetHTTP1)
	return r
}

func (r *rig) newClient(protocol func(*http.Protocols, bool)) *http.Client {
	transport := &http.Transport{
		DialContext: r.options.Dial, TLSClientConfig: &tls.Config{RootCAs: r.options.Roots},
		DisableCompression: true, MaxIdleConnsPerHost: 1000, Protocols: new(http.Protocols),
	}
	protocol(transport.Protocols, true)
	r.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

// serve serves h over HTTP/1.1 and h2c, and returns its address.
func (r *rig) serve(addr string, h http.Handler) string {
	l, err := r.options.Listen(addr)
	r.check(err)
	server := &http.Server{Handler: h, Protocols: new(http.Protocols), DisableGeneralOptionsHandler: true}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go server.Serve(l) //nolint:errcheck // It ends with Close.
	r.Cleanup(func() { _ = server.Close() })
	return l.Addr().String()
}

func (r *rig) handle(addr string, h http.HandlerFunc) string { return r.serve(addr, h) }

func (r *rig) start(c proxy.Config) *proxy.Proxy {
	r.Helper()
	p, err := proxy.Start(r.Context(), c, r.options)
	r.check(err)
	r.Cleanup(func() { p.Shutdown(r.Context(), false) }) // that context has ended, so at once
	return p
}

func target(addrs ...string) proxy.Target {
	var t proxy.Target
	for _, addr := range addrs {
		t.URLs = append(t.URLs, "http://"+addr)
	}
	return t
}

// plain is what --listen and --to give.
func plain() proxy.Config { return proxy.Config{Listen: front, Application: target(app)} }

// sidecar is plain, with one dependency.
func sidecar(p curfew.Policy) proxy.Config {
	c := plain()
	c.Dependencies = []proxy.Dependency{{Name: "stock", Listen: stockDoor, Target: target(stock), Policy: p}}
	return c
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// An answer is a response that has been read, or the error that ended that.
type answer struct {
	status  int
	header  http.Header
	trailer http.Header
	body    string
	err     error
	took    time.Duration
}

// request takes headers as names and values in turn.
func (r *rig) request(method, url string, body io.Reader, headers ...string) *http.Request {
	if !strings.Contains(url, "://") {
		url = "http://" + url
	}
	req, err := http.NewRequestWithContext(r.Context(), method, url, body)
	if err != nil {
		panic(err)
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Add(headers[i], headers[i+1])
	}
	return req
}

func (r *rig) get(url string, headers ...string) answer {
	return r.send(r.request(http.MethodGet, url, nil, headers...))
}

func (r *rig) post(url, body string, headers ...string) answer {
	return r.send(r.request(http.MethodPost, url, strings.NewReader(body), headers...))
}

func (r *rig) send(req *http.Request) answer {
	start := time.Now()
	resp, err := r.client.Do(req)
	if err != nil {
		return answer{err: err, took: time.Since(start)}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return answer{resp.StatusCode, resp.Header, resp.Trailer, string(body), err, time.Since(start)}
}

// want checks the status of a whole answer, and headers given as names and values.
func (r *rig) want(a answer, status int, headers ...string) {
	r.Helper()
	if a.err != nil || a.status != status {
		r.Fatalf("got %d %q, error %v; want %d", a.status, a.body, a.err, status)
	}
	r.wantHeaders(a.header, headers...)
}

func (r *rig) wantHeaders(h http.Header, headers ...string) {
	r.Helper()
	for i := 0; i < len(headers); i += 2 {
		if got := strings.Join(h.Values(headers[i]), ", "); got != headers[i+1] {
			r.Errorf("%s is %q, want %q", headers[i], got, headers[i+1])
		}
	}
}

func (r *rig) wantText(got string, parts ...string) {
	r.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			r.Errorf("%q does not contain %q", got, part)
		}
	}
}

func equal[T comparable](r *rig, what string, got, want T) {
	r.Helper()
	if got != want {
		r.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// wantFailure checks an answer that the proxy made itself.
func (r *rig) wantFailure(a answer, status int, errorType, details string) {
	r.Helper()
	r.want(a, status, "Proxy-Status", fmt.Sprintf("curfew; error=%s; details=%q", errorType, details))
}

// dial opens a connection and writes text to it.
func (r *rig) dial(addr, text string) net.Conn {
	r.Helper()
	conn, err := r.options.Dial(r.Context(), "tcp", addr)
	r.check(err)
	r.Cleanup(func() { _ = conn.Close() })
	_, err = io.WriteString(conn, text)
	r.check(err)
	return conn
}

// A witness is a handler that keeps each request, and then leaves it to next.
type witness struct {
	next http.Handler // nil for an empty 200

	mu     sync.Mutex
	seen   []*http.Request
	bodies []string
}

func (r *rig) watch(addr string, faults ...curfewtest.Fault) (*witness, *curfewtest.Injector) {
	injector := curfewtest.Inject(nil, faults...)
	w := &witness{next: injector}
	r.serve(addr, w)
	return w, injector
}

func (wi *witness) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	wi.mu.Lock()
	wi.seen, wi.bodies = append(wi.seen, r), append(wi.bodies, string(body))
	wi.mu.Unlock()
	if wi.next != nil {
		wi.next.ServeHTTP(w, r)
	}
}

func (wi *witness) count() int {
	wi.mu.Lock()
	defer wi.mu.Unlock()
	return len(wi.seen)
}

func (wi *witness) last() *http.Request {
	wi.mu.Lock()
	defer wi.mu.Unlock()
	return wi.seen[len(wi.seen)-1]
}

func (wi *witness) timeLeft() time.Duration {
	ms, _ := strconv.Atoi(wi.last().Header.Get("Curfew-Timeout-Ms"))
	return time.Duration(ms) * time.Millisecond
}

// later runs f on a goroutine, and returns a function that waits for its result.
func later[T any](f func() T) func() T {
	result := make(chan T, 1)
	go func() { result <- f() }()
	return sync.OnceValue(func() T { return <-result })
}

// unsized hides a body's length, so that it is sent in chunks.
func unsized(body string) io.Reader { return io.MultiReader(strings.NewReader(body)) }
