package curfewotel

import (
	"go.opentelemetry.io/otel/metric"

	"github.com/curfew-go/curfew"
)

// degradationMetrics are the instruments for answers that stand in for a failure.
type degradationMetrics struct {
	degradations *nameTable[degradation]
	answers      metric.Int64Observable
}

type degradation struct {
	labels
	answers tally[curfew.Reason]
}

func newDegradationMetrics(m *meter, maxNames int) *degradationMetrics {
	return &degradationMetrics{
		degradations: newNameTable(maxNames, func(name string) *degradation {
			return &degradation{labels: newLabels(degradationKey.String(name))}
		}),
		answers: m.counter("curfew.degraded_answers", "{answer}", "Lesser answers given in place of a failure, by its reason."),
	}
}

func (m *degradationMetrics) record(name string, reason curfew.Reason) {
	m.degradations.get(name).answers.add(reason)
}

func (m *degradationMetrics) collect(o metric.Observer) {
	for d := range m.degradations.all() {
		for reason, n := range d.answers.counts(callReasons) {
			d.observe(o, m.answers, n, reasonKey.String(reason.String()))
		}
	}
}
