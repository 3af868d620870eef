package check_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/curfew-go/curfew/internal/check"
)

func manifest(apiVersion, kind, metadata, spec string) string {
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {%s}\nspec: {%s}\n", apiVersion, kind, metadata, spec)
}

// virtualService routes the host db, with one rule for each set of keys.
func virtualService(rules ...string) string {
	var http string
	for _, keys := range rules {
		http += "{route: [{destination: {host: db, subset: v2, port: {number: 80}}}], " + keys + "}, "
	}
	return manifest("networking.istio.io/v1", "VirtualService", "name: db, namespace: prod", "hosts: [db], http: ["+http+"]")
}

func destinationRule(host, keys string) string {
	return manifest("networking.istio.io/v1beta1", "DestinationRule", "name: db, namespace: prod", "host: '"+host+"', "+keys)
}

// httpRoute routes the gateway edge to db, with one rule for each set of keys.
func httpRoute(rules ...string) string {
	var list string
	for _, keys := range rules {
		list += "{backendRefs: [{name: db, port: 80}], " + keys + "}, "
	}
	return manifest("gateway.networking.k8s.io/v1", "HTTPRoute", "name: db, namespace: prod", "parentRefs: [{name: edge}], rules: ["+list+"]")
}

func connectTimeout(d string) string { return "connectionPool: {tcp: {connectTimeout: " + d + "}}" }

func wantSettings(t *testing.T, cases map[string][2]string) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			routes := run(t, c[0]).Routes
			if len(routes) != 1 {
				t.Fatalf("%d routes, want 1", len(routes))
			}
			if got := settings(&routes[0].Layer); got != c[1] {
				t.Errorf("got  %s\nwant %s", got, c[1])
			}
		})
	}
}

func TestIstiosDefaultsAndZeros(t *testing.T) {
	const byDefault = "no limit, each no limit, connect 10s, 3 attempts after unavailable"
	operator := manifest("install.istio.io/v1alpha1", "IstioOperator", "", "meshConfig: {defaultHttpRetryPolicy: {attempts: 0}}")
	configMap := "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: istio}, data: {mesh: 'defaultHttpRetryPolicy: {attempts: 4, retryOn: reset}'}}\n"
	wantSettings(t, map[string][2]string{
		"nothing written":   {virtualService(""), byDefault},
		"zero is no limit":  {virtualService("timeout: 0s"), byDefault},
		"fractions":         {virtualService("timeout: 0.25s"), "250ms, each no limit, connect 10s, 3 attempts after unavailable"},
		"no retries":        {virtualService("retries: {attempts: 0}"), "no limit, each no limit, connect 10s, 1 attempts after unavailable"},
		"an idle block":     {virtualService("retries: {perTryTimeout: 1s}"), "no limit, each no limit, connect 10s, 1 attempts after unavailable"},
		"a full block":      {virtualService("retries: {attempts: 3, perTryTimeout: 1s, backoff: 0.005s, retryOn: 'reset, 429'}"), "no limit, each 1s, connect 10s, 4 attempts after failures, pause 5ms"},
		"a status":          {virtualService("retries: {attempts: 1, retryOn: 503}"), "no limit, each no limit, connect 10s, 2 attempts after failures"},
		"only unsent":       {virtualService("retries: {attempts: 1, retryOn: connect-failure}"), "no limit, each no limit, connect 10s, 2 attempts after unsent"},
		"an operator":       {virtualService("") + operator, "no limit, each no limit, connect 10s, 1 attempts after unavailable"},
		"the mesh's config": {virtualService("") + configMap, "no limit, each no limit, connect 10s, 5 attempts after failures"},
		"a delegate": {
			manifest("networking.istio.io/v1", "VirtualService", "name: root", "hosts: [db], http: [{delegate: {name: leaf}, timeout: 3s}]") +
				manifest("networking.istio.io/v1", "VirtualService", "name: leaf", "http: [{route: [{destination: {host: db}}]}]"),
			"3s, each no limit, connect 10s, 3 attempts after unavailable",
		},
	})
}

