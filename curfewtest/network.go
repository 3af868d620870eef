package curfewtest

import (
	"context"
	"net"
	"net/http/httptrace"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// Ports that the network chooses come from the range that IANA sets aside.
const (
	firstEphemeralPort = 49152
	ephemeralPorts     = 1<<16 - firstEphemeralPort
)

var localhost = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// A Network is a TCP network in memory, with no latency of its own.
// It is safe for concurrent use.
//
// An address is "host:port", or "host" for port 80. Every host name resolves,
// to a loopback address of its own, and every dial comes from 127.0.0.1.
//
// Connections behave as TCP does on Linux. They buffer 64 KiB each way, honour
// deadlines, and have the CloseWrite and SetLinger methods of [net.TCPConn].
// Closing one with unread data, or after SetLinger(0), resets it.
//
// A Network that is used in a synctest bubble must be made and closed in it.
type Network struct {
	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	serving sync.WaitGroup // the goroutines behind Serve

	mu         sync.Mutex
	hosts      map[string]netip.Addr
	lastHost   netip.Addr
	portsGiven int
	listeners  map[netip.AddrPort]*listener
	blackholes map[netip.AddrPort]chan struct{} // each is closed when it heals
	conns      map[*conn]struct{}
}

// NewNetwork returns a network on which nothing listens yet.
func NewNetwork() *Network {
	ctx, cancel := context.WithCancel(context.Background())
	return &Network{
		ctx:        ctx,
		cancel:     cancel,
		hosts:      map[string]netip.Addr{"": localhost, "localhost": localhost},
		lastHost:   netip.AddrFrom4([4]byte{127, 1, 0, 0}),
		listeners:  make(map[netip.AddrPort]*listener),
		blackholes: make(map[netip.AddrPort]chan struct{}),
		conns:      make(map[*conn]struct{}),
	}
}

// Listen accepts connections to addr. Port 0 chooses a free port.
func (n *Network) Listen(addr string) (net.Listener, error) {
	at, err := n.resolve(addr)
	if err != nil {
		return nil, opError("listen", nil, err)
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	for try := 0; at.Port() == 0; try++ {
		if free := n.ephemeral(at.Addr()); n.listeners[free] == nil || try == ephemeralPorts {
			at = free
		}
	}
	l := newListener(n, at)
	switch {
	case n.ctx.Err() != nil:
		return nil, opError("listen", l.addr, net.ErrClosed)
	case n.listeners[at] != nil:
		return nil, opError("listen", l.addr, sysError("bind", syscall.EADDRINUSE))
	}
	n.listeners[at] = l
	return l, nil
}

// DialContext connects to addr, as [net.Dialer.DialContext] does: it calls the
// ConnectStart and ConnectDone hooks of an [httptrace.ClientTrace] in ctx, and
// where nothing listens it returns a [net.OpError] that wraps
// [syscall.ECONNREFUSED].
func (n *Network) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	if network != "tcp" && network != "tcp4" && network != "tcp6" {
		return nil, &net.OpError{Op: "dial", Net: network, Err: net.UnknownNetworkError(network)}
	}
	to, err := n.resolve(addr)
	if err != nil {
		return nil, opError("dial", nil, err)
	}

	trace := httptrace.ContextClientTrace(ctx)
	if trace != nil && trace.ConnectStart != nil {
		trace.ConnectStart(network, to.String())
	}
	c, err := n.connect(ctx, to)
	if err != nil {
		err = opError("dial", net.TCPAddrFromAddrPort(to), err)
	}
	if trace != nil && trace.ConnectDone != nil {
		trace.ConnectDone(network, to.String(), err)
	}
	return c, err
}

func (n *Network) connect(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	if err := n.reach(ctx, to); err != nil {
		return nil, err
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() != nil {
		return nil, net.ErrClosed
	}
	l := n.listeners[to]
	if l == nil {
		return nil, sysError("connect", syscall.ECONNREFUSED)
	}
	client, server := newConnPair(n, net.TCPAddrFromAddrPort(n.ephemeral(localhost)), l.addr)
	n.conns[client], n.conns[server] = struct{}{}, struct{}{}
	l.enqueue(server)
	return client, nil
}

// reach waits for as long as to is a black hole.
func (n *Network) reach(ctx context.Context, to netip.AddrPort) error {
	n.mu.Lock()
	healed := n.blackholes[to]
	n.mu.Unlock()
	if healed != nil {
		select {
		case <-healed:
		case <-ctx.Done():
		case <-n.ctx.Done():
		}
	}
	return ctx.Err()
}

// Blackhole makes addr a host that never accepts: a dial to it waits until its
// context ends, or until heal is called. Open connections are not affected.
// Blackhole panics if addr is malformed.
func (n *Network) Blackhole(addr string) (heal func()) {
	at, err := n.resolve(addr)
	if err != nil {
		panic("curfewtest: " + err.Error())
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	if n.blackholes[at] == nil {
		n.blackholes[at] = make(chan struct{})
	}
	healed := n.blackholes[at]
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.blackholes[at] == healed {
			delete(n.blackholes, at)
			close(healed)
		}
	}
}

// Close ends every listener, connection and dial. It cancels the requests of
// the handlers given to [Network.Serve], and waits for them to return.
func (n *Network) Close() {
	n.mu.Lock()
	n.cancel()
	open := make([]interface{ Close() error }, 0, len(n.listeners)+len(n.conns))
	for _, l := range n.listeners {
		open = append(open, l)
	}
	for c := range n.conns {
		open = append(open, c)
	}
	n.mu.Unlock()

	for _, c := range open {
		_ = c.Close() // fails only if its owner closed it meanwhile
	}
	n.serving.Wait()
}

// resolve gives each host name an address the first time that it is seen.
func (n *Network) resolve(addr string) (netip.AddrPort, error) {
	if !strings.Contains(addr, ":") {
		addr += ":80"
	}
	host, service, err := net.SplitHostPort(addr)
	if err != nil {
		return netip.AddrPort{}, err
	}
	port, err := strconv.ParseUint(service, 10, 16)
	if err != nil {
		return netip.AddrPort{}, &net.AddrError{Err: "invalid port", Addr: addr}
	}
	if ip, err := netip.ParseAddr(host); err == nil {
		return netip.AddrPortFrom(ip, uint16(port)), nil
	}

	host = strings.ToLower(host)
	n.mu.Lock()
	defer n.mu.Unlock()
	if _, known := n.hosts[host]; !known {
		n.lastHost = n.lastHost.Next()
		n.hosts[host] = n.lastHost
	}
	return netip.AddrPortFrom(n.hosts[host], uint16(port)), nil
}

// ephemeral returns the next port in rotation. The caller holds n.mu.
func (n *Network) ephemeral(ip netip.Addr) netip.AddrPort {
	port := firstEphemeralPort + n.portsGiven%ephemeralPorts
	n.portsGiven++
	return netip.AddrPortFrom(ip, uint16(port))
}

func (n *Network) forget(c *conn) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.conns, c)
}
