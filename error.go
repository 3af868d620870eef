package curfew

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// An Error says why a call or a request failed. Its text reads like this:
//
//	curfew: call to stock timed out awaiting the first byte (Policy.Timeout: 200ms); it may have run; 1 attempt in 200ms
//
// URLs in the text carry no credentials and no query.
type Error struct {
	// Dependency is the name of what was called. It is empty for an incoming
	// request and for [Need].
	Dependency string

	Reason Reason
	Phase  Phase // where the call was, if that is known

	// Option names what sets the limit that was hit, if one was, such as
	// "Policy.Timeout". Limit is its value: a time, a count or a rate.
	Option string
	Limit  string

	Attempts int
	Elapsed  time.Duration

	// MayHaveRun is false only if the operation certainly did not run. That
	// holds for this call alone, not for a function that made it.
	MayHaveRun bool

	// NotRepeated says why attempts were left unused, if any were.
	NotRepeated string

	// RetryAfter is how long the caller was asked to stay away, or zero.
	RetryAfter time.Duration

	// Err is the last cause, or nil.
	Err error
}

// A Reason is the kind of an [Error].
type Reason uint8

// The reasons.
const (
	ReasonFailed       Reason = iota // the dependency gave an error
	ReasonTimeout                    // a limit on time was reached
	ReasonCanceled                   // the caller left
	ReasonNoTime                     // too little time was left to start
	ReasonRefused                    // the callee asked for less traffic
	ReasonBreakerOpen                // the dependency is down
	ReasonBulkheadFull               // too many calls are in flight
	ReasonRateLimited                // the next turn is too far away
	ReasonOverloaded                 // this service has no room for the request
	ReasonDraining                   // this service is shutting down
)

func (r Reason) String() string {
	return nameOf(r, "failed", "timeout", "canceled", "no-time", "refused",
		"breaker-open", "bulkhead-full", "rate-limited", "overloaded", "draining")
}

// MarshalText returns the name of r.
func (r Reason) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

func (r Reason) phrase() string {
	return nameOf(r, "failed", "timed out", "was canceled", "was refused for lack of time", "was refused by the callee",
		"was refused by the open breaker", "was refused by the full bulkhead", "was refused by the rate limit",
		"was refused because the service is overloaded", "was refused because the service is shutting down")
}

// A Phase is a stage of a call. Zero means that the engine cannot tell, as
// inside the function given to [Do].
type Phase uint8

// The phases, in the order of a call.
const (
	PhaseQueue     Phase = iota + 1 // waiting for a slot or a turn
	PhasePool                       // waiting for a pooled connection
	PhaseConnect                    // name lookup, dialling, handshake
	PhaseSend                       // sending the request
	PhaseFirstByte                  // waiting for the answer to begin
	PhaseBody                       // reading the answer
	PhasePause                      // between two attempts
)

func (p Phase) String() string {
	return nameOf(p, "", "queue", "pool", "connect", "send", "first-byte", "body", "pause")
}

func (p Phase) phrase() string {
	return nameOf(p, "", " in the queue", " awaiting a connection from the pool", " while connecting",
		" while sending the request", " awaiting the first byte", " while reading the body", " in the pause before a retry")
}

const (
	didNotRun  = "; it did not run"
	mayHaveRun = "; it may have run"
)

func (e *Error) Error() string {
	var b strings.Builder
	b.WriteString("curfew: ")
	if e.Dependency != "" {
		b.WriteString("call to " + e.Dependency + " ")
	} else {
		b.WriteString("work ")
	}
	b.WriteString(e.Reason.phrase() + e.Phase.phrase())
	if e.Option != "" {
		b.WriteString(" (" + strings.TrimSuffix(e.Option+": "+e.Limit, ": ") + ")")
	}
	if e.MayHaveRun {
		b.WriteString(mayHaveRun)
	} else {
		b.WriteString(didNotRun)
	}
	switch {
	case e.Attempts == 1:
		fmt.Fprintf(&b, "; 1 attempt in %s", brief(e.Elapsed))
	case e.Attempts > 1:
		fmt.Fprintf(&b, "; %d attempts in %s", e.Attempts, brief(e.Elapsed))
	}
	if e.NotRepeated != "" {
		b.WriteString("; not repeated because " + e.NotRepeated)
	}
	if e.Err != nil {
		// What an inner call says of itself would read as a claim about this one.
		cause := strings.NewReplacer(didNotRun, "", mayHaveRun, "").Replace(e.Err.Error())
		b.WriteString("; cause: " + withoutSecrets(cause))
	}
	return b.String()
}

// Unwrap returns the last cause.
func (e *Error) Unwrap() error { return e.Err }

// Is makes a timeout match [context.DeadlineExceeded], and a cancellation
// [context.Canceled].
func (e *Error) Is(target error) bool {
	return target == context.DeadlineExceeded && e.Timeout() || target == context.Canceled && e.Reason == ReasonCanceled
}

// Timeout reports whether time ran out, as the errors of package net do.
func (e *Error) Timeout() bool { return e.Reason == ReasonTimeout || e.Reason == ReasonNoTime }

var (
	urlUser     = regexp.MustCompile(`://[^/\s"]*@`)
	quotedQuery = regexp.MustCompile(`("(?:\w+:/)?/[^"?]*)\?(?:[^"\\]|\\.)*"`)
	bareQuery   = regexp.MustCompile(`(://[^\s"?]*)\?[^\s"]*`)
)

// withoutSecrets removes the user and the query from the URLs in text.
func withoutSecrets(text string) string {
	text = urlUser.ReplaceAllString(text, "://")
	text = quotedQuery.ReplaceAllString(text, `$1"`)
	return bareQuery.ReplaceAllString(text, "$1")
}

// brief prints d with three significant digits.
func brief(d time.Duration) string {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(min(unit, time.Second)).String()
}
