package curfewgrpc

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/metadata"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/internal/wire"
)

// The keys that are looked up in metadata, which is in lower case.
var (
	priorityKey = strings.ToLower(wire.Priority)
	outcomeKey  = strings.ToLower(wire.Outcome)
)

// outgoing returns the context that tells the callee of attempt a. A zero
// deadline means none.
func outgoing(a *curfew.Attempt, deadline time.Time) announcing {
	ctx := a.Context()
	voucher, priority := a.Voucher(), curfew.PriorityOf(ctx)
	given := metadata.ValueFromOutgoingContext(ctx, priorityKey)
	if !a.IsRepeat() && voucher == "" && priority == curfew.PriorityNormal && given == nil {
		return announcing{ctx, ctx, deadline}
	}

	md, ok := metadata.FromOutgoingContext(ctx)
	if !ok {
		md = metadata.MD{}
	}
	if a.IsRepeat() {
		md.Set(wire.Attempt, wire.FormatAttempt(a.Number()))
	}
	if a.IsRepeat() && a.Number() > 1 {
		md.Set(wire.GRPCPreviousAttempts, strconv.Itoa(a.Number()-1))
	}
	if voucher != "" {
		md.Set(wire.Voucher, voucher)
	}
	// A priority in the metadata may have been copied from a stranger's request,
	// so it can lower that of the context but not raise it.
	if priority == curfew.PriorityNormal && len(given) > 0 {
		priority = min(priority, curfew.Priority(wire.ParsePriority(given[0])))
	}
	if delete(md, priorityKey); priority != curfew.PriorityNormal {
		md.Set(priorityKey, priority.String())
	}
	return announcing{metadata.NewOutgoingContext(ctx, md), ctx, deadline}
}

// announcing is a context whose deadline is the one to send as grpc-timeout,
// and not the one at which it ends.
type announcing struct {
	values, ends context.Context
	deadline     time.Time
}

func (a *announcing) Value(key any) any     { return a.values.Value(key) }
func (a *announcing) Done() <-chan struct{} { return a.ends.Done() }
func (a *announcing) Err() error            { return a.ends.Err() }

func (a *announcing) Deadline() (time.Time, bool) { return a.deadline, !a.deadline.IsZero() }

// headerOf returns md as package wire reads it. It leaves out the keys that
// every call has, so that most calls need no header at all.
func headerOf(md metadata.MD) http.Header {
	var h http.Header
	for key, values := range md {
		switch key {
		case ":authority", "content-type", "user-agent", "grpc-accept-encoding", "authorization", "traceparent":
			continue
		}
		if h == nil {
			h = make(http.Header, len(md))
		}
		h[http.CanonicalHeaderKey(key)] = values
	}
	return h
}
