package check

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/curfew-go/curfew/curfewconfig"
)

// waiverPrefix starts the annotation that waives a rule for one resource.
const waiverPrefix = "curfew/waive."

// An object is what every Kubernetes resource has.
type object struct {
	APIVersion string
	Kind       string
	Items      []curfewconfig.Source
}

type metadata struct {
	Name, Namespace string
	Annotations     map[string]curfewconfig.Source
}

// A resource is an object of a kind that matters here.
type resource[Spec any] struct {
	Source   curfewconfig.Source
	Kind     string
	Metadata metadata
	Spec     Spec
}

func (r *resource[Spec]) String() string {
	return r.Kind + " " + strings.TrimPrefix(r.Metadata.Namespace+"/"+r.Metadata.Name, "/")
}

func (r *resource[Spec]) host() Host { return Host{r.Metadata.Name, r.Metadata.Namespace} }

// waivers returns the reasons in the resource's annotations, by rule.
func (r *resource[Spec]) waivers() (map[string]string, error) {
	reasons := make(map[string]string)
	for key, value := range r.Metadata.Annotations {
		rule, ok := strings.CutPrefix(key, waiverPrefix)
		if !ok {
			continue
		}
		var reason string
		if err := errors.Join(knownRule(rule, value.Position()), value.Decode(&reason)); err != nil {
			return nil, err
		}
		if strings.TrimSpace(reason) == "" {
			return nil, &curfewconfig.Error{Position: value.Position(), Message: key + " must say why the finding is acceptable"}
		}
		reasons[rule] = reason
	}
	return reasons, nil
}

// manifests holds the resources that bear on timeouts and retries. They refer
// to each other across files, so routes are worked out once all are read.
type manifests struct {
	virtualServices  []*resource[virtualService]
	destinationRules []*resource[destinationRule]
	httpRoutes       []*resource[httpRoute]
	gateways         []*resource[gateway]
	backendPolicies  []*resource[backendPolicy]
	meshRetries      *istioRetries // the mesh's default, if it has its own

	skipped map[string]Position // the first of each other kind that looks like a route
}

func (m *manifests) add(document curfewconfig.Source) error {
	var o object
	if err := document.Decode(&o); err != nil {
		return err
	}
	group, _, _ := strings.Cut(o.APIVersion, "/")
	switch group + " " + o.Kind {
	case "networking.istio.io VirtualService":
		return collect(&m.virtualServices, document)
	case "networking.istio.io DestinationRule":
		return collect(&m.destinationRules, document)
	case "gateway.networking.k8s.io HTTPRoute":
		return collect(&m.httpRoutes, document)
	case "gateway.networking.k8s.io Gateway":
		return collect(&m.gateways, document)
	case "gateway.networking.x-k8s.io XBackendTrafficPolicy":
		return collect(&m.backendPolicies, document)
	case "install.istio.io IstioOperator":
		return m.addOperator(document)
	case "v1 ConfigMap":
		return m.addConfigMap(document)
	}
	routes := document.Has("spec", "http") || document.Has("spec", "parentRefs") || document.Has("spec", "trafficPolicy")
	if kind := fmt.Sprintf("%.60q of %.60q", o.Kind, o.APIVersion); routes && m.skipped[kind] == (Position{}) {
		m.skipped[kind] = document.Position()
	}
	if strings.HasSuffix(o.Kind, "List") {
		for _, item := range o.Items {
			if err := m.add(item); err != nil {
				return err
			}
		}
	}
	return nil
}

// notes names the skipped kinds, since one may be a slip for a kind that is read.
func (m *manifests) notes() (notes []string) {
	for _, kind := range slices.Sorted(maps.Keys(m.skipped)) {
		notes = append(notes, fmt.Sprintf("Skipped the kind %s at %v, which check does not read.", kind, m.skipped[kind]))
	}
	return notes
}

func collect[Spec any](list *[]*resource[Spec], document curfewconfig.Source) error {
	r := new(resource[Spec])
	*list = append(*list, r)
	return document.Decode(r)
}

func (m *manifests) routes() ([]*Route, error) {
	policies := m.indexPolicies()
	istio, err := m.istioRoutes(policies)
	if err != nil {
		return nil, err
	}
	gateway, err := m.gatewayRoutes(policies)
	if err != nil {
		return nil, err
	}
	return m.addImpliedRoutes(append(istio, gateway...), policies)
}
