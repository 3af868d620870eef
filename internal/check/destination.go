package check

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/curfew-go/curfew/curfewconfig"
)

type destinationRule struct {
	Host          string
	TrafficPolicy trafficPolicy
	Subsets       []struct {
		Name          string
		TrafficPolicy trafficPolicy
	}
}

type trafficPolicy struct {
	ConnectionPool    *connectionPool
	RetryBudget       *retryBudget
	PortLevelSettings []struct {
		Port           struct{ Number int }
		ConnectionPool *connectionPool
	}
}

type connectionPool struct {
	Source curfewconfig.Source
	TCP    struct{ ConnectTimeout istioDuration }
	HTTP   struct {
		MaxRetries  uint32
		MaxRequests uint32 `yaml:"http2MaxRequests"` // of any version, despite the name
	}
}

type retryBudget struct {
	Source  curfewconfig.Source
	Percent *float64
}

// A backendPolicy is the Gateway API's XBackendTrafficPolicy.
type backendPolicy struct {
	TargetRefs      []struct{ Name string }
	RetryConstraint *struct{ Budget retryBudget }
}

// apply sets l's budget. The percentage is of all requests, retries included.
func (b *retryBudget) apply(l *Layer) {
	share := *cmp.Or(b.Percent, new(float64(istioBudgetPercent))) / 100
	if share < 1 {
		const least = 1e-9 // zero would mean no budget
		l.Budget = Setting[float64]{max(share/(1-share), least), b.Source.Position(), true}
	}
}

// A policyIndex finds the policies of a destination by the name of its host.
type policyIndex map[string][]policy

type policy struct {
	host   Host
	rule   *destinationRule
	budget *retryBudget
}

func (m *manifests) indexPolicies() policyIndex {
	x := make(policyIndex)
	for _, r := range m.destinationRules {
		host := hostOf(r.Spec.Host, r.Metadata.Namespace)
		if r.Spec.Host == "*" || r.Spec.Host == "*.local" || strings.HasPrefix(r.Spec.Host, "*.svc.") || r.Spec.Host == "*.cluster.local" {
			host = Host{Name: "*"}
		}
		x[host.Name] = append(x[host.Name], policy{host: host, rule: &r.Spec})
	}
	for _, p := range m.backendPolicies {
		for _, target := range p.Spec.TargetRefs {
			if constraint := p.Spec.RetryConstraint; constraint != nil {
				host := hostOf(target.Name, p.Metadata.Namespace)
				x[host.Name] = append(x[host.Name], policy{host: host, budget: &constraint.Budget})
			}
		}
	}
	return x
}

// apply adds to l what the policies say of a destination. Only the most
// specific DestinationRule counts.
func (x policyIndex) apply(l *Layer, to Host, subset string, port int) {
	var rule *destinationRule
	_, domain, _ := strings.Cut(to.Name, ".")
	for _, name := range []string{to.Name, "*." + domain, "*"} {
		for _, p := range x[name] {
			switch {
			case !p.host.sharesNamespace(to):
			case p.budget != nil:
				p.budget.apply(l)
			case rule == nil:
				rule = p.rule
			}
		}
	}
	if rule == nil {
		return
	}
	pool, budget := rule.TrafficPolicy.poolFor(port), rule.TrafficPolicy.RetryBudget
	for _, s := range rule.Subsets {
		if s.Name == subset {
			pool, budget = cmp.Or(s.TrafficPolicy.poolFor(port), pool), cmp.Or(s.TrafficPolicy.RetryBudget, budget)
		}
	}
	if budget != nil {
		budget.apply(l)
	}
	if pool != nil {
		l.MaxRetries, l.MaxConcurrent = int(pool.HTTP.MaxRetries), int(pool.HTTP.MaxRequests)
		if connect := time.Duration(pool.TCP.ConnectTimeout); connect > 0 {
			l.ConnectTimeout = limitAt(connect, pool.Source, "tcp", "connectTimeout")
		}
	}
}

// addImpliedRoutes adds Istio's default route to each host that has a
// DestinationRule and no route of its own inside the mesh.
func (m *manifests) addImpliedRoutes(routes []*Route, policies policyIndex) ([]*Route, error) {
	mesh := make(routeIndex)
	for _, r := range routes {
		mesh.add(r, r.Hosts)
	}
	for _, rule := range m.destinationRules {
		waivers, err := rule.waivers()
		if err != nil {
			return nil, err
		}
		host := hostOf(rule.Spec.Host, rule.Metadata.Namespace)
		routed := slices.ContainsFunc(mesh[host.Name], func(r hostRoute) bool { return r.host.sharesNamespace(host) })
		if routed || host.Name == "" || strings.HasPrefix(host.Name, "*") {
			continue
		}
		at := rule.Source.At("spec", "host")
		r := &Route{
			Layer: m.istioDefaults(at), At: at.Position(), Resource: rule.String(),
			Hosts: []Host{host}, Backends: []Host{host}, implied: true, waivers: waivers,
		}
		policies.apply(&r.Layer, host, "", 0)
		mesh.add(r, r.Hosts)
		routes = append(routes, r)
	}
	return routes, nil
}

// poolFor returns the pool of a port. Settings for a port inherit nothing.
func (p *trafficPolicy) poolFor(port int) *connectionPool {
	for _, s := range p.PortLevelSettings {
		if s.Port.Number == port || port == 0 && len(p.PortLevelSettings) == 1 {
			return s.ConnectionPool
		}
	}
	return p.ConnectionPool
}
