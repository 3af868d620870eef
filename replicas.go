package curfew

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/curfew-go/curfew/internal/balance"
	"github.com/curfew-go/curfew/internal/clock"
)

const (
	maxReplicas    = 10_000
	defaultRefresh = 10 * time.Second

	// earlyRefresh is the least time between lookups while something is amiss.
	earlyRefresh = time.Second
)

// Replicas gives the addresses of a dependency, from one of three sources.
//
// Each attempt goes to a replica with little load and low latency. One that
// fails is left out and probed until it answers, and if all fail, all are used.
type Replicas struct {
	// Addresses is a fixed list. For HTTP each is a "host:port".
	Addresses []string

	// DNS is a "name:port" whose A and AAAA records are the replicas.
	DNS string

	// Lookup returns the addresses from elsewhere, such as a registry.
	Lookup func(context.Context) ([]string, error)

	// Refresh is how old the addresses from DNS or Lookup may grow before a call
	// has them looked up again. Only the first calls wait for that; if a lookup
	// fails or finds none, the old ones stay. Zero means 10 seconds, and sooner
	// when a replica cannot be reached.
	Refresh time.Duration
}

// Validate returns an error that names the first wrong field, if there is one.
func (r Replicas) Validate() error {
	c := checker{prefix: "Replicas."}
	c.require(len(r.Addresses) <= maxReplicas, "Addresses", fmt.Sprint("a list of ", len(r.Addresses)), "must hold at most 10,000")
	if i := slices.Index(r.Addresses, ""); i >= 0 {
		c.require(false, fmt.Sprintf("Addresses[%d]", i), "empty", "must be an address")
	}
	if r.DNS != "" {
		name, port, err := net.SplitHostPort(r.DNS)
		c.require(err == nil && name != "" && port != "", "DNS", r.DNS, `must be a "name:port"`)
		c.require(len(r.Addresses) == 0, "DNS", r.DNS, "cannot be used together with Addresses")
	}
	c.require(r.Lookup == nil || r.DNS == "" && len(r.Addresses) == 0, "Lookup", "set", "cannot be used together with Addresses or DNS")
	c.duration("Refresh", r.Refresh)
	return c.err
}

// SetReplicas spreads d's attempts over r, or returns an error if r is not
// valid. Addresses that stay keep their record. The zero Replicas removes all.
// A function given to [Do] learns its address from [Replica].
func (d *Dependency) SetReplicas(r Replicas) error {
	if err := r.Validate(); err != nil {
		return err
	}
	d.updating.Lock()
	defer d.updating.Unlock()
	next := &replicaSet{Set: new(balance.Set), lookup: r.Lookup, refresh: cmp.Or(r.Refresh, defaultRefresh)}
	if r.DNS != "" {
		next.lookup = func(ctx context.Context) ([]string, error) { return lookupDNS(ctx, r.DNS) }
	}
	if old := d.replicas.Load(); old != nil {
		old.retire()
		next.Set = old.Set
		next.known.Store(old.known.Load())
	}
	if len(r.Addresses) > 0 {
		next.Update(r.Addresses)
		next.known.Store(true)
	} else if next.lookup == nil {
		next = nil
	}
	d.replicas.Store(next)
	return nil
}

func lookupDNS(ctx context.Context, service string) ([]string, error) {
	name, port, _ := net.SplitHostPort(service) // validated
	addresses, err := net.DefaultResolver.LookupHost(ctx, name)
	for i, ip := range addresses {
		addresses[i] = net.JoinHostPort(ip, port)
	}
	return addresses, err
}

// Replica returns the address chosen for the attempt that ctx belongs to, or ""
// if its dependency has no replicas.
func Replica(ctx context.Context) string {
	if a := scopeOf(ctx).outer; a != nil {
		return a.Replica()
	}
	return ""
}

// Replica returns the address to send the attempt to, or "" for the usual one.
func (a *Attempt) Replica() string {
	if a.replica == nil {
		return ""
	}
	return a.replica.Address
}

// ReplicaStats is a snapshot of one replica.
type ReplicaStats struct {
	Address  string
	LeftOut  bool // it gets only probes, unless all are left out
	InFlight int
	Latency  time.Duration // the recent geometric mean
}

// A replicaSet keeps a balance.Set up to date.
type replicaSet struct {
	*balance.Set
	lookup  func(context.Context) ([]string, error)
	refresh time.Duration
	known   atomic.Bool  // the set is not empty
	due     atomic.Int64 // a clock.Instant: when to look up again
	log     throttle

	mu       sync.Mutex
	lookedAt clock.Instant
	looking  chan struct{} // closed when the lookup under way ends
	err      error         // of the latest lookup
	retired  bool
}

