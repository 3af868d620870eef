package deploy_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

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
	var configMap struct{ Data map[string]string }
	check(yaml.Unmarshal(manifest, &configMap))
	file := filepath.Join(t.TempDir(), "curfew.yaml")
	check(os.WriteFile(file, []byte(configMap.Data["curfew.yaml"]), 0o600))
	service, err := curfewconfig.LoadService(file, "shop")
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
