package curfewpgx

import (
	"cmp"
	"context"
	"database/sql/driver"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/internal/clock"
	"github.com/curfew-go/curfew/internal/lookout"
)

// A Pool is a [pgxpool.Pool] under a [curfew.Policy]. Each statement is one
// call. It is safe for concurrent use.
type Pool struct {
	pool       *pgxpool.Pool
	connector  driver.Connector // lends the connections of pool to database/sql
	dependency *curfew.Dependency
	lookout    lookout.Lookout
	lastLoss   atomic.Int64 // the clock.Instant at which a connection was last found dead
}

// New returns a pool for a connection string as [pgxpool.ParseConfig] reads it.
// It does not wait for a connection. It panics if policy is not valid.
func New(ctx context.Context, connString string, policy curfew.Policy) (*Pool, error) {
	config, err := pgxpool.ParseConfig(connString)
	if err != nil {
		return nil, err
	}
	return NewWithConfig(ctx, config, policy)
}

// NewWithConfig is like [New] for a parsed configuration, which it copies. Its
// hooks and tracer are kept, but BuildContextWatcherHandler applies only to
// what is done through [Pool.Unwrap].
func NewWithConfig(ctx context.Context, config *pgxpool.Config, policy curfew.Policy) (*Pool, error) {
	config = config.Copy()
	server := config.ConnConfig
	name := net.JoinHostPort(server.Host, strconv.Itoa(int(server.Port))) + "/" + server.Database
	p := &Pool{dependency: curfew.NewDependency(name, policy)}
	if server.ConnectTimeout == 0 {
		server.ConnectTimeout = max(abandonedDial, policy.ConnectTimeout+time.Second)
	}
	config.PingTimeout = cmp.Or(config.PingTimeout, deadPing)
	config.BeforeConnect = beforeConnect(config.BeforeConnect)
	config.ShouldPing = p.shouldPing(config.ShouldPing)

	var err error
	if p.pool, err = pgxpool.NewWithConfig(ctx, config); err != nil {
		return nil, err
	}
	p.connector = stdlib.GetPoolConnector(p.pool)
	return p, nil
}

// A dial or a ping outlives its attempt, and takes up a place in the pool
// meanwhile. pgx would give the one two minutes, and the other one.
const (
	abandonedDial = 5 * time.Second
	deadPing      = time.Second
)

type connectHook = func(context.Context, *pgx.ConnConfig) error

func beforeConnect(theirs connectHook) connectHook {
	return func(ctx context.Context, config *pgx.ConnConfig) error {
		connecting(ctx)
		if theirs != nil {
			if err := theirs(ctx, config); err != nil {
				return err
			}
		}
		installLink(&config.Config)
		return nil
	}
}

type pingHook = func(context.Context, pgxpool.ShouldPingParams) bool

func (p *Pool) shouldPing(theirs pingHook) pingHook {
	if theirs == nil {
		theirs = func(_ context.Context, c pgxpool.ShouldPingParams) bool { return c.IdleDuration > time.Second }
	}
	return func(ctx context.Context, c pgxpool.ShouldPingParams) bool {
		ping := theirs(ctx, c) || linkOf(c.Conn).severed.Load() || p.lostWithin(c.IdleDuration)
		if ping {
			connecting(ctx) // a server that ignores the ping is not a full pool
		}
		return ping
	}
}

// lostWithin reports whether a connection was found dead in the last d. After
// a restart the idle ones are dead too, and each would cost a statement.
func (p *Pool) lostWithin(d time.Duration) bool {
	loss := clock.Instant(p.lastLoss.Load())
	return loss != 0 && clock.Now().Sub(loss) <= d
}

// Dependency returns the pool's dependency, to read its state, change its
// policy or force its breaker. It is named "host:port/database".
func (p *Pool) Dependency() *curfew.Dependency { return p.dependency }

// Unwrap returns pgx's pool, for its statistics and for work that is not a
// call, such as LISTEN. The policy does not apply to what is done with it.
func (p *Pool) Unwrap() *pgxpool.Pool { return p.pool }

// Close closes the connections, and waits for those in use.
func (p *Pool) Close() { p.pool.Close() }

func (p *Pool) session() *session { return &session{pool: p} }

// Ping checks that the server answers. It is safe to repeat.
func (p *Pool) Ping(ctx context.Context) error { return p.session().ping(ctx) }

// Exec is as [pgxpool.Pool.Exec].
func (p *Pool) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	return p.session().exec(ctx, nil, sql, args)
}

// Query is as [pgxpool.Pool.Query]. It waits for the first row, and the call
// lasts until the rows are closed.
func (p *Pool) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	return p.session().query(ctx, nil, sql, args)
}

// QueryRow is as [pgxpool.Pool.QueryRow].
func (p *Pool) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return p.session().queryRow(ctx, nil, sql, args)
}

// SendBatch is as [pgxpool.Pool.SendBatch]. The batch is one call, which lasts
// until its results are closed. Once sent, it is never repeated.
func (p *Pool) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	return p.session().sendBatch(ctx, nil, b)
}

// CopyFrom is as [pgxpool.Pool.CopyFrom]. Once begun, it is never repeated.
func (p *Pool) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, source pgx.CopyFromSource) (int64, error) {
	return p.session().copyFrom(ctx, nil, table, columns, source)
}

// Begin is [Pool.BeginTx] with the default options.
func (p *Pool) Begin(ctx context.Context) (pgx.Tx, error) { return p.BeginTx(ctx, pgx.TxOptions{}) }

// BeginTx is as [pgxpool.Pool.BeginTx]. Each statement of the transaction is a
// call of its own, and is never repeated. To have the whole transaction rerun
// after a conflict, use [Pool.Transact].
func (p *Pool) BeginTx(ctx context.Context, options pgx.TxOptions) (pgx.Tx, error) {
	s := p.session()
	t := &tx{s: s}
	err := s.do(ctx, step{harmless: true, pins: true}, func(ctx context.Context) (err error) {
		t.Tx, err = s.conn.BeginTx(ctx, options)
		return err
	})
	if err != nil {
		return nil, err
	}
	return t, nil
}

type idempotentKey struct{}

// Idempotent returns a context whose statements and transactions are safe to
// repeat, and so are repeated after a lost connection too. None is by default,
// since even a SELECT can call a function that writes.
func Idempotent(ctx context.Context) context.Context {
	return context.WithValue(ctx, idempotentKey{}, true)
}

func isIdempotent(ctx context.Context) bool { return ctx.Value(idempotentKey{}) != nil }
