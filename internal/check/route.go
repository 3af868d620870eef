package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/curfew-go/curfew/curfewconfig"
)

// A Route is one rule of a VirtualService or an HTTPRoute, together with the
// policies of its destination.
type Route struct {
	Layer
	At       Position
	Resource string // such as "VirtualService prod/reviews"
	Name     string // the rule's own, or empty
	Matches  []Match

	Hosts    []Host   // calls inside the mesh to these take the route
	Gateways []string // so do requests through these
	Backends []Host

	unspecified bool              // the Gateway API leaves the timeout to the implementation
	implied     bool              // it is Istio's default, for a DestinationRule
	delay       time.Duration     // injected as a fault
	waivers     map[string]string // reasons, by rule
	calls       []*Call           // that take the route
	guarded     bool              // every caller has a timeout of curfew's
}

// A Match is one kind of request that a [Route] takes.
type Match struct {
	Path        string // a prefix, unless Exact
	Exact       bool
	Method      string
	Conditional bool // it also depends on something else, such as a header
}

// String names the route for a reader.
func (r *Route) String() string {
	switch {
	case r.Name != "":
		return fmt.Sprintf("route %s of %s", r.Name, r.Resource)
	case len(r.Matches) > 0 && r.Matches[0].Path != "":
		return fmt.Sprintf("route %s of %s", r.Matches[0].Path, r.Resource)
	}
	return "the route of " + r.Resource
}

// path returns who calls whom along r, as far as that is known.
func (r *Route) path() []string {
	switch {
	case len(r.calls) > 0:
		return r.calls[0].path()
	case len(r.Gateways) > 0 && len(r.Hosts) == 0:
		return []string{r.Gateways[0], r.Backends[0].Name}
	}
	return []string{"any caller", r.Backends[0].Name}
}

// fit says how well r suits a call's route key. Zero is not at all.
func (r *Route) fit(key string) (best int) {
	if key != "" && key == r.Name {
		return 1 << 30
	}
	matches := r.Matches
	if len(matches) == 0 {
		matches = []Match{{}}
	}
	for _, m := range matches {
		fit, catchesAll := 0, !m.Exact && len(m.Path) <= 1
		switch {
		case key == "" && catchesAll:
			fit = 2
		case key == "":
			fit = 1
		case !strings.HasPrefix(key, "/") || !r.takes(m, key):
			continue
		case r.System == Istio: // the first that matches wins
			fit = 1
		default: // the most exact wins
			fit = 1 + len(m.Path)
		}
		if !m.Conditional && m.Method == "" {
			fit += 1 << 20
		}
		best = max(best, fit)
	}
	return best
}

func (r *Route) takes(m Match, path string) bool {
	switch {
	case m.Exact:
		return path == m.Path
	case r.System == Istio:
		return strings.HasPrefix(path, m.Path)
	}
	return strings.HasPrefix(path+"/", strings.TrimSuffix(m.Path, "/")+"/") // whole segments
}

// A Host is a Kubernetes service, or an outside name with no namespace.
type Host struct {
	Name      string
	Namespace string // empty if it is not known, as in Helm's output
}

// hostOf reads a name as it is meant in the given namespace.
func hostOf(name, namespace string) Host {
	labels := strings.Split(strings.ToLower(strings.TrimSuffix(name, ".")), ".")
	switch {
	case len(labels) == 1:
		return Host{labels[0], namespace}
	case len(labels) == 2 || labels[2] == "svc":
		return Host{labels[0], labels[1]}
	}
	return Host{Name: strings.Join(labels, ".")}
}

func (h Host) String() string { return strings.TrimSuffix(h.Name+"."+h.Namespace, ".") }

func (h Host) sharesNamespace(other Host) bool {
	return h.Namespace == other.Namespace || h.Namespace == "" || other.Namespace == ""
}

// A routeIndex finds routes by the name of a host.
type routeIndex map[string][]hostRoute

type hostRoute struct {
	host  Host
	route *Route
}

func (x routeIndex) add(r *Route, hosts []Host) {
	for _, h := range hosts {
		x[h.Name] = append(x[h.Name], hostRoute{h, r})
	}
}

// find returns the routes of s. If they are in several namespaces it takes the
// first of those, and names another.
func (x routeIndex) find(s *Service) (routes []*Route, taken, other Host) {
	want := hostOf(cmp.Or(s.Config.Host, s.Name), "")
	taken = want
	for _, found := range x[want.Name] {
		switch {
		case found.host.sharesNamespace(taken):
			routes, taken.Namespace = append(routes, found.route), cmp.Or(taken.Namespace, found.host.Namespace)
		case want.Namespace == "":
			other = found.host
		}
	}
	return routes, taken, other
}

// attachRoutes gives each call the route that it takes. A mesh route applies to
// every caller, since sidecars do. A gateway's route applies to the service
// that has the gateway's name, and to a plain caller that has no other.
func attachRoutes(g *Graph, routes []*Route) (notes []string, err error) {
	if len(routes) == 0 {
		return nil, nil
	}
	mesh, ingress := make(routeIndex), make(routeIndex)
	for _, r := range routes {
		r.calls, r.guarded = nil, false
		mesh.add(r, r.Hosts)
		if len(r.Gateways) > 0 || len(r.Hosts) == 0 {
			ingress.add(r, r.Backends)
		}
	}
	for _, s := range g.Services {
		if len(s.Callers) == 0 {
			continue
		}
		inMesh, taken, other := mesh.find(s)
		fromGateways, takenToo, otherToo := ingress.find(s)
		if other == (Host{}) {
			taken, other = takenToo, otherToo
		}
		if other != (Host{}) {
			notes = append(notes, fmt.Sprintf(`%s was taken to be %s, not %s; set "host" to choose.`, s.Name, taken, other))
		}
		if err := s.takeRoutes(inMesh, fromGateways); err != nil {
			return nil, err
		}
	}
	return notes, nil
}

func (s *Service) takeRoutes(inMesh, fromGateways []*Route) error {
	byGateway := make(map[string][]*Route)
	for _, r := range fromGateways {
		for _, gateway := range r.Gateways {
			byGateway[gateway] = append(byGateway[gateway], r)
		}
	}
	for _, c := range s.Callers {
		routes := byGateway[hostOf(cmp.Or(c.From.Config.Host, c.From.Name), "").Name]
		if routes == nil {
			routes = inMesh
		}
		if (routes == nil || routes[0].implied) && c.From.Config.Plain && fromGateways != nil {
			routes = fromGateways
		}
		if err := c.take(routes); err != nil {
			return err
		}
	}
	if !slices.ContainsFunc(s.Callers, func(c *Call) bool { return c.From.Config.Plain }) {
		for _, r := range inMesh {
			r.guarded = len(r.Gateways) == 0
		}
	}
	return nil
}

func (c *Call) take(routes []*Route) error {
	best := 0
	for _, r := range routes {
		if fit := r.fit(c.Config.Route); fit > best {
			c.Route, best = r, fit
		}
	}
	switch {
	case c.Route != nil:
		c.Route.calls = append(c.Route.calls, c)
	case len(routes) > 0:
		return &curfewconfig.Error{
			Position: c.Config.Source.At("route").Position(),
			Message:  fmt.Sprintf("no route to %s has the name or takes the path %q; there is %v", c.To.Name, c.Config.Route, routes[0]),
		}
	}
	return nil
}
