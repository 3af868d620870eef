package idempotency

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/curfew-go/curfew"
)

// A Guard runs work once for each key. It is safe for concurrent use.
type Guard struct {
	store   Store
	options Options
	claims  *curfew.Dependency // only claims pass a breaker: work that has run is always worth recording
	tickets *curfew.Gate
	running sync.Map     // of id to *run, for the keys that this guard owns
	backlog atomic.Int32 // results that wait for the store to come back
}

// New returns a guard that keeps its records in store. It panics if store is
// nil or o is not valid.
func New(store Store, o Options) *Guard {
	if err := cmp.Or(require(store != nil, "the store", store, "must be set"), o.Validate()); err != nil {
		panic(err)
	}
	o = o.withDefaults()
	return &Guard{store: store, options: o, tickets: newTicketGate(), claims: curfew.NewDependency("the idempotency store", curfew.Policy{
		Timeout: o.StoreTimeout,
		Logger:  o.Logger,
		Classify: func(err error) curfew.Outcome {
			if errors.Is(err, ErrFull) {
				return curfew.OutcomeAbandoned // a full store still replays, so its breaker stays closed
			}
			return 0
		},
	})}
}

// A Request identifies an operation. No field reaches the store, except as part
// of a digest.
type Request struct {
	// Key is the idempotency key: 1 to 255 printable ASCII characters.
	Key string

	// Fingerprint is all that makes the operation what it is, such as a method
	// and its arguments, or a hash of them. The key is refused with any other.
	Fingerprint string

	// Caller names who asks, such as an account. Each caller has its own keys.
	Caller string

	// Credentials stand in where Caller is empty. The key is refused with any
	// others, which could be a stranger's or a refreshed token.
	Credentials string
}

// A Result is what the work for a key gave.
type Result struct {
	// Value is what the work returned, even along with an error. It is nil if
	// there is no answer to pass on; the error then says why.
	Value []byte

	// Replayed says that the work ran for an earlier request, not for this one.
	Replayed bool
}

// Do runs work unless that has been done for req's key, and returns its value
// and its error. A duplicate gets the same value, with [ErrFailed] in place of
// an error. So an answer that duplicates must see, such as "declined", belongs
// in the value. The other errors are those declared with [ErrBadKey].
//
// work runs on the caller's goroutine. Its context has the values of ctx but
// ends at [Options].Timeout, so that a caller who leaves cannot stop it halfway.
//
// Work that fails, times out or panics may have had its effect, so it is not
// run again, unless it has called [NotRun] or uses a [Transaction]. A panic
// reaches the caller.
func (g *Guard) Do(ctx context.Context, req Request, work func(context.Context) ([]byte, error)) (Result, error) {
	return g.do(ctx, req, g.detach, work)
}

func (g *Guard) do(ctx context.Context, req Request, detach detacher, work func(context.Context) ([]byte, error)) (Result, error) {
	if !validKey(req.Key) {
		return Result{}, ErrBadKey
	}
	sum := digest(g.options.Namespace, req.Caller, req.Key)
	id, claim := hex.EncodeToString(sum[:]), newClaim(req)
	giveUp := time.Now().Add(g.patience(ctx))

	for pause := firstPoll; ; pause = min(2*pause, slowestPoll) {
		asked := time.Now()
		current, ended, err := g.claim(ctx, id, claim)
		if err != nil {
			return Result{}, err
		}
		if bytes.Equal(current, claim) {
			return g.newRun(id, claim).do(ctx, asked, detach, work)
		}
		result, err := current.answer(claim)
		wait := time.Until(giveUp)
		if !errors.Is(err, ErrInProgress) || wait <= 0 {
			return result, err
		}
		if ended == nil {
			wait = min(wait, pause)
		}
		if !sleep(ctx, wait, ended) {
			return result, err
		}
	}
}

// The pauses between looks at a key that another process owns, or at a store
// that is down.
const (
	firstPoll   = 5 * time.Millisecond
	slowestPoll = 250 * time.Millisecond
)

// patience returns how long a duplicate may wait and still be answered in time.
func (g *Guard) patience(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return min(g.options.Wait, time.Until(deadline)/10*9)
	}
	return g.options.Wait
}

// claim tries to take id, and returns the record that id has now. If that is
// the claim of another run of g, the channel is closed when that run ends.
func (g *Guard) claim(ctx context.Context, id string, claim record) (record, <-chan struct{}, error) {
	// This holds even if the store has let the lease lapse.
	if found, ok := g.running.Load(id); ok {
		owner := found.(*run)
		return owner.claim, owner.ended, nil
	}
	current, err := curfew.DoIdempotent(ctx, g.claims, func(ctx context.Context) ([]byte, error) {
		return g.store.Claim(ctx, id, claim, g.options.Lease)
	})
	if err == nil {
		return current, nil, nil
	}
	if failure, ok := errors.AsType[*curfew.Error](err); ok && failure.MayHaveRun && !errors.Is(err, ErrFull) {
		go g.release(ctx, id, claim) // it may have been stored, and would hold up the retry
	}
	return nil, nil, unavailable(err)
}

// release frees id. If that fails, the lease does it later.
func (g *Guard) release(ctx context.Context, id string, claim record) {
	ctx, cancel := g.storeContext(ctx)
	defer cancel()
	_ = g.store.Release(ctx, id, claim)
}

// storeContext returns the context for an operation that is due whatever has
// become of the caller.
func (g *Guard) storeContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return curfew.Detach(ctx, g.options.StoreTimeout)
}

func (g *Guard) logger() *slog.Logger { return cmp.Or(g.options.Logger, slog.Default()) }

// sleep waits for d or for wake, and reports true unless ctx ends first.
func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
