package proxy_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewconfig"
	"github.com/curfew-go/curfew/internal/proxy"
)

// Case C58.
func TestAWrongSettingIsNamedBeforeAnythingListens(t *testing.T) {
	to := func(urls ...string) func(*proxy.Config) {
		return func(c *proxy.Config) { c.Application.URLs = urls }
	}
	for want, spoil := range map[string]func(*proxy.Config){
		"stock: curfew: Policy.Retry.Pause":    func(c *proxy.Config) { c.Dependencies[0].Policy.Retry.Pause = -time.Second },
		"Policy.Retry.Budget.Ratio":            func(c *proxy.Config) { c.Dependencies[0].Policy.Retry.Budget.Ratio = 2 },
		"Admission.MinTime":                    func(c *proxy.Config) { c.Admission.MinTime = -1 },
		"not a usable pattern":                 func(c *proxy.Config) { c.Admission.Routes = map[string]curfew.Route{"{": {}} },
		"stale is -1s":                         func(c *proxy.Config) { c.Application.Stale = -time.Second },
		"grace is -1s":                         func(c *proxy.Config) { c.Grace = -time.Second },
		`cannot listen on "8080"`:              func(c *proxy.Config) { c.Listen = "8080" },
		"no address to listen on":              func(c *proxy.Config) { c.Listen = "" },
		"nothing to do":                        func(c *proxy.Config) { *c = proxy.Config{} },
		"both listen on shop:8080":             func(c *proxy.Config) { c.Admin = front },
		"listen on loopback":                   func(c *proxy.Config) { c.Dependencies[0].Listen = ":9001" },
		"a name of its own":                    func(c *proxy.Config) { c.Dependencies = append(c.Dependencies, c.Dependencies...) },
		"both a certificate and its key":       func(c *proxy.Config) { c.CertFile = "cert.pem" },
		`idempotency must be "memory"`:         func(c *proxy.Config) { c.Idempotency = "mysql://ann:secret@db" },
		"no URL":                               to(),
		`cannot forward to "127.0.0.1:9000"`:   to("127.0.0.1:9000"),
		`cannot forward to "http://a:99999"`:   to("http://a:99999"),
		"write http://app":                     to("http://app/api"),
		"no credentials":                       to("http://ann:secret@app"),
		"share one scheme":                     to("http://a", "https://b"),
		"a:80 is given twice":                  to("http://a", "http://a:80/"),
		"shop:8080 is the proxy's own address": to("http://" + front),
	} {
		virtual(t, func(r *rig) {
			c := sidecar(zeroPolicy)
			spoil(&c)
			_, err := proxy.Start(r.Context(), c, r.options)
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
				r.Fatalf("Start = %v, want an error with %q", err, want)
			}
			r.start(sidecar(zeroPolicy))
		})
	}
}

func TestAServiceReadsTheSameHoweverItWasSaved(t *testing.T) {
	const clean = `services:
  café: # the shop
    timeout: 2s
    proxy:
      listen: ":8080"
      to: http://127.0.0.1:9000
      admin: ":9090"
      idempotency: memory
      stale: &stale 5m
      grace: 5s
      tls: {cert: c.pem, key: k.pem}
    calls:
      - to: stock
        timeout: 500ms
        proxy: {listen: "127.0.0.1:9001", to: "http://stock", dns: "stock:80", stale: *stale}
      - to: database
  stock: {}
  database: {}
`
	want := proxy.Config{
		Listen: ":8080", Admin: ":9090", Idempotency: "memory", Grace: 5 * time.Second, CertFile: "c.pem", KeyFile: "k.pem",
		Application: proxy.Target{URLs: []string{"http://127.0.0.1:9000"}, Stale: 5 * time.Minute},
		Admission:   curfew.Admission{Timeout: 2 * time.Second},
		Dependencies: []proxy.Dependency{{
			Name: "stock", Listen: "127.0.0.1:9001", Policy: curfew.Policy{Timeout: 500 * time.Millisecond},
			Target: proxy.Target{URLs: []string{"http://stock"}, DNS: "stock:80", Stale: 5 * time.Minute},
		}},
	}
	for _, text := range []string{clean, "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), "---\n# saved\n" + clean} {
		file, err := curfewconfig.Parse("curfew.yaml", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		if got := proxy.ConfigOf(file.Services["café"]); !reflect.DeepEqual(got, want) {
			t.Errorf("got  %+v\nwant %+v", got, want)
		}
	}
}
