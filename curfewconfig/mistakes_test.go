package curfewconfig_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/curfew-go/curfew/curfewconfig"
)

// A mistake is a file with a ^ before the place of its error, and a part of the message.
type mistake struct{ text, want string }

func inService(keys, want string) mistake {
	return mistake{"services:\n  b: {}\n  é: {" + keys + "}\n", want}
}

func inCall(keys, want string) mistake { return inService("calls: [{to: b, "+keys+"}]", want) }

func inLab(keys, want string) mistake {
	return mistake{"services: {shop: {}}\nlab: {" + keys + "}", want}
}

func inFault(keys, want string) mistake {
	return inLab("experiments: [{faults: [{service: shop, "+keys+"}]}]", want)
}

func wantMistakes(t *testing.T, mistakes ...mistake) {
	t.Helper()
	for _, m := range mistakes {
		before, after, _ := strings.Cut(m.text, "^")
		lines := strings.Split(before, "\n")
		at := curfewconfig.Position{File: "f", Line: len(lines), Column: 1 + len([]rune(lines[len(lines)-1]))}
		for _, text := range []string{before + after, "\ufeff" + strings.ReplaceAll(before+after, "\n", "\r\n")} {
			_, err := curfewconfig.Parse("f", []byte(text))
			if got, ok := errors.AsType[*curfewconfig.Error](err); !ok || got.Position != at || !strings.Contains(got.Message, m.want) {
				t.Errorf("%q\ngot  %v\nwant %v: %s", text, err, at, m.want)
			}
		}
	}
}

func TestAnUnknownKeyGetsItsPlaceAndTheLikelyFix(t *testing.T) {
	wantMistakes(t,
		mistake{"^service: {}", `did you mean "services"?`},
		inService("^timout: 1s", `unknown key "timout"; did you mean "timeout"?`),
		inService("^max_concurrent: 1", `did you mean "maxConcurrent"?`),
		inService("^timeout:1s", `put a space after the colon: "timeout: 1s"`),
		inService("^logger: x", "choose from timeout, minTime"),
		inService("^x-note: 1", "unknown key"),
		inCall("^retries: 3", `did you mean "retry"?`),
		inCall("^attempts: 3", `it belongs under "retry"`),
		inCall("^perTryTimeout: 1s", `did you mean "attemptTimeout"?`),
	)
}

func TestAValueOfTheWrongShapeGetsItsPlaceAndTheLikelyFix(t *testing.T) {
	wantMistakes(t,
		inService("timeout: ^500", "timeout: 500 has no unit; write 500ms or 500s"),
		inService("^timeout: [1s]", "must be a duration such as 500ms, not a list"),
		inService("^timeout: ", "timeout has no value"),
		inService("latency: ^5ms", `write "latency: {median: 5ms}"`),
		inService("trusted: ^everyone", "not a network"),
		inService("calls: [^b]", `write "- to: b"`),
		inService("^calls: {to: b}", `start each item with "- "`),
		inCall("retry: ^3", `write "retry: {attempts: N}"`),
		inCall("breaker: ^false", `write "breaker: {off: true}"`),
		inCall("hedge: ^true", `write "hedge: {}"`),
		inCall("^hedge: ", `write "hedge: {}" to turn it on`),
		inCall("^idempotent: ", "write true or false"),
		mistake{"^services: [a]", `with no "-" before it`},
		mistake{"^apiVersion: v1\nkind: Service", "Kubernetes manifest"},
	)
}