func TestTheMostSpecificDestinationRuleApplies(t *testing.T) {
	with := func(rules, want string) [2]string {
		return [2]string{virtualService("") + rules, "no limit, each no limit, connect " + strings.Replace(want, "s", "s, 3 attempts after unavailable", 1)}
	}
	policy := "trafficPolicy: {" + connectTimeout("1s") + "}"
	wantSettings(t, map[string][2]string{
		"a short name":      with(destinationRule("db", policy), "1s"),
		"a full name":       with(destinationRule("db.prod.svc.cluster.local", policy), "1s"),
		"another namespace": with(destinationRule("*.test.svc.cluster.local", policy), "10s"),
		"its namespace":     with(destinationRule("*.prod.svc.cluster.local", policy), "1s"),
		"a wildcard":        with(destinationRule("*.local", policy), "1s"),
		"no merging":        with(destinationRule("*.local", policy)+destinationRule("db", ""), "10s"),
		"a subset":          with(destinationRule("db", policy+", subsets: [{name: v2, trafficPolicy: {"+connectTimeout("2s")+"}}]"), "2s"),
		"a port":            with(destinationRule("db", "trafficPolicy: {portLevelSettings: [{port: {number: 80}, "+connectTimeout("3s")+"}]}"), "3s"),
		"a budget":          with(destinationRule("db", "trafficPolicy: {retryBudget: {}}"), "10s, budget 0.25"),
		"no route":          {destinationRule("db", policy), "no limit, each no limit, connect 1s, 3 attempts after unavailable"},
	})
}

func TestTheGatewayAPIsDefaultsAndZeros(t *testing.T) {
	istio := manifest("gateway.networking.k8s.io/v1", "Gateway", "name: edge, namespace: prod", "gatewayClassName: istio")
	budget := manifest("gateway.networking.x-k8s.io/v1alpha1", "XBackendTrafficPolicy", "name: p, namespace: prod",
		"targetRefs: [{name: db}], retryConstraint: {budget: {percent: 50}}")
	const both = "timeouts: {request: 1m30s, backendRequest: 2s}"
	wantSettings(t, map[string][2]string{
		"nothing written":       {httpRoute(""), "no limit, each no limit, connect no limit, 1 attempts after unsent"},
		"zero is no limit":      {httpRoute("timeouts: {request: 0s, backendRequest: 0s}"), "no limit, each no limit, connect no limit, 1 attempts after unsent"},
		"both timeouts":         {httpRoute(both), "1m30s, each 2s, connect no limit, 1 attempts after unsent"},
		"an empty retry":        {httpRoute("retry: {}"), "no limit, each no limit, connect no limit, 3 attempts after unavailable"},
		"codes":                 {httpRoute("retry: {attempts: 4, codes: [502], backoff: 9ms}"), "no limit, each no limit, connect no limit, 5 attempts after failures, pause 9ms"},
		"a timeout is repeated": {httpRoute(both + ", retry: {attempts: 1}"), "1m30s, each 2s, connect no limit, 2 attempts after failures"},
		"a budget":              {httpRoute("retry: {}") + budget, "no limit, each no limit, connect no limit, 3 attempts after unavailable, budget 1"},
		"Istio replaces":        {httpRoute(both) + istio, "2s, each no limit, connect 10s, 3 attempts after unavailable"},
		"Istio retries":         {httpRoute(both+", retry: {attempts: 1}") + istio, "1m30s, each 2s, connect 10s, 2 attempts after unavailable"},
	})
	if got := findings(run(t, httpRoute("timeouts: {request: 1s, backendRequest: 2s}")+istio), "inner-timeout"); len(got) != 1 {
		t.Errorf("backendRequest above request gave %v", got)
	}
}

func TestWhatTheClusterWouldRefuseIsAnError(t *testing.T) {
	for text, want := range map[string]string{
		virtualService("timeout: 5"):                   "Istio does not take",
		virtualService("timeout: -1s"):                 "Istio does not take",
		virtualService("timeout: 1s, timeout: 2s"):     "already written",
		virtualService("retries: {attempts: -1}"):      "must not be negative",
		httpRoute("timeouts: {request: 1.5s}"):         "the Gateway API does not take",
		httpRoute("timeouts: {backendRequest: 0}"):     "the Gateway API does not take",
		httpRoute("retry: {backoff: 1234567ms}"):       "the Gateway API does not take",
		virtualService("timeout: {{ .Values.wait }}"):  "helm template",
		httpRoute("retry: {codes: [gateway-timeout]}"): "not a number",
	} {
		wantError(t, text, "<stdin>:5:", want)
	}
}

