package curfewconfig_test

import (
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewconfig"
)

const cafe = `services:
  café:
    timeout: 2s
    trusted: [10.0.0.0/8, "::1"]
    routes:
      GET /export: {timeout: 1m}
    calls:
      - to: 在庫
        timeout: 500ms
        retry: {attempts: 2, budget: {ratio: 20%}}
        hedge: {}
  在庫:
`

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	admission := curfew.Admission{
		Timeout: 2 * time.Second,
		Trusted: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("::1/128")},
		Routes:  map[string]curfew.Route{"GET /export": {Timeout: time.Minute}},
	}
	policy := curfew.Policy{
		Timeout: 500 * time.Millisecond, Hedge: &curfew.Hedge{},
		Retry: curfew.Retry{Attempts: 2, Budget: curfew.Budget{Ratio: 0.2}},
	}
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(cafe)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	for name, text := range map[string]string{
		"plain":             cafe,
		"BOM":               "\ufeff" + cafe,
		"CRLF":              strings.ReplaceAll(cafe, "\n", "\r\n"),
		"CR":                strings.ReplaceAll(cafe, "\n", "\r"),
		"UTF-16LE":          utf16(unicode.LittleEndian),
		"UTF-16BE":          utf16(unicode.BigEndian),
		"no last line end":  strings.TrimSpace(cafe),
		"comments":          "# Größe ✅\n" + strings.ReplaceAll(cafe, "\n", "  # timeout: 1\n"),
		"a Latin-1 comment": "# Gr\xf6\xdfe\n" + cafe,
		"quotes":            strings.NewReplacer("2s", `"2s"`, "attempts: 2", `attempts: '2'`).Replace(cafe),
		"documents":         "---\n---\n" + strings.Replace(cafe, "\n  在庫:", "\n---\nservices:\n  在庫:", 1) + "...\n",
		"anchors": "x-short: &short 500ms\nx-call: &call {timeout: *short, hedge: {tied: true}}\n" +
			strings.Replace(cafe, "timeout: 500ms", "<<: *call", 1),
		"JSON": `{"services": {"caf\u00e9": {"timeout": "2s", "trusted": ["10.0.0.0/8", "::1"], "routes": {"GET /export": {"timeout": "1m"}},
	"calls": [{"to": "在庫", "timeout": "500ms", "retry": {"attempts": 2, "budget": {"ratio": 0.2}}, "hedge": {}}]}, "在庫": {}}}`,
	} {
		t.Run(name, func(t *testing.T) {
			f, err := curfewconfig.Parse("curfew.yaml", []byte(text))
			if err != nil {
				t.Fatal(err)
			}
			all := f.All()
			if len(all) != 2 || all[0].Name != "café" || all[1] != f.Services["在庫"] {
				t.Fatalf("services %v, want café and 在庫", all)
			}
			got, err := all[0].Policy("在庫")
			if err != nil || !reflect.DeepEqual(got, policy) || !reflect.DeepEqual(all[0].Admission, admission) {
				t.Errorf("got %+v and %+v, %v", all[0].Admission, got, err)
			}
		})
	}
}

func TestAliasesShareNoSettings(t *testing.T) {
	f, err := curfewconfig.Parse("f", []byte("services: {a: {calls: [&c {to: b, hedge: {}}, *c]}, b: {}}"))
	if err != nil {
		t.Fatal(err)
	}
	if calls := f.Services["a"].Calls; calls[0] == calls[1] || calls[0].Hedge == calls[1].Hedge {
		t.Error("a change to one call would change the other")
	}
}

func TestAMissingFileServiceOrCallIsNamed(t *testing.T) {
	if _, err := curfewconfig.LoadService("nowhere.yaml", "shop"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
	const example = "../examples/curfew.yaml"
	_, err := curfewconfig.LoadService(example, "shpo")
	wantMessage(t, err, example+`: no service is named "shpo"; did you mean "shop"?`)

	shop, err := curfewconfig.LoadService(example, "shop")
	if err != nil {
		t.Fatal(err)
	}
	_, err = shop.Policy("ledger")
	wantMessage(t, err, `shop has no call named "ledger"; choose from stock, reviews, payments`)
}

func wantMessage(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got  %v\nwant %s", err, want)
	}
}

func FuzzParse(f *testing.F) {
	for _, name := range []string{"curfew", "fragile"} {
		example, err := os.ReadFile("../examples/" + name + ".yaml")
		if err != nil {
			f.Fatal(err)
		}
		f.Add(example)
	}
	f.Add([]byte(cafe))
	f.Add([]byte("x-a: &a {timeout: PT1S, minTime: 0:00:00.5}\nservices: {a: {<<: [*a], calls: [{to: a, rateLimit: {perSecond: 1e3/s}}]}}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := curfewconfig.Parse("f", data)
		if err != nil {
			if !errors.As(err, new(*curfewconfig.Error)) {
				t.Fatalf("an error with no place: %v", err)
			}
			return
		}
		// The constructors panic on what is not valid.
		for _, s := range file.All() {
			curfew.NewGate(s.Admission)
			for _, c := range s.Calls {
				curfew.NewDependency(file.Services[c.To].Name, c.Policy)
			}
		}
	})
}
