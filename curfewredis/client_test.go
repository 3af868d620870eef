package curfewredis_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewredis"
	"github.com/curfew-go/curfew/internal/adaptertest"
	"github.com/curfew-go/curfew/internal/testserver"
)

var _ redis.UniversalClient = (*curfewredis.Client)(nil)

type pipelined func(*curfewredis.Client, context.Context, func(redis.Pipeliner) error) ([]redis.Cmder, error)

var pipelines = map[string]pipelined{
	"pipeline":    (*curfewredis.Client).Pipelined,
	"transaction": (*curfewredis.Client).TxPipelined,
}

// TestBehaviours sends each call as a command, in a pipeline and in a transaction.
func TestBehaviours(t *testing.T) {
	type sender func(context.Context, *curfewredis.Client, ...any) error
	senders := map[string]sender{
		"command": func(ctx context.Context, c *curfewredis.Client, args ...any) error { return c.Do(ctx, args...).Err() },
	}
	for name, run := range pipelines {
		senders[name] = func(ctx context.Context, c *curfewredis.Client, args ...any) error {
			cmds, err := run(c, ctx, func(p redis.Pipeliner) error { return p.Do(ctx, args...).Err() })
			if !errors.Is(cmds[0].Err(), err) {
				return fmt.Errorf("the command says %q, unlike its pipeline", cmds[0])
			}
			return err
		}
	}
	for name, send := range senders {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			adaptertest.Run(t, adaptertest.Adapter{
				Serve: func(t *testing.T) (string, func(string) int) {
					url := testserver.Redis(t)
					bare := bareClient(t, url)
					return url, func(id string) int { return counter(t, bare, id) }
				},
				Dial: func(t *testing.T, url string, p curfew.Policy) adaptertest.Client {
					c := newClient(t, optionsOf(t, url), p)
					return adaptertest.Client{
						Dependency: c.Dependency(),
						Read:       func(ctx context.Context, id string) error { return send(ctx, c, "EXISTS", id) },
						Write:      func(ctx context.Context, id string) error { return send(ctx, c, "INCR", id) },
						Miss: func(ctx context.Context) error {
							if err := send(ctx, c, "GET", "missing"); err != redis.Nil { //nolint:errorlint // Callers compare so.
								return fmt.Errorf("got %w, want redis.Nil itself", err)
							}
							return nil
						},
					}
				},
			})
		})
	}
}

// Case C50.
func TestAWriteWhoseReplyIsLostRunsOnce(t *testing.T) {
	r, ctx := newRig(t, curfew.Policy{}, func(o *redis.Options) { o.MaxRetries = 5 }), t.Context()
	r.proxy.Once(testserver.LoseReply, "alone")
	adaptertest.WantError(t, r.Incr(ctx, "alone").Err(), curfew.ReasonFailed, "may have run")
	r.wantCounter("alone", 1)

	for name, run := range pipelines {
		r.proxy.Once(testserver.LoseReply, name)
		cmds, err := run(r.Client, ctx, func(p redis.Pipeliner) error {
			p.Get(ctx, name)
			p.Incr(ctx, name)
			return nil
		})
		for _, err := range []error{err, cmds[0].Err(), cmds[1].Err()} {
			adaptertest.WantError(t, err, curfew.ReasonFailed, "may have run")
		}
		r.wantCounter(name, 1)
	}

	r.proxy.Once(testserver.LoseReply, "scripted")
	adaptertest.WantError(t, r.Eval(ctx, "return redis.call('incr', KEYS[1])", []string{"scripted"}).Err(), curfew.ReasonFailed, "may have run")
	r.wantCounter("scripted", 1)
	r.wantRetries(0)

	// go-redis alone does repeat it, so the fault is a real one.
	r.proxy.Once(testserver.LoseReply, "doubled")
	must(t, bareClient(t, r.proxy.URL()).Incr(ctx, "doubled").Err())
	r.wantCounter("doubled", 2)
}

func TestAnIdempotentWriteIsRepeated(t *testing.T) {
	r := newRig(t, curfew.Policy{})
	r.proxy.Once(testserver.LoseReply, "entry")
	must(t, r.Set(curfewredis.Idempotent(t.Context()), "entry", 7, 0).Err())
	r.wantCounter("entry", 7)
	r.wantRetries(1)
}

func TestAWriteIsRepeatedAfterALostHandshake(t *testing.T) {
	r := newRig(t, curfew.Policy{})
	r.proxy.Once(testserver.LoseReply, "select")
	c := newClient(t, optionsOf(t, r.proxy.URL()), curfew.Policy{})
	r.proxy.Once(testserver.LoseReply, "hello")
	must(t, c.Incr(t.Context(), "counter").Err())
	r.wantCounter("counter", 1)
	if s := c.Dependency().Stats(); s.Calls != 1 || s.Retries == 0 {
		t.Errorf("stats = %+v, want one call with a retry", s)
	}
}