func TestManifestsAsPeopleHaveThem(t *testing.T) {
	r := run(t, "", "testdata/helm-output.yaml")
	var got []string
	for _, route := range r.Routes {
		got = append(got, fmt.Sprint(route.At.Line, " ", route, " ", check.Brief(route.Timeout.Value)))
	}
	want := []string{"39 the route of VirtualService shop 3s", "51 route /cart of HTTPRoute site 4s"}
	if !slices.Equal(got, want) || r.Tally().Failed() {
		t.Errorf("routes %q, want %q; findings %v", got, want, r.Findings)
	}
	if len(r.Notes) != 1 || !strings.Contains(r.Notes[0], `"Virtualservice"`) {
		t.Errorf("notes %q, want one on the misspelt kind", r.Notes)
	}
}

func TestACallTakesTheRouteThatItsRequestsWould(t *testing.T) {
	mesh := virtualService(
		"timeout: 1s, match: [{headers: {canary: {exact: 'yes'}}}]",
		"timeout: 2s, name: reports, match: [{uri: {prefix: /report}}]",
		"timeout: 3s, match: [{uri: {prefix: /report/daily}}]",
		"timeout: 4s")
	gateway := httpRoute(
		"timeouts: {request: 5s}",
		"timeouts: {request: 6s}, matches: [{path: {value: /report}}]",
		"timeouts: {request: 7s}, matches: [{path: {value: /report/daily}}]")
	rule := destinationRule("db", "")
	for _, tt := range []struct{ caller, call, manifests, want string }{
		{"app: {", "", mesh, "4s"},
		{"app: {", "route: reports", mesh, "2s"},
		{"app: {", "route: /report/daily", mesh, "2s"}, // Istio takes the first that matches
		{"edge: {", "route: /report/daily", gateway, "7s"},
		{"edge: {", "route: /reports", gateway, "5s"},
		{"edge: {", "", mesh + gateway, "5s"},
		{"app: {", "", gateway, "no limit"},
		{"app: {plain: true, ", "", gateway + rule, "5s"},
		{"app: {plain: true, ", "", mesh + gateway, "4s"},
	} {
		r := run(t, "services: {"+tt.caller+"calls: [{to: store, "+tt.call+"}]}, store: {host: db.prod}}\n"+tt.manifests)
		if got := check.Brief(r.Calls[0].AttemptTimeout().Value); got != tt.want {
			t.Errorf("%s %s waits %s, want %s", tt.caller, tt.call, got, tt.want)
		}
	}
	wantError(t, "services: {app: {calls: [{to: db, route: report}]}, db: {}}\n"+mesh, "<stdin>:1:35", "no route to db")
}

func TestAServiceInTwoNamespacesIsNoted(t *testing.T) {
	prod := virtualService("timeout: 1s")
	r := run(t, "services: {app: {calls: [{to: db}]}, db: {}}\n"+prod+strings.ReplaceAll(prod, "prod", "test"))
	if want := `db was taken to be db.prod, not db.test; set "host" to choose.`; !slices.Equal(r.Notes, []string{want}) {
		t.Errorf("notes %q, want %q", r.Notes, want)
	}
}

func TestADestinationRuleAloneIsJudgedAgainstItsCallers(t *testing.T) {
	rule := destinationRule("db", "trafficPolicy: {"+connectTimeout("6s")+"}")
	wantNoFinding(t, rule)
	wantNoFinding(t, "services: {app: {calls: [{to: db, timeout: 7s}]}, db: {}}\n"+rule)
	got := run(t, "services: {app: {calls: [{to: db, timeout: 2s}]}, db: {}}\n"+rule).Findings
	if len(got) != 1 || got[0].Arithmetic != "connect timeout 6s ≥ response timeout 2s" {
		t.Errorf("findings %v, want one on the connect timeout", got)
	}
}
