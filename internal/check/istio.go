package check

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/curfew-go/curfew/curfewconfig"
)

// Istio's defaults.
const (
	istioDefaultRetries = 2
	istioRetryOn        = "connect-failure,refused-stream,unavailable,cancelled"
	istioBackoff        = 25 * time.Millisecond
	istioConnect        = 10 * time.Second
	istioBudgetPercent  = 20
)

// An istioDuration is as strict as the cluster, which takes Go's spelling only.
type istioDuration time.Duration

func (d *istioDuration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil || parsed < 0 {
		return fmt.Errorf("Istio does not take %.60q as a duration; write it with a unit, like 500ms or 2.5s", text) //nolint:staticcheck // It starts with a name.
	}
	*d = istioDuration(parsed)
	return nil
}

type virtualService struct {
	Hosts, Gateways []string
	HTTP            []istioRoute
}

type istioRoute struct {
	Source   curfewconfig.Source
	Name     string
	Match    []istioMatch
	Route    []struct{ Destination destination }
	Delegate *struct{ Name, Namespace string }
	Timeout  *istioDuration
	Retries  *istioRetries
	Fault    struct {
		Delay struct{ FixedDelay istioDuration }
	}
}

type istioMatch struct {
	Source      curfewconfig.Source
	URI, Method struct{ Exact, Prefix, Regex string }
}

type destination struct {
	Host, Subset string
	Port         struct{ Number int }
}

type istioRetries struct {
	Source                 curfewconfig.Source
	Attempts               uint16 // retries, despite the name
	PerTryTimeout, Backoff istioDuration
	RetryOn                string
}

func (m *manifests) istioRoutes(policies policyIndex) (routes []*Route, err error) {
	roots := m.delegations()
	for _, vs := range m.virtualServices {
		waivers, err := vs.waivers()
		if err != nil {
			return nil, err
		}
		root := roots[vs.Metadata.Name]
		if len(vs.Spec.Hosts) > 0 || root.service == nil || !root.target.sharesNamespace(vs.host()) {
			root = delegation{service: vs}
		}
		hosts, gateways := reach(root.service)
		for _, rule := range vs.Spec.HTTP {
			if len(rule.Route) == 0 {
				continue // a redirect, a fixed answer or a delegation
			}
			r := &Route{
				Layer: m.istioLayer(rule, root.rule), At: rule.Source.Position(), Resource: vs.String(), Name: rule.Name,
				Hosts: hosts, Gateways: gateways, delay: time.Duration(rule.Fault.Delay.FixedDelay), waivers: waivers,
			}
			for _, match := range rule.Match {
				r.Matches = append(r.Matches, match.simplify())
			}
			for _, to := range rule.Route {
				r.Backends = append(r.Backends, hostOf(to.Destination.Host, vs.Metadata.Namespace))
			}
			first := rule.Route[0].Destination
			policies.apply(&r.Layer, r.Backends[0], first.Subset, first.Port.Number)
			routes = append(routes, r)
		}
	}
	return routes, nil
}

// A delegation is a rule that hands its requests to another VirtualService.
type delegation struct {
	service *resource[virtualService]
	rule    istioRoute
	target  Host
}

func (m *manifests) delegations() map[string]delegation {
	byName := make(map[string]delegation)
	for _, vs := range m.virtualServices {
		for _, rule := range vs.Spec.HTTP {
			if to := rule.Delegate; to != nil {
				byName[to.Name] = delegation{vs, rule, Host{to.Name, cmp.Or(to.Namespace, vs.Metadata.Namespace)}}
			}
		}
	}
	return byName
}

// reach returns the hosts that a VirtualService serves inside the mesh, and its gateways.
func reach(vs *resource[virtualService]) (hosts []Host, gateways []string) {
	for _, gateway := range vs.Spec.Gateways {
		if gateway != "mesh" {
			gateways = append(gateways, gateway[strings.LastIndex(gateway, "/")+1:])
		}
	}
	if len(gateways) == 0 || slices.Contains(vs.Spec.Gateways, "mesh") {
		for _, name := range vs.Spec.Hosts {
			hosts = append(hosts, hostOf(name, vs.Metadata.Namespace))
		}
	}
	return hosts, gateways
}

func (m istioMatch) simplify() Match {
	conditions := []string{"headers", "withoutHeaders", "queryParams", "sourceLabels", "sourceNamespace", "authority"}
	return Match{
		Path: cmp.Or(m.URI.Exact, m.URI.Prefix), Exact: m.URI.Exact != "", Method: m.Method.Exact,
		Conditional: m.URI.Regex != "" || slices.ContainsFunc(conditions, func(key string) bool { return m.Source.Has(key) }),
	}
}

