package check_test

import (
	"strings"
	"testing"

	"github.com/curfew-go/curfew/internal/check"
)

func annotated(annotation string) string {
	return strings.Replace(virtualService(""), "name: db,", "name: db, annotations: {"+annotation+"},", 1)
}

func TestAWaiverCoversItsOwnRuleAndSubject(t *testing.T) {
	const waive = "waive: [{rule: no-timeout, reason: a stream}]"
	system := func(service, call string) string {
		return "services: {db: {}, log: {}, app: {plain: true, calls: [{to: log}, {to: db, " + call + "}], " + service + "}}\n"
	}
	for text, want := range map[string]check.Tally{
		system("", ""):    {Errors: 2},
		system("", waive): {Errors: 1, Waived: 1},
		system(waive, ""): {Waived: 2},
		system("", "") + annotated("curfew/waive.no-timeout: a stream"): {Errors: 1, Waived: 1},
		system("waive: [{rule: cycle, reason: none}]", ""):              {Errors: 2, Advice: 1},
		annotated("curfew/waive.no-timeout: a stream"):                  {Waived: 1},
		annotated("curfew/waive.no-jitter: a stream"):                   {Warnings: 1},
	} {
		r := run(t, text)
		if got := r.Tally(); got != want {
			t.Errorf("%s\ngot %+v, want %+v", text, got, want)
		}
		if last := r.Findings[len(r.Findings)-1]; want.Waived > 0 && last.Waiver != "a stream" {
			t.Errorf("the last finding is %+v, want a waived one", last)
		}
	}
}

func TestAWaiverNeedsARuleAndAReason(t *testing.T) {
	wantError(t, "services: {a: {waive: [{rule: no-timout, reason: x}]}}", `<stdin>:1:25: no rule is named "no-timout"; did you mean "no-timeout"?`)
	wantError(t, annotated("curfew/waive.everything: x"), "curfew check --help")
	wantError(t, annotated("curfew/waive.no-timeout: ' '"), "must say why")
}