// Case C58.
func TestSettingsThatCouldGiveANegativeWaitAreRefusedByName(t *testing.T) {
	wantMistakes(t,
		inCall("retry: {^pause: -1s}", "retry.pause is -1s, but must not be negative"),
		inCall("retry: {^jitter: 200%}", `unknown key "jitter"; pauses are always drawn at random`),
		inCall("retry: {^delay: -1s}", `unknown key "delay"; did you mean "pause"?`),
		inCall("retry: {^pause: 2s, maxPause: 1s}", "retry.pause is 2s, but must not exceed retry.maxPause"),
		inCall("retry: {budget: {^ratio: 200%}}", "retry.budget.ratio is 2, but must be between 0 and 1"),
		inCall("hedge: {^delay: -1 second}", "hedge.delay is -1s"),
		inCall("timeout: 1s, ^margin: 2s", "margin is 2s, but must be less than timeout"),
		inCall("^rateLimit: {}", "rateLimit.perSecond is 0"),
		inService("^timeout: -1s", "timeout is -1s"),
		inService(`routes: {GET /a.b: {^minTime: -1s}}`, "routes.GET /a.b.minTime is -1s"),
		inService("proxy: {^grace: -1s}", "grace must not be negative"),
		inService("latency: {^median: -1s}", "median must not be negative"),
	)
}

func TestWhatMakesNoSenseIsRefused(t *testing.T) {
	wantMistakes(t,
		mistake{"services: {stock: {calls: [{to: ^stok}]}}", `did you mean "stock"?`},
		inService("calls: [{to: ^ledger}]", `add "ledger: {}" under "services"`),
		inService("calls: [^{timeout: 1s}]", `a call needs "to"`),
		inService("^passesDeadline: true", `"plain: true"`),
		inService("^errorRate: 5", "between 0 and 1"),
		inService("latency: {median: 2s, ^p99: 1s}", "below the median"),
		inService("goal: {latency: 1s, ^share: 99}", "such as 0.99 or 99%"),
		inService("waive: [^{rule: cycle}]", "reason must say why"),
		inService("proxy: {^listen: 8080}", "a host and a port"),
		inCall("retry: {^attempts: 0}", `for no retries write "off: true"`),
		inCall("^fanOut: 0", "between 1 and"),
		inCall("^parallel: true", "leave it out of the first"),
		inCall("proxy: {^listen: ':9001', to: 'http://b'}", "must be a loopback address"),
		inLab("^duration: 1ms", "between 1s and 1h"),
		inLab("sweep: {services: [^shpo]}", `did you mean "shop"?`),
		inLab("experiments: [{expect: {^success: 99}}]", "between 0 and 1"),
		inFault("kind: ^crash", "write hang, fail, slow or overload"),
		inFault("kind: hang, ^factor: 2", "only for the kinds slow and overload"),
	)
}

func TestWhatIsWrittenTwiceIsRefused(t *testing.T) {
	wantMistakes(t,
		inService("timeout: 1s, ^timeout: 2s", `the key "timeout" is already written on line 3`),
		mistake{"services:\n  a: {}\n  ^a: {}", "already written on line 2"},
		mistake{"x-a: &a {timeout: 1s, ^timeout: 2s}\nservices: {a: {<<: *a}}", "already written on line 1"},
		mistake{"services: {a: {}}\n---\nservices: {^a: {}}", `service "a" is already written at f:1:12`},
		mistake{"lab: {}\n---\n^lab: {}", "lab is already written at f:1:1"},
	)
}

func TestSeveralMistakesAreShownButNotAll(t *testing.T) {
	text := "services:\n"
	for i := range 100 {
		text += fmt.Sprintf("  s%d: {timeout: 1}\n", i)
	}
	_, err := curfewconfig.Parse("f", []byte(text))
	if got := strings.Count(fmt.Sprint(err), "has no unit"); got != 10 {
		t.Errorf("%d mistakes are shown, want 10", got)
	}
}

func TestAnErrorDoesNotQuoteAPassword(t *testing.T) {
	for _, keys := range []string{"to: ['//me:hunter2@b']", "idempotency: 'me:hunter2@db'"} {
		_, err := curfewconfig.Parse("f", []byte("services: {a: {proxy: {"+keys+"}}}"))
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v", keys, err)
		}
	}
}

func TestAFileThatCannotBeReadIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"# nothing\n":               "f: the file is empty",
		"services:\n\ta: {}":        "f:2: not valid YAML: indent with spaces",
		strings.Repeat("[", 20_000): "nested more than 100 deep",
	} {
		_, err := curfewconfig.Parse("f", []byte(text))
		wantMessage(t, err, want)
	}
}
