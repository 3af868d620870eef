package check

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/curfew-go/curfew/curfewconfig"
)

// gatewayDefaultRetries is what Istio, for one, makes of a retry with no attempts.
const gatewayDefaultRetries = 2

// A gatewayDuration is as strict as the cluster: no fraction, sign or bare zero.
type gatewayDuration time.Duration

var gatewayDurationForm = regexp.MustCompile(`^(\d{1,5}(h|m|s|ms)){1,4}$`)

func (d *gatewayDuration) UnmarshalText(text []byte) error {
	if !gatewayDurationForm.Match(text) {
		return fmt.Errorf("the Gateway API does not take %.60q as a duration; write whole numbers with a unit, like 1500ms, 1m30s or 0s", text)
	}
	parsed, err := time.ParseDuration(string(text))
	*d = gatewayDuration(parsed)
	return err
}

type gateway struct{ GatewayClassName string }

type httpRoute struct {
	ParentRefs []reference
	Rules      []httpRule
}

type reference struct {
	Kind, Name, Namespace string
	Port                  int
}

func (r reference) host(namespace string) Host { return Host{r.Name, cmp.Or(r.Namespace, namespace)} }

type httpRule struct {
	Source      curfewconfig.Source
	Name        string
	Matches     []httpMatch
	BackendRefs []reference
	Timeouts    struct{ Request, BackendRequest *gatewayDuration }
	Retry       *struct {
		Attempts *uint16 // retries, despite the name
		Codes    []int
		Backoff  gatewayDuration
	}
}

type httpMatch struct {
	Path                 struct{ Type, Value string }
	Method               string
	Headers, QueryParams []curfewconfig.Source
}

func (m *manifests) gatewayRoutes(policies policyIndex) (routes []*Route, err error) {
	istioGateways := make(map[string][]Host)
	for _, g := range m.gateways {
		if strings.HasPrefix(g.Spec.GatewayClassName, "istio") {
			istioGateways[g.Metadata.Name] = append(istioGateways[g.Metadata.Name], g.host())
		}
	}
	for _, resource := range m.httpRoutes {
		shared := Route{Resource: resource.String()}
		if shared.waivers, err = resource.waivers(); err != nil {
			return nil, err
		}
		namespace, byIstio := resource.Metadata.Namespace, false
		for _, parent := range resource.Spec.ParentRefs {
			if parent.Kind == "Service" {
				shared.Hosts = append(shared.Hosts, parent.host(namespace))
				continue
			}
			shared.Gateways = append(shared.Gateways, parent.Name)
			byIstio = byIstio || slices.ContainsFunc(istioGateways[parent.Name], parent.host(namespace).sharesNamespace)
		}
		for _, rule := range resource.Spec.Rules {
			if r := m.gatewayRoute(shared, rule, namespace, byIstio); len(r.Backends) > 0 {
				policies.apply(&r.Layer, r.Backends[0], "", rule.BackendRefs[0].Port)
				routes = append(routes, r)
			}
		}
	}
	return routes, nil
}

// gatewayRoute adds one rule to what the routes of its resource share.
func (m *manifests) gatewayRoute(r Route, rule httpRule, namespace string, byIstio bool) *Route {
	r.At, r.Name = rule.Source.Position(), rule.Name
	for _, backend := range rule.BackendRefs {
		r.Backends = append(r.Backends, backend.host(namespace))
	}
	for _, match := range rule.Matches {
		r.Matches = append(r.Matches, Match{
			Path: match.Path.Value, Exact: match.Path.Type == "Exact", Method: match.Method,
			Conditional: match.Path.Type == "RegularExpression" || len(match.Headers)+len(match.QueryParams) > 0,
		})
	}

	none := Limit{Value: Forever, At: r.At}
	r.Layer = Layer{Timeout: none, AttemptTimeout: none, ConnectTimeout: none, Attempts: Setting[int]{Value: 1, At: r.At}}
	if byIstio {
		r.Layer = m.istioDefaults(rule.Source)
	}
	r.System = GatewayAPI
	if retry := rule.Retry; retry != nil {
		retries := *cmp.Or(retry.Attempts, new(uint16(gatewayDefaultRetries)))
		r.Attempts = Setting[int]{1 + int(retries), rule.Source.At("retry", "attempts").Position(), true}
		r.AttemptTimeout, r.Repeats, r.Backoff = none, Unavailable, AtLeast
		r.Pause = Setting[time.Duration]{time.Duration(retry.Backoff), rule.Source.At("retry", "backoff").Position(), retry.Backoff > 0}
		// The API counts an attempt's timeout as a connection error. Istio does not.
		timesOut := !byIstio && rule.Timeouts.BackendRequest != nil && *rule.Timeouts.BackendRequest > 0
		if timesOut || slices.ContainsFunc(retry.Codes, func(code int) bool { return code >= 500 }) {
			r.Repeats = Failures
		}
	}
	if d := rule.Timeouts.Request; d != nil {
		r.Timeout = meshLimit(time.Duration(*d), rule.Source, "timeouts", "request")
	}
	if d := rule.Timeouts.BackendRequest; d != nil {
		limit := meshLimit(time.Duration(*d), rule.Source, "timeouts", "backendRequest")
		if byIstio && rule.Retry == nil && (r.Timeout.Value >= limit.Value || *d == 0) {
			r.Timeout = limit
		} else {
			r.AttemptTimeout = limit
		}
	}
	r.unspecified = !byIstio && !r.Timeout.Written
	return &r
}
