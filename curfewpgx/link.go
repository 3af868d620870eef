package curfewpgx

import (
	"bytes"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/curfew-go/curfew"
)

const (
	// minGrace and maxGrace bound how long past its deadline a call waits for
	// the server to confirm that the statement has stopped.
	minGrace = 100 * time.Millisecond
	maxGrace = time.Second

	// recancel is the first pause between cancel requests. The server ignores
	// one that overtakes its statement.
	recancel = 20 * time.Millisecond
)

// A link is the socket of a connection. It reports the progress of a transfer,
// and stops the running statement when a context ends.
//
// By default pgx closes the connection then, and the pool churns just when the
// server is slow. Its own alternative pauses for 100 ms, for a race that a link
// avoids by waiting until the server has dealt with the cancel request.
type link struct {
	net.Conn
	pg    *pgconn.PgConn
	grace time.Duration
	std   *stdlib.Conn // pgx's driver for database/sql, once the connection has served that

	calling atomic.Bool                    // a session holds it
	reader  atomic.Pointer[curfew.Attempt] // whose results are being read
	reading atomic.Bool                    // and that waits for the server
	writer  atomic.Pointer[curfew.Attempt] // whose rows are being copied
	severed atomic.Bool                    // closed behind pgx's back

	mu       sync.Mutex
	watchers int // whose contexts have ended
	stopped  chan struct{}
	stopping sync.WaitGroup
}

// installLink puts a link under the connection that config is about to make.
func installLink(config *pgconn.Config) {
	start, theirs, theirHandler := time.Now(), config.AfterNetConnect, config.BuildContextWatcherHandler
	config.AfterNetConnect = func(ctx context.Context, config *pgconn.Config, conn net.Conn) (net.Conn, error) {
		if theirs != nil {
			var err error
			if conn, err = theirs(ctx, config, conn); err != nil || conn == nil {
				return conn, err
			}
		}
		return &link{Conn: conn}, nil
	}
	config.BuildContextWatcherHandler = func(pg *pgconn.PgConn) ctxwatch.Handler {
		// A cancel request needs a handshake much like the one that has just ended.
		l := pg.Conn().(*link)
		l.pg, l.grace = pg, min(minGrace+time.Since(start), maxGrace)
		return &canceler{link: l, theirs: theirHandler(pg)}
	}
}

// A canceler leaves what is not a call to pgx's own handler. A cancel request
// would not end a wait for a notification, for one.
type canceler struct {
	link   *link
	theirs ctxwatch.Handler
	active ctxwatch.Handler
}

func (c *canceler) HandleCancel(ctx context.Context) {
	if c.active = c.theirs; c.link.calling.Load() {
		c.active = c.link
	}
	c.active.HandleCancel(ctx)
}

func (c *canceler) HandleUnwatchAfterCancel() { c.active.HandleUnwatchAfterCancel() }

func linkOf(conn *pgx.Conn) *link { return conn.PgConn().Conn().(*link) }

// NetConn returns the wrapped connection, as [crypto/tls.Conn] does.
func (l *link) NetConn() net.Conn { return l.Conn }

func (l *link) Read(p []byte) (int, error) {
	if a := l.reader.Load(); a != nil {
		l.reading.Store(true)
		defer l.reading.Store(false)
		a.Reading(true)
		defer a.Reading(false)
	}
	return l.Conn.Read(p)
}

// copyDone is the message that ends a COPY. pgx writes it on its own.
var copyDone = []byte{'c', 0, 0, 0, 4}

func (l *link) Write(p []byte) (int, error) {
	n, err := l.Conn.Write(p)
	if a := l.writer.Load(); a != nil && err == nil {
		a.Sent()
		if bytes.Equal(p, copyDone) {
			a.Enter(curfew.PhaseFirstByte) // triggers and constraints are no stall
		}
	}
	return n, err
}

// HandleCancel implements [ctxwatch.Handler].
func (l *link) HandleCancel(context.Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.watchers++; l.watchers > 1 {
		return
	}
	l.stopped = make(chan struct{})
	l.stopping.Go(func() {
		if !l.cancelUntil(l.stopped) {
			l.severed.Store(true)
			_ = l.Close()
		}
	})
}

// HandleUnwatchAfterCancel implements [ctxwatch.Handler].
func (l *link) HandleUnwatchAfterCancel() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.watchers--; l.watchers == 0 {
		close(l.stopped)
		l.stopping.Wait()
	}
}

// cancelUntil asks the server to stop until it has. It reports whether the
// connection is fit for reuse, which it is not while a request is on its way:
// that could stop the next statement.
func (l *link) cancelUntil(stopped <-chan struct{}) bool {
	ctx, cancel := context.WithTimeout(context.Background(), l.grace)
	defer cancel()
	for pause := recancel; ; pause *= 2 {
		if l.pg.CancelRequest(ctx) != nil || ctx.Err() != nil {
			return false
		}
		select {
		case <-stopped:
			return true
		case <-ctx.Done():
			return false
		case <-time.After(pause):
		}
	}
}
