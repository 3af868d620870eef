package curfewotel

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/curfew-go/curfew"
)

// The keys of attributes, in metrics and in span events.
const (
	dependencyKey  = attribute.Key("curfew.dependency")
	serverKey      = attribute.Key("curfew.server")
	routeKey       = attribute.Key("curfew.route")
	degradationKey = attribute.Key("curfew.degradation")
	resultKey      = attribute.Key("curfew.result")
	outcomeKey     = attribute.Key("curfew.outcome")
	reasonKey      = attribute.Key("curfew.reason")
	stateKey       = attribute.Key("curfew.state")
)

// A tally counts by the values of one of curfew's small enumerations.
type tally[E ~uint8] [16]atomic.Int64

func (t *tally[E]) add(e E) { t[e].Add(1) }

// counts yields what has been counted, and zero for the expected values that
// have not: a rate cannot show the first count of a series that begins with it.
func (t *tally[E]) counts(expected []E) iter.Seq2[E, int64] {
	return func(yield func(E, int64) bool) {
		for i := range t {
			if n := t[i].Load(); (n > 0 || slices.Contains(expected, E(i))) && !yield(E(i), n) {
				return
			}
		}
	}
}

// A rising total follows a sum of its sources' counts, but does not fall when a
// source is dropped: that would read as a restart, and be counted all over again.
// Collection locks.
type rising struct{ total, last uint64 }

func (r *rising) follow(sum uint64) int64 {
	r.total += sum - min(sum, r.last)
	r.last = sum
	return int64(r.total)
}

// results counts how calls or requests have ended.
type results struct {
	ok     atomic.Int64
	others tally[curfew.Reason]
}

func (r *results) add(err *curfew.Error) {
	if err == nil {
		r.ok.Add(1)
	} else {
		r.others.add(err.Reason)
	}
}

func (r *results) observe(o metric.Observer, counter metric.Int64Observable, l *labels, expected []curfew.Reason) {
	l.observe(o, counter, r.ok.Load(), resultKey.String("ok"))
	for reason, n := range r.others.counts(expected) {
		l.observe(o, counter, n, resultKey.String(reason.String()))
	}
}

func reasonOf(err error) curfew.Reason {
	if own, ok := errors.AsType[*curfew.Error](err); ok {
		return own.Reason
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return curfew.ReasonTimeout
	}
	return curfew.ReasonFailed
}
