package adaptertest

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/internal/testserver"
)

// short is a limit that a test waits out. A request on a warm connection must
// leave within it, even on a busy machine.
const short = 200 * time.Millisecond

var behaviours = []struct {
	name  string
	check func(*rig)
}{
	{"a call runs once", runsOnce},
	{"Timeout ends a hung call", timeoutEndsAHungCall},
	{"the caller's deadline ends a hung call", deadlineEndsAHungCall},
	{"a cancellation ends a hung call", cancellationEndsAHungCall},
	{"an expired call is not sent", expiredCallIsNotSent},
	{"a hung handshake is a connect timeout", hungHandshakeDidNotRun},
	{"a write that did not run is repeated", notRunIsRepeated},
	{"a write whose reply is lost is not repeated", lostWriteIsNotRepeated},
	{"a read whose reply is lost is repeated", lostReadIsRepeated},
	{"a read is repeated after AttemptTimeout", hungReadIsRepeated},
	{"proper answers pass unchanged", answersPass},
	{"an outage opens the breaker, and its end closes it", outageOpensTheBreaker},
	{"a hang opens the breaker", hangOpensTheBreaker},
	{"a full bulkhead refuses until a slot is freed", bulkheadRefuses},
}

func runsOnce(r *rig) {
	r.must(r.Write(r.Context(), "first"))
	r.must(r.Read(r.Context(), "first"))
	r.wantRuns("first", 1)
	if s := r.Dependency.Stats(); s.Answered != 2 || s.Attempts != 2 {
		r.Errorf("stats = %+v, want 2 answered attempts", s)
	}
}

func timeoutEndsAHungCall(r *rig) {
	r.warm()
	r.use(curfew.Policy{Timeout: short})
	r.proxy.Once(testserver.Hang, "hung")
	WantError(r, r.Write(r.Context(), "hung"), curfew.ReasonTimeout, "Policy.Timeout: 200ms", "may have run", "1 attempt")
	r.use(curfew.Policy{})
	r.must(r.Read(r.Context(), "next"))
}

func deadlineEndsAHungCall(r *rig) {
	r.warm()
	r.proxy.Once(testserver.Hang, "hung")
	ctx, cancel := context.WithTimeout(r.Context(), short)
	defer cancel()
	WantError(r, r.Read(ctx, "hung"), curfew.ReasonTimeout, "the caller's deadline", "1 attempt")
}

func cancellationEndsAHungCall(r *rig) {
	err := r.hang("hung")()
	WantError(r, err, curfew.ReasonCanceled, "may have run")
	if !errors.Is(err, context.Canceled) {
		r.Errorf("%v does not match context.Canceled", err)
	}
	r.wantClosedAfter(0)
}

func expiredCallIsNotSent(r *rig) {
	r.warm()
	ctx, cancel := context.WithTimeout(r.Context(), 0)
	defer cancel()
	if err := r.Write(ctx, "late"); !errors.Is(err, context.DeadlineExceeded) {
		r.Errorf("got %v, want a timeout", err)
	}
	r.wantRuns("late", 0)
}

func hungHandshakeDidNotRun(r *rig) {
	r.use(curfew.Policy{ConnectTimeout: short, Timeout: 2 * short, Retry: curfew.Retry{Off: true}})
	r.proxy.Always(testserver.Hang, "")
	err := r.Write(r.Context(), "unsent")
	if r.NoHandshake {
		WantError(r, err, curfew.ReasonTimeout, "Policy.Timeout")
		return
	}
	WantError(r, err, curfew.ReasonTimeout, "while connecting", "Policy.ConnectTimeout", "did not run")
	r.wantRuns("unsent", 0)
}

func notRunIsRepeated(r *rig) {
	r.proxy.Down()
	r.use(curfew.Policy{OnEvent: func(_ context.Context, e curfew.Event) {
		if e.Kind == curfew.EventRetry {
			r.proxy.Heal()
		}
	}})
	r.must(r.Write(r.Context(), "second-try"))
	r.wantRuns("second-try", 1)
	r.wantClosedAfter(1)
}

// Cases C49 and C50.
func lostWriteIsNotRepeated(r *rig) {
	r.warm() // libraries replay more readily on a reused connection
	r.proxy.Once(testserver.LoseReply, "lost")
	WantError(r, r.Write(r.Context(), "lost"), curfew.ReasonFailed, "may have run", "not safe to repeat")
	r.wantRuns("lost", 1)
	r.wantClosedAfter(0)
}

func lostReadIsRepeated(r *rig) {
	r.proxy.Once(testserver.LoseReply, "lost")
	r.must(r.Read(r.Context(), "lost"))
	r.wantClosedAfter(1)
}

func hungReadIsRepeated(r *rig) {
	r.warm()
	r.use(curfew.Policy{AttemptTimeout: short, Retry: curfew.Retry{Attempts: 10}, Breaker: curfew.Breaker{Off: true}})
	r.proxy.Once(testserver.Hang, "hung")
	r.must(r.Read(r.Context(), "hung"))
	if r.Dependency.Stats().Retries == 0 {
		r.Error("the read succeeded without a retry")
	}
}

// Case C52.
func answersPass(r *rig) {
	for range 100 {
		r.must(r.Miss(r.Context()))
	}
	r.wantClosedAfter(0)
	if s := r.Dependency.Stats(); s.Answered != 100 {
		r.Errorf("stats = %+v, want 100 answered calls", s)
	}
}

// untilRefused makes calls that fail until the breaker refuses one.
func (r *rig) untilRefused(most int, failed func(error)) {
	r.Helper()
	for range most {
		err := r.Write(r.Context(), "doomed")
		if e, ok := errors.AsType[*curfew.Error](err); ok && e.Reason == curfew.ReasonBreakerOpen {
			WantError(r, err, curfew.ReasonBreakerOpen, "did not run")
			return
		}
		failed(err)
	}
	r.Fatalf("the breaker is %v after %d failures", r.Dependency.Stats().Breaker, most)
}

func outageOpensTheBreaker(r *rig) {
	u, err := url.Parse(r.proxy.URL())
	r.must(err)
	r.proxy.Down()
	r.untilRefused(100, func(err error) {
		WantError(r, err, curfew.ReasonFailed, "did not run")
		if password, ok := u.User.Password(); ok && strings.Contains(err.Error(), password) {
			r.Fatalf("the error shows the password: %v", err)
		}
	})
	r.proxy.Heal()
	Eventually(r, "the breaker closes", func() bool {
		return r.Read(r.Context(), "probe") == nil && r.Dependency.Stats().Breaker == curfew.BreakerClosed
	})
	r.wantRuns("doomed", 0)
}

func hangOpensTheBreaker(r *rig) {
	r.warm()
	r.use(curfew.Policy{Timeout: short, Breaker: curfew.Breaker{OpenFor: time.Hour}})
	r.proxy.Always(testserver.Hang, "")
	r.untilRefused(10, func(err error) { WantError(r, err, curfew.ReasonTimeout) })
}

func bulkheadRefuses(r *rig) {
	r.use(curfew.Policy{MaxConcurrent: 1})
	leave := r.hang("holder")
	WantError(r, r.Write(r.Context(), "refused"), curfew.ReasonBulkheadFull, "Policy.MaxConcurrent", "did not run")
	WantError(r, leave(), curfew.ReasonCanceled)
	r.must(r.Write(r.Context(), "admitted"))
	r.wantRuns("refused", 0)
}
