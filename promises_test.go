package curfew_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/curfew-go/curfew"
)

func drawPolicy(t *rapid.T) curfew.Policy {
	span := func(name string) time.Duration {
		return rapid.SampledFrom([]time.Duration{0, 0, 10 * ms, 200 * ms, 3 * time.Second}).Draw(t, name)
	}
	p := curfew.Policy{
		Timeout:        span("timeout"),
		AttemptTimeout: span("attemptTimeout"),
		MaxWait:        span("maxWait"),
		MaxConcurrent:  rapid.IntRange(0, 8).Draw(t, "maxConcurrent"),
		Retry:          curfew.Retry{Attempts: rapid.IntRange(0, 6).Draw(t, "attempts"), Pause: span("pause")},
		Breaker:        curfew.Breaker{Off: rapid.Bool().Draw(t, "breakerOff")},
	}
	if rapid.Bool().Draw(t, "limited") {
		p.RateLimit = &curfew.RateLimit{PerSecond: 100, Burst: 5}
	}
	if rapid.Bool().Draw(t, "hedged") {
		p.Hedge = &curfew.Hedge{Delay: span("hedgeDelay")}
	}
	return p
}

// A chaos is a dependency that does anything, and knows what it really did.
type chaos struct {
	seed     uint64
	attempts atomic.Int32
	effects  atomic.Int32
}

func (c *chaos) run(ctx context.Context) (int, error) {
	random := rand.New(rand.NewPCG(c.seed, uint64(c.attempts.Add(1))))
	ending := []fn{
		returning(curfew.NotRun(errBoom)), succeed, succeed, fail, hang,
		returning(curfew.Permanent(errBoom)), returning(curfew.RetryAfter(errBoom, 100*ms)),
		func(context.Context) (int, error) { panic(errBoom) },
	}
	choice := random.IntN(len(ending))
	if choice > 0 {
		c.effects.Add(1)
	}
	return after(time.Duration(random.IntN(50))*ms, ending[choice])(ctx)
}

// checkCall makes one random call, and holds it to promises 1 and 3.
func checkCall(t *rapid.T, d *curfew.Dependency, seed uint64) {
	random, c := rand.New(rand.NewPCG(seed, 0)), &chaos{seed: seed}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	limit, patience := d.Policy().Timeout, time.Duration(1+random.IntN(400))*ms
	switch random.IntN(3) {
	case 0:
		defer time.AfterFunc(patience, cancel).Stop()
	case 1:
		ctx, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	default:
		patience = 15 * time.Second
	}
	if limit == 0 || patience < limit {
		limit = patience
	}

	var err error
	start, form := time.Now(), random.IntN(4)
	defer func() {
		if p := recover(); p != nil && p != any(errBoom) {
			panic(p)
		}
		if took := time.Since(start); took > limit {
			t.Errorf("a call with a limit of %v took %v", limit, took)
		}
		if safe := form%2 == 1; !safe && c.effects.Load() > 1 {
			t.Errorf("an operation that is not safe to repeat ran %d times", c.effects.Load())
		}
		if e, ok := errors.AsType[*curfew.Error](err); ok {
			if !e.MayHaveRun && c.effects.Load() > 0 || e.MayHaveRun == strings.Contains(e.Error(), "did not run") {
				t.Errorf("after %d effects: %v", c.effects.Load(), e)
			}
		}
	}()
	var release func()
	switch form {
	case 0:
		err = call(ctx, d, c.run)
	case 1:
		err = callIdempotent(ctx, d, c.run)
	case 2:
		_, release, err = curfew.Open(ctx, d, c.run)
		release()
	default:
		_, release, err = curfew.OpenIdempotent(ctx, d, c.run)
		release()
	}
}

// The bubble itself fails the test if a goroutine is left behind.
func TestPromisesHoldUnderRandomFaults(t *testing.T) {
	const calls = 200
	rapid.Check(t, func(t *rapid.T) {
		policy, seed := drawPolicy(t), rapid.Uint64().Draw(t, "seed")
		gap := time.Duration(rapid.IntRange(0, 20).Draw(t, "gap")) * ms
		rapid.SyncTest(t, func(t *rapid.T) {
			var wg sync.WaitGroup
			d := curfew.NewDependency("d", policy)
			for i := range uint64(calls) {
				wg.Go(func() { checkCall(t, d, seed+i) })
				time.Sleep(gap)
				if i%50 == 0 {
					_ = d.SetPolicy(policy)
				}
			}
			wg.Wait()
			time.Sleep(time.Minute)

			s := d.Stats()
			if s.InFlight != 0 || s.Waiting != 0 || s.Calls != calls || s.Breaker == curfew.BreakerHalfOpen {
				t.Errorf("after %d calls: %+v", calls, s)
			}
			if s.Retries > 10+calls/10 || s.Hedges > 10+calls/20 {
				t.Errorf("%d calls made %d retries and %d hedges", calls, s.Retries, s.Hedges)
			}
		})
	})
}