// Case C51.
func TestTheDeadlineReachesTheSocket(t *testing.T) {
	r := newRig(t, curfew.Policy{})
	must(t, r.bare.Set(t.Context(), "slow", "stale", 0).Err())
	must(t, r.bare.Set(t.Context(), "next", "fresh", 0).Err())
	r.proxy.Delay(time.Second) // a call that sat this out would succeed
	ctx, cancel := context.WithTimeout(t.Context(), 25*time.Millisecond)
	defer cancel()
	adaptertest.WantError(t, r.Get(ctx, "slow").Err(), curfew.ReasonTimeout, "the caller's deadline")

	r.proxy.Heal()
	if got, err := r.Get(t.Context(), "next").Result(); got != "fresh" {
		t.Errorf("the next command got %q, %v", got, err)
	}
}

// Case C52.
func TestAnswersPassUnchanged(t *testing.T) {
	r, ctx := newRig(t, curfew.Policy{}), t.Context()
	must(t, r.bare.Set(ctx, "text", "a", 0).Err())
	for _, args := range [][]any{{"evalsha", strings.Repeat("0", 40), 0}, {"get", "missing"}, {"llen", "text"}} {
		want := r.bare.Do(ctx, args...).Err()
		for range 100 {
			if err := r.Do(ctx, args...).Err(); err != want || err == nil { //nolint:errorlint // It must not be wrapped.
				t.Fatalf("%v: got %v, want %v", args, err, want)
			}
		}
	}
	// A Script falls back to EVAL on NOSCRIPT.
	must(t, redis.NewScript("return 52").Run(ctx, r, nil).Err())
	r.wantRetries(0)
}

func TestEachCommandOfAPipelineKeepsItsAnswer(t *testing.T) {
	r, ctx := newRig(t, curfew.Policy{}), t.Context()
	must(t, r.bare.Set(ctx, "present", "here", 0).Err())
	for name, run := range pipelines {
		r.proxy.Once(testserver.LoseReply, "present")
		var missing, present *redis.StringCmd
		_, err := run(r.Client, ctx, func(p redis.Pipeliner) error {
			missing, present = p.Get(ctx, "missing"), p.Get(ctx, "present")
			return nil
		})
		if !errors.Is(err, redis.Nil) || !errors.Is(missing.Err(), redis.Nil) || present.Err() != nil || present.Val() != "here" {
			t.Errorf("%s: got %v, with %v and %v", name, err, missing, present)
		}
	}
	r.wantRetries(2)
}

func TestARejectedWriteIsRepeatedUnlessOthersRan(t *testing.T) {
	t.Parallel()
	url, ctx := testserver.PrivateRedis(t), t.Context()
	bare := bareClient(t, url)
	reject := func(replicas string) { must(t, bare.ConfigSet(ctx, "min-replicas-to-write", replicas).Err()) }
	c := newClient(t, optionsOf(t, url), curfew.Policy{OnEvent: func(_ context.Context, e curfew.Event) {
		if e.Kind == curfew.EventRetry {
			reject("0")
		}
	}})

	reject("1")
	must(t, c.Incr(ctx, "counter").Err())

	reject("1")
	cmds, err := c.Pipelined(ctx, func(p redis.Pipeliner) error {
		p.Incr(ctx, "counter")
		p.Publish(ctx, "news", "once")
		return nil
	})
	adaptertest.WantError(t, err, curfew.ReasonFailed, "NOREPLICAS", "may have run", "1 attempt")
	must(t, cmds[1].Err())

	// A script may give the same reply after it has written.
	reject("0")
	err = c.Eval(ctx, "redis.call('incr', KEYS[1]); return redis.error_reply('TRYAGAIN later')", []string{"counter"}).Err()
	adaptertest.WantError(t, err, curfew.ReasonFailed, "may have run", "1 attempt")
	if got := counter(t, bare, "counter"); got != 2 {
		t.Errorf("counter = %d, want 2", got)
	}
}

func TestAFullPoolIsAPoolTimeout(t *testing.T) {
	r := newRig(t, curfew.Policy{PoolTimeout: 10 * time.Millisecond}, func(o *redis.Options) { o.PoolSize = 1 })
	holder := r.Conn()
	defer holder.Close()
	must(t, holder.Ping(t.Context()).Err())
	for range 10 {
		adaptertest.WantError(t, r.Incr(t.Context(), "unsent").Err(), curfew.ReasonTimeout, "Policy.PoolTimeout", "did not run")
	}
	r.wantRetries(0)
}

