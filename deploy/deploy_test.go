package deploy_test

import (
	"os"
	"strings"
	"testing"

	"github.com/curfew-go/curfew/curfewconfig"
	"github.com/curfew-go/curfew/internal/proxy"
)

func TestTheProxyAcceptsTheManifestsSettings(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	manifest, err := os.ReadFile("sidecar.yaml")
	check(err)
	_, rest, _ := strings.Cut(string(manifest), "curfew.yaml: |\n")
	settings, _, _ := strings.Cut(rest, "---")
	file, err := curfewconfig.Parse("curfew.yaml", []byte(settings))
	check(err)
	service, err := file.Service("shop")
	check(err)
	c := proxy.ConfigOf(service)
	check(c.Validate())

	for _, want := range []string{
		"{name: http, containerPort: " + strings.TrimPrefix(c.Listen, ":") + "}",
		"{name: admin, containerPort: " + strings.TrimPrefix(c.Admin, ":") + "}",
		`value: "http://` + c.Dependencies[0].Listen + `"`,
	} {
		if !strings.Contains(string(manifest), want) {
			t.Errorf("the pod has no %s", want)
		}
	}
}
