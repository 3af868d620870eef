package curfewotel

import (
	"context"

	"go.opentelemetry.io/otel/metric"

	"github.com/curfew-go/curfew"
)

var requestReasons = []curfew.Reason{
	curfew.ReasonFailed, curfew.ReasonTimeout, curfew.ReasonCanceled,
	curfew.ReasonNoTime, curfew.ReasonOverloaded, curfew.ReasonDraining,
}

// requestMetrics are the instruments for requests coming in.
type requestMetrics struct {
	servers *nameTable[server]

	duration, timeLeft       metric.Float64Histogram
	requests, wouldRefuse    metric.Int64Observable
	limit, inFlight, waiting metric.Int64Observable
}

// A server holds the counts of one name given to [Telemetry.Admission].
type server struct {
	labels
	sources watched[curfew.Gate]
	routes  *nameTable[route]

	wouldRefuse rising
}

type route struct {
	labels
	requests results
}

func newRequestMetrics(m *meter, maxNames int) *requestMetrics {
	return &requestMetrics{
		servers:     newNameTable(maxNames, func(name string) *server { return newServer(name, maxNames) }),
		duration:    m.seconds("curfew.request.duration", "How long admitted requests took, with their wait for admission."),
		timeLeft:    m.seconds("curfew.request.time_left", "The time that requests had on arrival."),
		requests:    m.counter("curfew.requests", "{request}", "Requests that have ended or were refused, by result."),
		wouldRefuse: m.counter("curfew.requests.would_refuse", "{request}", "Requests admitted by Admission.ObserveOnly."),
		limit:       m.gauge("curfew.admission.limit", "{request}", "The sum of the routes' adaptive limits; 0 while there is none."),
		inFlight:    m.gauge("curfew.requests.in_flight", "{request}", "Requests that are admitted or waiting."),
		waiting:     m.gauge("curfew.requests.waiting", "{request}", "Requests that wait for admission."),
	}
}

func newServer(name string, maxRoutes int) *server {
	return &server{
		labels: newLabels(serverKey.String(name)),
		routes: newNameTable(maxRoutes, func(key string) *route {
			return &route{labels: newLabels(serverKey.String(name), routeKey.String(key))}
		}),
	}
}

func (m *requestMetrics) record(ctx context.Context, s *server, e *curfew.Event) {
	s.sources.add(e.Gate)
	r := s.routes.get(e.Name)
	r.requests.add(e.Err)
	m.timeLeft.Record(ctx, max(e.TimeLeft, 0).Seconds(), r.records...)
	// Quick refusals would make an overloaded service look fast.
	if !isRefusal(e) {
		m.duration.Record(ctx, e.Duration.Seconds(), r.records...)
	}
}

func isRefusal(request *curfew.Event) bool { return request.Err != nil && !request.Err.MayHaveRun }

func (m *requestMetrics) collect(o metric.Observer) {
	for s := range m.servers.all() {
		for r := range s.routes.all() {
			r.requests.observe(o, m.requests, &r.labels, requestReasons)
		}
		m.collectState(o, s)
	}
}

func (m *requestMetrics) collectState(o metric.Observer, s *server) {
	gates := s.sources.live()
	var total curfew.GateStats
	for _, gate := range gates {
		stats := gate.Stats()
		total.Limit += stats.Limit
		total.InFlight += stats.InFlight
		total.Waiting += stats.Waiting
		total.WouldRefuse += stats.WouldRefuse
	}
	s.observe(o, m.wouldRefuse, s.wouldRefuse.follow(total.WouldRefuse))
	if len(gates) == 0 {
		return
	}
	s.observe(o, m.limit, int64(total.Limit))
	s.observe(o, m.inFlight, int64(total.InFlight))
	s.observe(o, m.waiting, int64(total.Waiting))
}
