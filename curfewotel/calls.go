package curfewotel

import (
	"context"
	"math"
	"slices"
	"sync/atomic"

	"go.opentelemetry.io/otel/metric"

	"github.com/curfew-go/curfew"
)

var (
	callReasons = []curfew.Reason{
		curfew.ReasonFailed, curfew.ReasonTimeout, curfew.ReasonCanceled, curfew.ReasonNoTime, curfew.ReasonRefused,
		curfew.ReasonBreakerOpen, curfew.ReasonBulkheadFull, curfew.ReasonRateLimited,
	}
	outcomes = []curfew.Outcome{
		curfew.OutcomeAnswered, curfew.OutcomeNotRun, curfew.OutcomeRefused,
		curfew.OutcomeFailed, curfew.OutcomeUnknown, curfew.OutcomeAbandoned,
	}
	breakerStates = []curfew.BreakerState{
		curfew.BreakerClosed, curfew.BreakerOpen, curfew.BreakerHalfOpen, curfew.BreakerForcedOpen, curfew.BreakerForcedClosed,
	}
)

// callMetrics are the instruments for calls going out.
type callMetrics struct {
	dependencies *nameTable[dependency]

	duration                                        metric.Float64Histogram
	calls, attempts, retries, openings, wouldRefuse metric.Int64Observable
	hedges, hedgeWins                               metric.Int64Observable
	breaker, budget, inFlight, waiting, replicas    metric.Int64Observable
}

// A dependency holds the counts of one name.
type dependency struct {
	labels
	mixed   bool // it stands for many names, whose states would mean nothing together
	sources watched[curfew.Dependency]

	calls                     results
	attempts                  tally[curfew.Outcome]
	retries, hedges, openings atomic.Int64
	hedgeWins, wouldRefuse    rising
}

func newCallMetrics(m *meter, maxNames int) *callMetrics {
	return &callMetrics{
		dependencies: newNameTable(maxNames, func(name string) *dependency {
			return &dependency{labels: newLabels(dependencyKey.String(name)), mixed: name == otherName}
		}),
		duration:    m.seconds("curfew.call.duration", "How long calls took, with their waits, attempts and pauses."),
		calls:       m.counter("curfew.calls", "{call}", "Calls that have ended, by result."),
		attempts:    m.counter("curfew.attempts", "{attempt}", "Attempts that have ended, by outcome."),
		retries:     m.counter("curfew.retries", "{attempt}", "Retries that were decided on."),
		hedges:      m.counter("curfew.hedges", "{attempt}", "Hedged and tied copies that were sent."),
		hedgeWins:   m.counter("curfew.hedge.wins", "{call}", "Calls that such a copy answered."),
		replicas:    m.gauge("curfew.replicas", "{replica}", "Replicas that are in use, and those that are left out."),
		openings:    m.counter("curfew.breaker.openings", "{opening}", "Times that the breaker opened on an outage."),
		wouldRefuse: m.counter("curfew.calls.would_refuse", "{call}", "Calls let through by Policy.ObserveOnly."),
		breaker:     m.gauge("curfew.breaker.state", "{breaker}", "1 for the state that the breaker is in, else 0."),
		budget:      m.gauge("curfew.retry.budget", "{attempt}", "Retries that the budget allows now."),
		inFlight:    m.gauge("curfew.attempts.in_flight", "{attempt}", "Attempts that hold a bulkhead slot."),
		waiting:     m.gauge("curfew.calls.waiting", "{call}", "Calls that wait for a bulkhead slot."),
	}
}

func (m *callMetrics) record(ctx context.Context, e *curfew.Event) {
	d := m.dependencies.get(e.Name)
	if !d.mixed && e.Kind != curfew.EventAttempt {
		d.sources.add(e.Dependency)
	}
	switch e.Kind {
	case curfew.EventAttempt:
		d.attempts.add(e.Outcome)
	case curfew.EventRetry:
		d.retries.Add(1)
	case curfew.EventHedge:
		d.hedges.Add(1)
	case curfew.EventCall:
		d.calls.add(e.Err)
		m.duration.Record(ctx, e.Duration.Seconds(), d.records...)
	case curfew.EventBreaker:
		if e.From == curfew.BreakerClosed && e.To == curfew.BreakerOpen {
			d.openings.Add(1)
		}
	}
}

func (m *callMetrics) collect(o metric.Observer) {
	for d := range m.dependencies.all() {
		d.calls.observe(o, m.calls, &d.labels, callReasons)
		for outcome, n := range d.attempts.counts(outcomes) {
			d.observe(o, m.attempts, n, outcomeKey.String(outcome.String()))
		}
		d.observe(o, m.retries, d.retries.Load())
		d.observe(o, m.hedges, d.hedges.Load())
		d.observe(o, m.openings, d.openings.Load())
		m.collectState(o, d)
	}
}

// collectState adds up the dependencies of one name, and gives their least budget.
func (m *callMetrics) collectState(o metric.Observer, d *dependency) {
	sources := d.sources.live()
	var breakers tally[curfew.BreakerState]
	total := curfew.Stats{RetryTokens: math.Inf(1)}
	for _, source := range sources {
		s := source.Stats()
		breakers.add(s.Breaker)
		total.RetryTokens = min(total.RetryTokens, s.RetryTokens)
		total.InFlight += s.InFlight
		total.Waiting += s.Waiting
		total.WouldRefuse += s.WouldRefuse
		total.HedgeWins += s.HedgeWins
		total.Replicas = append(total.Replicas, s.Replicas...)
	}
	d.observe(o, m.wouldRefuse, d.wouldRefuse.follow(total.WouldRefuse))
	d.observe(o, m.hedgeWins, d.hedgeWins.follow(total.HedgeWins))
	if len(sources) == 0 {
		return
	}
	for state, n := range breakers.counts(breakerStates) {
		d.observe(o, m.breaker, min(n, 1), stateKey.String(state.String()))
	}
	d.observe(o, m.budget, int64(total.RetryTokens))
	d.observe(o, m.inFlight, int64(total.InFlight))
	d.observe(o, m.waiting, int64(total.Waiting))
	if all := len(total.Replicas); all > 0 {
		inUse := len(slices.DeleteFunc(total.Replicas, func(r curfew.ReplicaStats) bool { return r.LeftOut }))
		d.observe(o, m.replicas, int64(inUse), stateKey.String("in-use"))
		d.observe(o, m.replicas, int64(all-inUse), stateKey.String("left-out"))
	}
}