func TestFirstByteTimeout(t *testing.T) {
	r := newRig(t, curfew.Policy{FirstByteTimeout: short})
	r.proxy.Once(testserver.Hang, "hung")
	adaptertest.WantError(t, r.Incr(t.Context(), "hung").Err(), curfew.ReasonTimeout, "Policy.FirstByteTimeout", "may have run")
}

func TestABlockIsAddedToThePolicysLimits(t *testing.T) {
	limit := 2 * short
	r := newRig(t, curfew.Policy{Timeout: limit, AttemptTimeout: limit, FirstByteTimeout: limit, StallTimeout: limit})
	ctx := t.Context()
	if err := r.Do(ctx, "BLPOP", "empty", 0.6).Err(); !errors.Is(err, redis.Nil) {
		t.Errorf("BLPOP: got %v, want redis.Nil", err)
	}
	time.AfterFunc(3*short, func() { r.bare.RPush(ctx, "jobs", "job") })
	if got, err := r.BLPop(ctx, 0, "jobs").Result(); err != nil || got[1] != "job" {
		t.Errorf("BLPOP without a timeout: got %q, %v", got, err)
	}
	r.proxy.Once(testserver.Hang, "silent")
	adaptertest.WantError(t, r.Do(ctx, "BLPOP", "silent", 0.1).Err(), curfew.ReasonTimeout, "500ms")
}

func TestLeavingABlockEndsItAndDoesNotBlameTheServer(t *testing.T) {
	r := newRig(t, curfew.Policy{Breaker: curfew.Breaker{FailuresInARow: 1}}, func(o *redis.Options) { o.ClientName = "leaver" })
	blocked := func() bool {
		clients, err := r.bare.ClientList(t.Context()).Result()
		must(t, err)
		for client := range strings.Lines(clients) {
			if strings.Contains(client, "name=leaver") && strings.Contains(client, "flags=b") {
				return true
			}
		}
		return false
	}
	ctx, cancel := context.WithTimeout(t.Context(), short)
	defer cancel()
	adaptertest.WantError(t, r.BLPop(ctx, time.Minute, "jobs").Err(), curfew.ReasonTimeout, "the caller's deadline")
	adaptertest.Eventually(t, "the server stops waiting", func() bool { return !blocked() })

	ctx, cancel = context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error, 1)
	go func() { result <- r.XRead(ctx, &redis.XReadArgs{Streams: []string{"events", "0"}}).Err() }()
	adaptertest.Eventually(t, "the server waits", blocked)
	cancel()
	adaptertest.WantError(t, <-result, curfew.ReasonCanceled)
	adaptertest.Eventually(t, "the server stops waiting", func() bool { return !blocked() })
	r.wantRetries(0)
}

func TestWatch(t *testing.T) {
	r, ctx := newRig(t, curfew.Policy{}), t.Context()
	increment := func(meanwhile func(*redis.Tx)) error {
		return r.Watch(ctx, func(tx *redis.Tx) error {
			meanwhile(tx)
			_, err := tx.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.Incr(ctx, "watched").Err() })
			return err
		}, "watched")
	}
	must(t, increment(func(*redis.Tx) {}))
	if err := increment(func(*redis.Tx) { r.bare.Incr(ctx, "watched") }); err != redis.TxFailedErr { //nolint:errorlint // Callers compare so.
		t.Errorf("got %v, want TxFailedErr itself", err)
	}

	// A retry on a new connection would go on without the WATCH.
	err := increment(func(tx *redis.Tx) {
		r.proxy.Once(testserver.LoseReply, "lost")
		adaptertest.WantError(t, tx.Get(ctx, "lost").Err(), curfew.ReasonFailed)
	})
	adaptertest.WantError(t, err, curfew.ReasonFailed)
	r.wantCounter("watched", 2)
}

func TestASubscriptionOutlastsTheTimeout(t *testing.T) {
	r, ctx := newRig(t, curfew.Policy{Timeout: 2 * short}), t.Context()
	subscription := r.Subscribe(ctx, t.Name())
	defer subscription.Close()
	_, err := subscription.Receive(ctx)
	must(t, err)
	time.AfterFunc(3*short, func() { r.bare.Publish(ctx, t.Name(), "news") })
	if message, err := subscription.ReceiveMessage(ctx); err != nil || message.Payload != "news" {
		t.Errorf("got %v, %v", message, err)
	}
}

func TestAutomaticPipelining(t *testing.T) {
	r := newRig(t, curfew.Policy{})
	fullDuplex := &redis.AutoPipelineOptions{FullDuplex: true}
	for _, open := range []func(*redis.AutoPipelineOptions) (*redis.AutoPipeliner, error){
		r.AutoPipelineWithOptions, r.AsyncAutoPipelineWithOptions,
	} {
		if _, err := open(fullDuplex); err == nil {
			t.Error("full duplex was accepted")
		}
		auto, err := open(nil)
		must(t, err)
		r.proxy.Once(testserver.LoseReply, "counter")
		adaptertest.WantError(t, auto.Incr(t.Context(), "counter").Err(), curfew.ReasonFailed, "may have run")
		must(t, auto.Incr(t.Context(), "counter").Err())
	}
	r.wantCounter("counter", 4)

	defer func() {
		if recover() == nil {
			t.Error("NewClient accepted full duplex")
		}
	}()
	curfewredis.NewClient(&redis.Options{Addr: r.proxy.Addr(), AutoPipelineOptions: fullDuplex}, curfew.Policy{})
}

