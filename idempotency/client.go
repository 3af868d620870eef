package idempotency

import (
	"crypto/rand"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
	"github.com/curfew-go/curfew/internal/wire"
)

// NewClient is [curfewhttp.NewClient] with a [*Transport] of this package.
func NewClient(p curfew.Policy) *http.Client {
	return &http.Client{Transport: NewTransport(nil, p)}
}

// A Transport is a [curfewhttp.Transport] that makes POST and PATCH safe to
// repeat, for each dependency whose policy has HonorsKeys set. It gives such a
// request a random key, unless it has one, and sends that with every attempt.
//
// A retry that finds the first attempt still running (409 with Retry-After) is
// repeated in turn. If attempts run out on that, and the key was not the
// caller's, the result is a [*curfew.Error] that says "may have run" and wraps
// [ErrInProgress]: a status of 409 would pass for a refusal.
type Transport struct {
	*curfewhttp.Transport

	honored    atomic.Bool // by a dependency with no policy of its own
	honoredFor sync.Map    // of name to bool
}

// NewTransport is [curfewhttp.NewTransport] for a [Transport].
func NewTransport(base http.RoundTripper, p curfew.Policy) *Transport {
	t := &Transport{Transport: curfewhttp.NewTransport(base, repeatingConflicts(p))}
	t.honored.Store(p.HonorsKeys)
	return t
}

// SetPolicy is [curfewhttp.Transport.SetPolicy].
func (t *Transport) SetPolicy(p curfew.Policy) error {
	err := t.Transport.SetPolicy(repeatingConflicts(p))
	if err == nil {
		t.honored.Store(p.HonorsKeys)
	}
	return err
}

// SetPolicyFor is [curfewhttp.Transport.SetPolicyFor].
func (t *Transport) SetPolicyFor(name string, p curfew.Policy) error {
	err := t.Transport.SetPolicyFor(name, repeatingConflicts(p))
	if err == nil {
		t.honoredFor.Store(t.Dependency(name).Name(), p.HonorsKeys)
	}
	return err
}

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if len(keyValues(req.Header)) > 0 || !needsKey(req.Method) || req.URL == nil {
		return t.Transport.RoundTrip(req)
	}
	name := t.nameOf(req)
	if !t.honors(name) {
		return t.Transport.RoundTrip(req)
	}

	keyed := req.Clone(req.Context())
	if keyed.Header == nil {
		keyed.Header = make(http.Header, 1)
	}
	keyed.Header.Set(KeyHeader, `"`+rand.Text()+`"`)
	resp, err := t.Transport.RoundTrip(keyed)
	if err == nil && stillRunning(resp.StatusCode, resp.Header) {
		_ = resp.Body.Close()
		return nil, &curfew.Error{Dependency: name, Reason: curfew.ReasonFailed, MayHaveRun: true, Err: stillRunningError{}}
	}
	return resp, err
}

func (t *Transport) nameOf(req *http.Request) string {
	if t.Key != nil {
		if name := t.Key(req); name != "" {
			return name
		}
	}
	return strings.ToLower(req.URL.Host)
}

func (t *Transport) honors(name string) bool {
	if own, ok := t.honoredFor.Load(name); ok {
		return own.(bool)
	}
	return t.honored.Load()
}

// stillRunningError is ErrInProgress without the advice to repeat, which a caller
// who does not know the key cannot take.
type stillRunningError struct{}

func (stillRunningError) Error() string { return "an earlier attempt is still running" }
func (stillRunningError) Unwrap() error { return ErrInProgress }

// stillRunning tells the 409 of a key in use from a handler's own, which is final.
func stillRunning(status int, h http.Header) bool {
	return status == http.StatusConflict && h.Get("Retry-After") != "" && h.Get(wire.Retry) == "" && h.Get(ReplayedHeader) == ""
}

// repeatingConflicts makes p treat a key in use as a request to come back later.
func repeatingConflicts(p curfew.Policy) curfew.Policy {
	if !p.HonorsKeys {
		return p
	}
	classify := p.Classify
	p.Classify = func(err error) curfew.Outcome {
		if status, ok := errors.AsType[*curfewhttp.StatusError](err); ok && stillRunning(status.Code, status.Header) {
			return curfew.OutcomeRefused
		}
		if classify != nil {
			return classify(err)
		}
		return 0
	}
	return p
}
