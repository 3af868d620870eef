// Package redisstore keeps idempotency records in Redis.
//
// A record that Redis loses is a key that runs again. Set maxmemory-policy to
// noeviction, and turn on the append-only file. A failover can still lose the
// latest records, since replication is asynchronous.
package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/curfew-go/curfew/idempotency"
)

// Options configures a [Store]. The zero value is ready to use.
type Options struct {
	// Prefix begins the name of every key. Empty means "curfew:idempotency:".
	Prefix string
}

// A Store is an [idempotency.Store] with one Redis key for each record.
type Store struct {
	client redis.Scripter
	prefix string
	own    *redis.Client // the one that Open made, or nil
}

var _ idempotency.Store = (*Store)(nil)

// New returns a store that uses client, which may be that of a cluster. Set
// ContextTimeoutEnabled on it, or no deadline reaches its sockets.
func New(client redis.Scripter, o Options) *Store {
	return &Store{client: client, prefix: cmp.Or(o.Prefix, "curfew:idempotency:")}
}

// Open connects to a URL such as "redis://host:6379/0", and returns a store
// with a client of its own. It refuses a server that is set to evict keys.
func Open(ctx context.Context, redisURL string, o Options) (*Store, error) {
	config, err := redis.ParseURL(redisURL)
	if _, quotesURL := errors.AsType[*url.Error](err); quotesURL {
		return nil, errors.New("redisstore: the URL is malformed") // it may hold a password
	}
	if err != nil {
		return nil, fmt.Errorf("redisstore: %w", err)
	}
	config.ContextTimeoutEnabled = true
	config.MaxRetries, config.DialerRetries = -1, 1 // the guard retries, within its budget

	client := redis.NewClient(config)
	if err := check(ctx, client); err != nil {
		_ = client.Close()
		return nil, err
	}
	s := New(client, o)
	s.own = client
	return s, nil
}

// check returns an error unless the server answers, and keeps what it is given.
func check(ctx context.Context, client *redis.Client) error {
	if err := client.Ping(ctx).Err(); err != nil {
		return fmt.Errorf("redisstore: connecting: %w", err)
	}
	memory := client.InfoMap(ctx, "memory").Val()["Memory"] // empty where INFO is not allowed
	if policy := memory["maxmemory_policy"]; policy != "" && policy != "noeviction" && memory["maxmemory"] != "0" {
		return fmt.Errorf("redisstore: the server's maxmemory-policy is %s, but must be noeviction: an evicted key would run again", policy)
	}
	return nil
}

// Close closes the client that [Open] made. One given to [New] stays open.
func (s *Store) Close() error {
	if s.own == nil {
		return nil
	}
	return s.own.Close()
}

var (
	claimScript = redis.NewScript(`
		local current = redis.call('GET', KEYS[1])
		if current then return current end
		redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
		return ARGV[1]`)

	// A full server refuses a SET, but not in a script that has already written.
	// So the PEXPIRE lets work that has begun be recorded.
	completeScript = redis.NewScript(`
		local current = redis.call('GET', KEYS[1])
		if current and current ~= ARGV[1] and current ~= ARGV[2] then return 0 end
		redis.call('PEXPIRE', KEYS[1], ARGV[3])
		redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3])
		return 1`)

	releaseScript = redis.NewScript(`
		if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
		return redis.call('DEL', KEYS[1])`)
)

// Claim implements [idempotency.Store].
func (s *Store) Claim(ctx context.Context, id string, claim []byte, lease time.Duration) ([]byte, error) {
	current, err := s.run(ctx, claimScript, id, claim, lease.Milliseconds()).Text()
	if redis.IsOOMError(err) {
		err = fmt.Errorf("%w: %w", idempotency.ErrFull, err)
	}
	return []byte(current), err
}

// Renew implements [idempotency.Store].
func (s *Store) Renew(ctx context.Context, id string, claim []byte, lease time.Duration) (bool, error) {
	return s.Complete(ctx, id, claim, claim, lease)
}

// Complete implements [idempotency.Store].
func (s *Store) Complete(ctx context.Context, id string, claim, result []byte, retention time.Duration) (bool, error) {
	return s.run(ctx, completeScript, id, claim, result, retention.Milliseconds()).Bool()
}

// Release implements [idempotency.Store].
func (s *Store) Release(ctx context.Context, id string, claim []byte) error {
	return s.run(ctx, releaseScript, id, claim).Err()
}

// run sends the whole of a script, which is short: its hash alone would cost a
// second round trip after each restart or failover.
func (s *Store) run(ctx context.Context, script *redis.Script, id string, args ...any) *redis.Cmd {
	return script.Eval(ctx, s.client, []string{s.prefix + id}, args...)
}