func TestAClosedClientRefusesAtOnce(t *testing.T) {
	r := newRig(t, curfew.Policy{})
	must(t, r.Close())
	err := r.Get(t.Context(), "key").Err()
	if adaptertest.WantError(t, err, curfew.ReasonFailed, "did not run", "1 attempt"); !errors.Is(err, redis.ErrClosed) {
		t.Errorf("%v does not match redis.ErrClosed", err)
	}
}

func TestOneCallersDeadlineNeverEndsAnothersCall(t *testing.T) {
	r := newRig(t, curfew.Policy{Retry: curfew.Retry{Off: true}, Breaker: curfew.Breaker{Off: true}, PoolTimeout: 10 * time.Second},
		func(o *redis.Options) { o.PoolSize = 3 })
	r.proxy.Delay(2 * time.Millisecond)
	shared, cancel := context.WithTimeout(t.Context(), time.Minute) // calls with the same deadline are told apart too
	defer cancel()
	var callers sync.WaitGroup
	for caller := range 6 {
		callers.Go(func() {
			for i := range 50 {
				ctx, cancel := context.WithCancel(shared)
				impatient := caller < 2
				if impatient {
					time.AfterFunc(time.Duration(i)*200*time.Microsecond, cancel)
				}
				word := strconv.Itoa(caller*100 + i)
				got, err := r.Echo(ctx, word).Result()
				if cancel(); got != word && (!impatient || !errors.Is(err, context.Canceled)) {
					t.Errorf("ECHO %s: got %q, %v", word, got, err)
				}
			}
		})
	}
	callers.Wait()
}

func TestAPolicyWithHedgeSendsNoCopy(t *testing.T) {
	r := newRig(t, curfew.Policy{Hedge: &curfew.Hedge{Delay: time.Millisecond, Budget: curfew.Budget{Off: true}}})
	r.proxy.Delay(30 * time.Millisecond)
	before := r.Dependency().Stats().Attempts
	must(t, errors.Join(r.Exists(t.Context(), "counter").Err(), r.Incr(curfewredis.Idempotent(t.Context()), "counter").Err()))
	if attempts := r.Dependency().Stats().Attempts - before; attempts != 2 {
		t.Errorf("2 calls took %d attempts", attempts)
	}
	r.wantCounter("counter", 1)
}

func TestAHungDialIsAConnectTimeout(t *testing.T) {
	t.Parallel()
	options := optionsOf(t, testserver.Redis(t))
	options.Dialer = func(context.Context, string, string) (net.Conn, error) {
		<-t.Context().Done()
		return nil, net.ErrClosed
	}
	c := newClient(t, options, curfew.Policy{ConnectTimeout: 20 * time.Millisecond})
	adaptertest.WantError(t, c.Incr(t.Context(), "unsent").Err(), curfew.ReasonTimeout, "Policy.ConnectTimeout", "did not run", "3 attempts")
}

func TestAnIdleConnectionThatTheServerClosedCostsNoWrite(t *testing.T) {
	t.Parallel()
	url, ctx := testserver.Redis(t), t.Context()
	bare, plain, secure := bareClient(t, url), optionsOf(t, url), optionsOf(t, url)
	front := testserver.NewTLSFront(t, plain.Addr)
	secure.Addr, secure.TLSConfig = front.Addr, front.Config
	for _, options := range []*redis.Options{plain, secure} {
		c := newClient(t, options, curfew.Policy{})
		id, err := c.ClientID(ctx).Result()
		must(t, err)
		if again := c.ClientID(ctx).Val(); again != id {
			t.Errorf("the live connection %d was replaced by %d", id, again)
		}
		must(t, bare.ClientKillByFilter(ctx, "ID", strconv.FormatInt(id, 10)).Err())
		adaptertest.Eventually(t, "the connection is closed", func() bool { return front.Open() == 0 })
		must(t, c.Incr(ctx, "counter").Err())

		ctx, cancel := context.WithCancel(ctx)
		time.AfterFunc(20*time.Millisecond, cancel)
		adaptertest.WantError(t, c.BLPop(ctx, 0, "empty").Err(), curfew.ReasonCanceled)
	}
	if got := counter(t, bare, "counter"); got != 2 {
		t.Errorf("counter = %d, want 2", got)
	}
}