func (rs *replicaSet) retire() {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.retired = true
}

// awaitReplicas starts a lookup if one is due, and waits for it if there are no
// addresses yet.
func (c *call) awaitReplicas() *Error {
	rs := c.replicas
	if rs.lookup == nil || rs.known.Load() && int64(c.now) < rs.due.Load() {
		return nil
	}
	if done := rs.startLookup(c.now, c.d.name, c.s.Logger); done != nil && !rs.known.Load() {
		timer := time.NewTimer(c.left())
		defer timer.Stop()
		select {
		case <-done:
		case <-timer.C:
		case <-c.ctx.Done():
		}
		if c.now = clock.Now(); c.ctx.Err() != nil || c.left() <= 0 {
			return c.interruption(PhaseConnect)
		}
	}
	if rs.known.Load() {
		return nil
	}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return &Error{Reason: ReasonFailed, Phase: PhaseConnect, Err: rs.err}
}

// startLookup returns the end of the lookup under way, or nil if none is due.
func (rs *replicaSet) startLookup(now clock.Instant, name string, log *slog.Logger) <-chan struct{} {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.looking != nil || int64(now) < rs.due.Load() {
		return rs.looking
	}
	rs.looking = make(chan struct{})
	rs.due.Store(int64(clock.Never))
	go func() {
		// It serves every caller, so it takes nothing from the context of one.
		ctx, cancel := context.WithTimeout(context.Background(), defaultTimeout)
		defer cancel()
		if err := rs.finishLookup(rs.lookup(ctx)); err != nil {
			rs.log.warn(ctx, log, clock.Now(), "curfew: lookup failed", func() []slog.Attr {
				return []slog.Attr{slog.String("dependency", name), slog.String("error", withoutSecrets(err.Error()))}
			})
		}
	}()
	return rs.looking
}

func (rs *replicaSet) finishLookup(addresses []string, err error) error {
	if err == nil && len(addresses) == 0 {
		err = errors.New("none was found")
	}
	err = cmp.Or(err, Replicas{Addresses: addresses}.Validate())
	rs.mu.Lock()
	defer rs.mu.Unlock()
	wait := rs.refresh
	if rs.err = nil; err != nil {
		rs.err, wait = fmt.Errorf("looking up its replicas: %w", err), min(wait, earlyRefresh)
	} else if !rs.retired || !rs.known.Load() && len(rs.States()) == 0 {
		rs.Update(addresses) // a retired one still owes its waiting calls an address
	}
	rs.known.Store(rs.known.Load() || err == nil)
	rs.lookedAt = clock.Now()
	rs.due.Store(int64(rs.lookedAt.Add(wait)))
	close(rs.looking)
	rs.looking = nil
	return rs.err
}

// hurry brings the next lookup forward, since the addresses may have changed.
func (rs *replicaSet) hurry() {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.looking == nil {
		rs.due.Store(min(rs.due.Load(), int64(rs.lookedAt.Add(earlyRefresh))))
	}
}

// pickReplica chooses the replica of the call's next attempt.
func (c *call) pickReplica() *balance.Replica {
	r := c.replicas.Pick(c.now, c.tried[:c.triedCount])
	c.tried[min(c.triedCount, len(c.tried)-1)] = r
	c.triedCount = min(c.triedCount+1, len(c.tried))
	return r
}

// canMove reports whether the next attempt would go to a fresh replica.
func (c *call) canMove() bool {
	return c.replicas != nil && c.replicas.HasOther(c.tried[:c.triedCount])
}

// rateReplica tells the attempt's replica what became of it.
func (a *Attempt) rateReplica(r *result, took time.Duration) {
	how := balance.Unrelated
	switch {
	case r.Outcome == OutcomeAnswered:
		how = balance.Answered
	case r.reason == ReasonCanceled:
		how = balance.CutShort
	case r.Outcome == OutcomeAbandoned, r.Late:
	case r.Outcome == OutcomeRefused:
		how = balance.Refused
	case r.reason == ReasonTimeout:
		how = balance.TimedOut
	case r.Outcome == OutcomeNotRun:
		how = balance.Unreachable
	default:
		how = balance.Failed
	}
	a.replica.End(r.at, how, took)
	if rs := a.d.replicas.Load(); rs != nil && r.Outcome == OutcomeNotRun {
		rs.hurry()
	}
}
