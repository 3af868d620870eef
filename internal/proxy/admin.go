package proxy

import (
	"encoding/json"
	"io"
	"net/http"
	"time"

	"github.com/curfew-go/curfew"
)

// newAdmin returns the admin listener's handler. It only reads.
func (p *Proxy) newAdmin() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", p.metrics.page)
	mux.HandleFunc("GET /livez", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "ok\n")
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if p.draining.Load() {
			http.Error(w, "draining", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		_ = encoder.Encode(p.Status()) // the caller may have left
	})
	return mux
}

// A Status is a snapshot of a proxy, as /status shows it. Counts start with the
// process.
type Status struct {
	Draining     bool               `json:"draining"`
	Admission    *AdmissionStatus   `json:"admission,omitempty"`
	Application  *TargetStatus      `json:"application,omitempty"`
	Dependencies []DependencyStatus `json:"dependencies"`
}

// AdmissionStatus is part of [curfew.GateStats].
type AdmissionStatus struct {
	InFlight    int    `json:"inFlight"`
	Waiting     int    `json:"waiting"`
	Limit       int    `json:"limit"`
	Admitted    uint64 `json:"admitted"`
	TimedOut    uint64 `json:"timedOut"`
	TooLate     uint64 `json:"tooLate"`
	Overloaded  uint64 `json:"overloaded"`
	Drained     uint64 `json:"drained"`
	WouldRefuse uint64 `json:"wouldRefuse"`
}

// TargetStatus is part of [curfew.Stats].
type TargetStatus struct {
	Breaker      string  `json:"breaker"`
	RetryBudget  float64 `json:"retryBudget"`
	InFlight     int     `json:"inFlight"`
	Waiting      int     `json:"waiting"`
	LatencyMs    float64 `json:"latencyMs"`
	Calls        uint64  `json:"calls"`
	Answered     uint64  `json:"answered"`
	Failed       uint64  `json:"failed"`
	TimedOut     uint64  `json:"timedOut"`
	Canceled     uint64  `json:"canceled"`
	Refused      uint64  `json:"refused"`
	Retries      uint64  `json:"retries"`
	StaleAnswers uint64  `json:"staleAnswers"`
	Hedges       uint64  `json:"hedges"`

	Replicas []ReplicaStatus `json:"replicas,omitempty"`
}

// ReplicaStatus is [curfew.ReplicaStats].
type ReplicaStatus struct {
	Address   string  `json:"address"`
	LeftOut   bool    `json:"leftOut"`
	InFlight  int     `json:"inFlight"`
	LatencyMs float64 `json:"latencyMs"`
}

// DependencyStatus is the state of one dependency.
type DependencyStatus struct {
	Name string `json:"name"`
	TargetStatus

	// WithContext counts the calls that named the request they were made for. If
	// it stays at zero, the application passes on neither header nor baggage.
	WithContext    uint64 `json:"withContext"`
	WithoutContext uint64 `json:"withoutContext"`
}

// Status returns the current state and counts.
func (p *Proxy) Status() Status {
	s := p.current.Load()
	status := Status{Draining: p.draining.Load(), Dependencies: []DependencyStatus{}}
	if s.Listen != "" {
		status.Admission = admissionStatus(p.inbound.gate.Stats())
		status.Application = new(p.inbound.upstream.status())
	}
	for _, d := range s.Dependencies {
		out := s.outbounds[d.Name]
		status.Dependencies = append(status.Dependencies, DependencyStatus{
			Name: d.Name, TargetStatus: out.upstream.status(), WithContext: out.tied.Load(), WithoutContext: out.untied.Load(),
		})
	}
	return status
}

func admissionStatus(s curfew.GateStats) *AdmissionStatus {
	return &AdmissionStatus{
		InFlight: s.InFlight, Waiting: s.Waiting, Limit: s.Limit, Admitted: s.Admitted,
		TimedOut: s.TimedOut, TooLate: s.TooLate, Overloaded: s.Overloaded, Drained: s.Drained, WouldRefuse: s.WouldRefuse,
	}
}

func (u *upstream) status() TargetStatus {
	s := u.stats()
	status := TargetStatus{
		Breaker: s.Breaker.String(), RetryBudget: s.RetryTokens, InFlight: s.InFlight, Waiting: s.Waiting,
		LatencyMs: milliseconds(s.Latency),
		Calls:     s.Calls, Answered: s.Answered, Failed: s.Failed, TimedOut: s.TimedOut, Canceled: s.Canceled,
		Refused: s.Refused, Retries: s.Retries, Hedges: s.Hedges,
	}
	for _, r := range s.Replicas {
		status.Replicas = append(status.Replicas, ReplicaStatus{r.Address, r.LeftOut, r.InFlight, milliseconds(r.Latency)})
	}
	if stale := u.stale.Load(); stale != nil {
		status.StaleAnswers = stale.Stats().Degraded
	}
	return status
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