// istioLayer returns the settings of a rule, which takes what it lacks from
// the rule that delegates to it.
func (m *manifests) istioLayer(rule, root istioRoute) Layer {
	l := m.istioDefaults(rule.Source)
	for _, from := range []istioRoute{root, rule} {
		if from.Timeout != nil {
			l.Timeout = meshLimit(time.Duration(*from.Timeout), from.Source, "timeout")
		}
	}
	if retries := cmp.Or(rule.Retries, root.Retries); retries != nil {
		retries.apply(&l)
	}
	return l
}

// meshLimit is like limitAt, where a zero that is written turns the limit off.
func meshLimit(d time.Duration, at curfewconfig.Source, path ...string) Limit {
	l := limitAt(d, at, path...)
	l.Written = at.Has(path...)
	return l
}

// istioDefaults returns what Istio does on a route that says nothing.
func (m *manifests) istioDefaults(rule curfewconfig.Source) Layer {
	at := rule.Position()
	l := Layer{
		System: Istio, Timeout: Limit{Value: Forever, At: at}, AttemptTimeout: Limit{Value: Forever, At: at},
		ConnectTimeout: Limit{Value: istioConnect, At: at},
		Attempts:       Setting[int]{Value: 1 + istioDefaultRetries, At: at}, Repeats: repeatsOn(istioRetryOn),
		Pause: Setting[time.Duration]{Value: istioBackoff, At: at}, MaxPause: 10 * istioBackoff,
	}
	if m.meshRetries != nil {
		m.meshRetries.apply(&l)
		for _, place := range []*Position{&l.Attempts.At, &l.AttemptTimeout.At, &l.Pause.At} {
			*place = at
		}
	}
	return l
}

func (r *istioRetries) apply(l *Layer) {
	l.Attempts = Setting[int]{1 + int(r.Attempts), r.Source.At("attempts").Position(), true}
	l.Repeats = repeatsOn(cmp.Or(r.RetryOn, istioRetryOn))
	l.AttemptTimeout = limitAt(0, r.Source, "perTryTimeout")
	if r.Attempts > 0 { // else Istio drops the whole block
		l.AttemptTimeout = limitAt(time.Duration(r.PerTryTimeout), r.Source, "perTryTimeout")
	}
	backoff := cmp.Or(time.Duration(r.Backoff), istioBackoff)
	l.Pause, l.MaxPause = Setting[time.Duration]{backoff, r.Source.At("backoff").Position(), r.Backoff > 0}, times(backoff, 10)
}

// repeatsOn reads a list of Envoy's conditions and status codes.
func repeatsOn(conditions string) Repeats {
	most := Unsent
	for condition := range strings.SplitSeq(conditions, ",") {
		condition = strings.TrimSpace(condition)
		status, _ := strconv.Atoi(condition) // zero for a word
		switch {
		case status >= 500, slices.Contains([]string{"5xx", "gateway-error", "reset", "internal", "deadline-exceeded"}, condition):
			return Failures
		case !slices.Contains([]string{"", "connect-failure", "refused-stream", "reset-before-request"}, condition):
			most = Unavailable
		}
	}
	return most
}

type meshConfig struct {
	Retries *istioRetries `yaml:"defaultHttpRetryPolicy"`
}

func (m *manifests) addOperator(document curfewconfig.Source) error {
	var operator resource[struct{ MeshConfig meshConfig }]
	err := document.Decode(&operator)
	m.meshRetries = cmp.Or(operator.Spec.MeshConfig.Retries, m.meshRetries)
	return err
}

// addConfigMap reads the mesh's configuration, which Istio keeps as YAML in a string.
func (m *manifests) addConfigMap(document curfewconfig.Source) error {
	var configMap struct {
		Metadata struct{ Name string }
		Data     struct{ Mesh string }
	}
	if !document.Has("data", "mesh") {
		return nil
	}
	if err := document.Decode(&configMap); err != nil || !strings.HasPrefix(configMap.Metadata.Name, "istio") {
		return err
	}
	name := fmt.Sprintf("%v: in mesh", document.At("data", "mesh").Position())
	inner, err := curfewconfig.Documents(name, strings.NewReader(configMap.Data.Mesh))
	if err != nil || len(inner) == 0 {
		return err
	}
	var config meshConfig
	err = inner[0].Decode(&config)
	m.meshRetries = cmp.Or(config.Retries, m.meshRetries)
	return err
}
