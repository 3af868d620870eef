package idempotency_test

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewtest"
	"github.com/curfew-go/curfew/idempotency"
)

// keying returns a caller with a Transport.
func (s *shop) keying(p curfew.Policy) caller {
	return caller{&http.Client{Transport: idempotency.NewTransport(s.client.Transport, p)}, shopURL}
}

// noteKeys makes s note the key of each request that arrives.
func (s *shop) noteKeys() func() []string {
	var (
		mu   sync.Mutex
		keys []string
	)
	s.outside = before(func(_ http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		keys = append(keys, r.Header.Get(idempotency.KeyHeader))
	})
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(keys)
	}
}

func wantMayHaveRun(t *testing.T, err error) {
	t.Helper()
	if failure, ok := errors.AsType[*curfew.Error](err); !ok || !failure.MayHaveRun || !strings.Contains(err.Error(), "may have run") {
		t.Errorf("the error is %v, want one that says may have run", err)
	}
}

func TestLostReplyIsRepeatedOnlyWhereKeysAreHonored(t *testing.T) {
	for _, honored := range []bool{false, true} {
		inShop(t, func(s *shop) {
			keys := s.noteKeys()
			s.outside = append(s.outside, losingFirstReply)
			s.serve(nil)
			var sent *http.Request
			got := s.keying(curfew.Policy{HonorsKeys: honored}).post(noKey, func(r *http.Request) { sent = r })
			s.ran(1)
			if len(sent.Header) > 0 {
				s.Errorf("the caller's request gained %v", sent.Header)
			}
			if !honored {
				if wantMayHaveRun(s.T, got.err); !slices.Equal(keys(), []string{""}) {
					s.Errorf("the keys were %q, want one request with none", keys())
				}
				return
			}
			got.want(s.T, http.StatusCreated, replayed, "payment 1")
			if k := keys(); len(k) != 2 || k[0] != k[1] || !strings.HasPrefix(k[0], `"`) {
				s.Errorf("the keys were %q, want one quoted key twice", k)
			}
		})
	}
}

func TestEachCallGetsANewKeyUnlessItHasOrNeedsNone(t *testing.T) {
	inShop(t, func(s *shop) {
		keys := s.noteKeys()
		s.serve(nil)
		c := s.keying(curfew.Policy{HonorsKeys: true})
		c.post(noKey)
		c.post(noKey, method(http.MethodPatch))
		c.post()
		c.post(noKey, method(http.MethodPut))
		c.post(noKey, method(http.MethodGet))
		if k := keys(); len(k[0]) < 22 || len(k[1]) < 22 || k[0] == k[1] || !slices.Equal(k[2:], []string{`"k1"`, "", ""}) {
			s.Errorf("the keys were %q", k)
		}
	})
}

func TestKeysFollowThePolicyOfEachDependency(t *testing.T) {
	inShop(t, func(s *shop) {
		keys := s.noteKeys()
		s.serve(nil)
		c := s.keying(curfew.Policy{})
		transport, honors := c.client.Transport.(*idempotency.Transport), curfew.Policy{HonorsKeys: true}
		for i, step := range []struct {
			change func() error
			keyed  bool
		}{
			{func() error { return transport.SetPolicyFor("bank", honors) }, false},
			{func() error { return transport.SetPolicy(honors) }, true},
			{func() error { return transport.SetPolicyFor("SHOP", curfew.Policy{}) }, false},
			{func() error { return transport.SetPolicyFor("shop", honors) }, true},
		} {
			must(s, step.change())
			if c.post(noKey); (keys()[i] != "") != step.keyed {
				s.Errorf("step %d: the key is %q", i, keys()[i])
			}
		}
	})
}

func TestRetryThatFindsTheWorkRunningGetsItsAnswer(t *testing.T) {
	for _, noWait := range []bool{false, true} {
		inShop(t, func(s *shop) {
			s.options.NoWait = noWait
			s.serve(working(1500 * time.Millisecond))
			s.keying(curfew.Policy{HonorsKeys: true, AttemptTimeout: time.Second, Retry: curfew.Retry{NoPause: true}}).
				post(noKey).want(s.T, http.StatusCreated, replayed, "")
			s.ran(1)
		})
	}
}

func TestWorkThatOutlastsAllAttemptsIsNoRefusal(t *testing.T) {
	inShop(t, func(s *shop) {
		s.serve(working(14 * time.Second))
		c := s.keying(curfew.Policy{HonorsKeys: true, AttemptTimeout: time.Second})
		got := c.post(noKey)
		if wantMayHaveRun(s.T, got.err); !errors.Is(got.err, idempotency.ErrInProgress) {
			s.Errorf("the error is %v, want ErrInProgress", got.err)
		}
		c.post().want(s.T, http.StatusConflict, first, "repeat this one unchanged") // the caller has this key
		s.ran(2)
	})
}

func TestHandlersOwnConflictIsFinal(t *testing.T) {
	inShop(t, func(s *shop) {
		keys := s.noteKeys()
		s.serve(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Retry-After", "1")
			curfewtest.Fail(http.StatusConflict)(nil).ServeHTTP(w, r)
		})
		s.keying(curfew.Policy{HonorsKeys: true}).post(noKey).want(s.T, http.StatusConflict, first, "")
		if len(keys()) != 1 {
			s.Errorf("%d requests, want 1", len(keys()))
		}
	})
}
