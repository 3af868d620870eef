package curfewotel

import (
	"cmp"
	"context"
	"fmt"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"

	"github.com/curfew-go/curfew"
)

const (
	scopeName       = "github.com/curfew-go/curfew/curfewotel"
	defaultMaxNames = 200
)

// Options configure a [Telemetry]. The zero value is the recommended setting.
type Options struct {
	// MeterProvider gets the metrics. Nil means the global one.
	MeterProvider metric.MeterProvider

	// MaxNames is the most values of each label that comes from a name: the
	// dependency, the server, its route and the degradation. Later names are
	// counted together as "(other)". Zero means 200, which keeps each metric
	// under the 2,000 series that the OpenTelemetry SDK allows by default.
	MaxNames int
}

// Validate returns an error that names the first wrong field, if there is one.
func (o Options) Validate() error {
	if o.MaxNames < 0 {
		return fmt.Errorf("curfewotel: Options.MaxNames is %d, but must not be negative", o.MaxNames)
	}
	return nil
}

// A Telemetry adds reporting to curfew's option structs. Make one for each
// meter provider, and keep it. It is safe for concurrent use.
//
// Each method returns its argument with a hook added, after the one that it may
// have. What has been through a method once must not go through it again, or it
// is counted twice.
type Telemetry struct {
	calls        *callMetrics
	requests     *requestMetrics
	degradations *degradationMetrics
	meter        *meter
}

// New returns a Telemetry. It panics if o is not valid. Errors of the meter
// provider go to [otel.Handle].
func New(o Options) *Telemetry {
	if err := o.Validate(); err != nil {
		panic(err)
	}
	if o.MeterProvider == nil {
		o.MeterProvider = otel.GetMeterProvider()
	}
	m := &meter{Meter: o.MeterProvider.Meter(scopeName)}
	maxNames := cmp.Or(o.MaxNames, defaultMaxNames)
	t := &Telemetry{
		calls:        newCallMetrics(m, maxNames),
		requests:     newRequestMetrics(m, maxNames),
		degradations: newDegradationMetrics(m, maxNames),
		meter:        m,
	}
	m.register(t.calls.collect, t.requests.collect, t.degradations.collect)
	return t
}

// Policy returns p with reporting for every dependency that is called under it.
func (t *Telemetry) Policy(p curfew.Policy) curfew.Policy {
	p.OnEvent = chain(p.OnEvent, func(ctx context.Context, e curfew.Event) {
		t.calls.record(ctx, &e)
		traceCall(ctx, &e)
	})
	return p
}

// Admission returns a with reporting, under the name of the server that it guards.
func (t *Telemetry) Admission(server string, a curfew.Admission) curfew.Admission {
	s := t.requests.servers.get(server)
	a.OnEvent = chain(a.OnEvent, func(ctx context.Context, e curfew.Event) {
		t.requests.record(ctx, s, &e)
		traceRequest(ctx, &e)
	})
	return a
}

// Degradation returns o with reporting of each degraded answer.
func (t *Telemetry) Degradation(o curfew.DegradationOptions) curfew.DegradationOptions {
	earlier := o.OnDegraded
	o.OnDegraded = func(ctx context.Context, name string, cause error) {
		if earlier != nil {
			earlier(ctx, name, cause)
		}
		reason := reasonOf(cause)
		t.degradations.record(name, reason)
		traceDegraded(ctx, name, reason)
	}
	return o
}

// Close stops the reporting of counters and gauges. It is needed only if the
// meter provider outlives t.
func (t *Telemetry) Close() error { return t.meter.unregister() }

func chain(first, second func(context.Context, curfew.Event)) func(context.Context, curfew.Event) {
	if first == nil {
		return second
	}
	return func(ctx context.Context, e curfew.Event) {
		first(ctx, e)
		second(ctx, e)
	}
}
