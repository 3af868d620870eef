package testserver

import (
	"bytes"
	"io"
	"net"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A Fault is what a [Proxy] does to a request, and to its connection.
type Fault uint8

const (
	// LoseReply delivers the request, and resets the connection in place of the
	// reply. The server has thus dealt with the request when the client hears.
	LoseReply Fault = iota + 1

	// Hang delivers the request, and no reply on that connection ever again.
	Hang

	// Reset resets the connection, and does not deliver the request.
	Reset
)

// A Proxy forwards TCP connections to a server, with faults on demand. It is
// safe for concurrent use.
type Proxy struct {
	t        testing.TB
	url      url.URL
	server   string
	addr     *net.TCPAddr
	accepted atomic.Int64
	running  sync.WaitGroup

	mu       sync.Mutex
	listener *net.TCPListener // nil while down
	links    map[*link]bool
	traps    []*trap
	delay    time.Duration
}

type trap struct {
	fault Fault
	match []byte
	once  bool
}

// NewProxy returns a proxy on loopback for the server at a URL. It closes when
// the test ends.
func NewProxy(t testing.TB, serverURL string) *Proxy {
	t.Helper()
	u, err := url.Parse(serverURL)
	check(t, err)
	l, err := listen(0)
	check(t, err)
	p := &Proxy{t: t, url: *u, server: u.Host, addr: l.Addr().(*net.TCPAddr), links: map[*link]bool{}}
	p.url.Host = p.addr.String()

	// An open connection keeps the port from other programs while p is down.
	near, err := net.DialTCP("tcp", nil, p.addr)
	check(t, err)
	far, err := l.AcceptTCP()
	check(t, err)
	t.Cleanup(func() {
		p.Down()
		p.running.Wait()
		(&link{client: near, server: far}).reset()
	})
	p.serve(l)
	return p
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("testserver: proxy: %v", err)
	}
}

// URL returns the server's URL with the proxy's address.
func (p *Proxy) URL() string { return p.url.String() }

// Addr returns the proxy's host and port.
func (p *Proxy) Addr() string { return p.url.Host }

// Accepted returns how many connections clients have made.
func (p *Proxy) Accepted() int { return int(p.accepted.Load()) }

// Once applies f to the next request that contains match, which may be empty.
// A request is what one read gives, so match should be short. pgx sends the text
// of a statement ahead to prepare it: match one of its arguments instead.
func (p *Proxy) Once(f Fault, match string) { p.set(&trap{f, []byte(match), true}) }

// Always applies f to every request that contains match, until [Proxy.Heal].
func (p *Proxy) Always(f Fault, match string) { p.set(&trap{f, []byte(match), false}) }

func (p *Proxy) set(t *trap) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.traps = append(p.traps, t)
}

// Delay holds back every reply for d, until [Proxy.Heal].
func (p *Proxy) Delay(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.delay = d
}

// Down resets the open connections and refuses new ones, until [Proxy.Heal].
func (p *Proxy) Down() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.listener != nil {
		_ = p.listener.Close()
		p.listener = nil
	}
	for l := range p.links {
		l.reset()
	}
}

// Heal ends every fault. Connections that hang stay so.
func (p *Proxy) Heal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.traps, p.delay = nil, 0
	if p.listener != nil {
		return
	}
	if l, err := listen(p.addr.Port); err != nil {
		p.t.Errorf("testserver: proxy: %v", err)
	} else {
		p.serve(l)
	}
}

func (p *Proxy) serve(l *net.TCPListener) {
	p.listener = l
	p.running.Go(func() {
		for {
			client, err := l.AcceptTCP()
			if err != nil {
				return
			}
			p.accepted.Add(1)
			p.running.Go(func() { p.forward(l, client) })
		}
	})
}

// A link is a client's connection and the one that stands for it at the server.
type link struct {
	client, server *net.TCPConn
	fault          atomic.Uint32 // the Fault that awaits the replies
}

func (l *link) reset() {
	_ = l.client.SetLinger(0)
	l.close()
}

func (l *link) close() {
	_ = l.client.Close()
	_ = l.server.Close()
}

func (p *Proxy) forward(from *net.TCPListener, client *net.TCPConn) {
	server, err := net.DialTimeout("tcp", p.server, patience) //nolint:noctx // Loopback answers at once.
	if err != nil {
		_ = client.Close()
		return
	}
	l := &link{client: client, server: server.(*net.TCPConn)}
	p.mu.Lock()
	if p.links[l] = true; p.listener != from {
		l.reset()
	}
	p.mu.Unlock()

	p.running.Go(func() { p.replies(l) })
	p.requests(l)
	l.close()
	p.mu.Lock()
	delete(p.links, l)
	p.mu.Unlock()
}

func (p *Proxy) requests(l *link) {
	pump(l.client, l.server, func(request []byte) bool {
		switch fault := p.spring(request); fault {
		case Reset:
			l.reset()
		case LoseReply, Hang:
			l.fault.CompareAndSwap(0, uint32(fault))
		}
		return true
	})
}

func (p *Proxy) replies(l *link) {
	pump(l.server, l.client, func([]byte) bool {
		p.mu.Lock()
		delay := p.delay
		p.mu.Unlock()
		time.Sleep(delay)
		if l.fault.Load() == uint32(LoseReply) {
			l.reset()
		}
		return l.fault.Load() == 0
	})
	if l.fault.Load() != uint32(Hang) {
		l.close()
	}
}

// pump copies the pieces that pass allows, until either side fails.
func pump(from io.Reader, to io.Writer, pass func([]byte) bool) {
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		if n > 0 && pass(buf[:n]) {
			_, err = to.Write(buf[:n])
		}
		if err != nil {
			return
		}
	}
}

// spring returns the fault that is set for request, or zero.
func (p *Proxy) spring(request []byte) Fault {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, t := range p.traps {
		if bytes.Contains(request, t.match) {
			if t.once {
				p.traps = slices.Delete(p.traps, i, i+1)
			}
			return t.fault
		}
	}
	return 0
}
