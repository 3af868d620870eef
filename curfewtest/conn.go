package curfewtest

import (
	"io"
	"net"
	"sync/atomic"
	"time"
)

// A conn is one end of a connection: a stream in each direction.
type conn struct {
	network       *Network
	local, remote *net.TCPAddr
	in, out       *stream
	noLinger      atomic.Bool
	closed        atomic.Bool
}

func newConnPair(n *Network, from, to *net.TCPAddr) (client, server *conn) {
	up, down := newStream(), newStream()
	client = &conn{network: n, local: from, remote: to, in: down, out: up}
	server = &conn{network: n, local: to, remote: from, in: up, out: down}
	return client, server
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.in.read(p)
	return n, c.wrap("read", err)
}

func (c *conn) Write(p []byte) (int, error) {
	n, err := c.out.write(p)
	return n, c.wrap("write", err)
}

func (c *conn) Close() error {
	if c.closed.Swap(true) {
		return c.wrap("close", net.ErrClosed)
	}
	c.shut(c.noLinger.Load())
	c.network.forget(c)
	return nil
}

// shut closes both streams. Unread data resets the connection even unasked,
// which is how a peer learns that what it sent was lost.
func (c *conn) shut(reset bool) {
	reset = c.in.closeRead(reset)
	c.out.closeWrite(reset)
}

// CloseWrite gives the peer an EOF, and leaves the other direction open.
func (c *conn) CloseWrite() error {
	return c.ifOpen("close", func() { c.out.closeWrite(false) })
}

// SetLinger with 0 makes Close reset the connection.
func (c *conn) SetLinger(sec int) error {
	return c.ifOpen("set", func() { c.noLinger.Store(sec == 0) })
}

func (c *conn) SetDeadline(t time.Time) error {
	if err := c.SetReadDeadline(t); err != nil {
		return err
	}
	return c.SetWriteDeadline(t)
}

func (c *conn) SetReadDeadline(t time.Time) error {
	return c.ifOpen("set", func() { c.in.setDeadline(&c.in.readBy, t) })
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	return c.ifOpen("set", func() { c.out.setDeadline(&c.out.writeBy, t) })
}

func (c *conn) LocalAddr() net.Addr  { return c.local }
func (c *conn) RemoteAddr() net.Addr { return c.remote }

func (c *conn) ifOpen(op string, do func()) error {
	if c.closed.Load() {
		return c.wrap(op, net.ErrClosed)
	}
	do()
	return nil
}

func (c *conn) wrap(op string, err error) error {
	if err == nil || err == io.EOF { //nolint:errorlint // a stream returns a bare EOF, and so must Read
		return err
	}
	return &net.OpError{Op: op, Net: "tcp", Source: c.local, Addr: c.remote, Err: err}
}
