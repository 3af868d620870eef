package curfewtest

import (
	"net"
	"net/netip"
	"sync"
)

// A listener holds connections until they are accepted. As with TCP, a dial
// succeeds before then. The network's mutex guards it.
type listener struct {
	network *Network
	at      netip.AddrPort
	addr    *net.TCPAddr

	changed sync.Cond
	backlog []*conn
	closed  bool
}

func newListener(n *Network, at netip.AddrPort) *listener {
	l := &listener{network: n, at: at, addr: net.TCPAddrFromAddrPort(at)}
	l.changed.L = &n.mu
	return l
}

// enqueue offers c to Accept. The caller holds the network's mutex.
func (l *listener) enqueue(c *conn) {
	l.backlog = append(l.backlog, c)
	l.changed.Signal()
}

func (l *listener) Accept() (net.Conn, error) {
	l.network.mu.Lock()
	defer l.network.mu.Unlock()
	for len(l.backlog) == 0 && !l.closed {
		l.changed.Wait()
	}
	if l.closed {
		return nil, opError("accept", l.addr, net.ErrClosed)
	}
	c := l.backlog[0]
	l.backlog[0] = nil
	l.backlog = l.backlog[1:]
	return c, nil
}

// Close resets the connections that were never accepted.
func (l *listener) Close() error {
	l.network.mu.Lock()
	defer l.network.mu.Unlock()
	if l.closed {
		return opError("close", l.addr, net.ErrClosed)
	}
	l.closed = true
	delete(l.network.listeners, l.at)
	for _, c := range l.backlog {
		c.shut(true)
		delete(l.network.conns, c)
	}
	l.backlog = nil
	l.changed.Broadcast()
	return nil
}

func (l *listener) Addr() net.Addr { return l.addr }
