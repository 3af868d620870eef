package system

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// ladder has 2^n paths.
func ladder(n int) string {
	yaml := "lab: {sweep: {services: [s0]}}\nservices:\n"
	for i := range n {
		yaml += fmt.Sprintf("  s%d: {calls: [{to: s%d}, {to: s%[2]d}]}\n", i, i+1)
	}
	return yaml + fmt.Sprintf("  s%d: {}\n", n)
}

// star is a service that calls n others.
func star(n int, rate float64) string {
	var calls, leaves string
	for i := range n {
		calls, leaves = calls+fmt.Sprintf("{to: s%d},", i), leaves+fmt.Sprintf("  s%d: {}\n", i)
	}
	return fmt.Sprintf("services:\n  hub: {rate: %g, calls: [%s]}\n%s", rate, calls, leaves)
}

func TestWhatCannotRunIsRefusedWithTheReason(t *testing.T) {
	const two = "services: {a: {rate: 10}, b: {}}\n"
	fault := func(keys string) string { return two + "lab: {experiments: [{faults: [{" + keys + "}]}]}" }
	for _, tt := range []struct{ yaml, want string }{
		{"services: {a: {rate: 1e9}}", "would send 25 billion requests, and the limit is 1 million; shorten lab.duration"},
		{"services: {a: {calls: [{to: b, fanOut: 1000000}]}, b: {}}", "would make 2.5 billion calls, and the limit is 5 million"},
		{ladder(2000), "would make more than a trillion calls"},
		{star(300, 1), "there would be 1205 experiments, and the limit is 1000; name the services to sweep"},
		{star(100, 200), "calls, and the limit is 200 million"},
		{"services: {a: {rate: 1e-300}}", "the lab needs 20"},
		{"services: {a: {deadline: 2h}}", ":1:16: the lab's callers wait 1h at most"},
		{"services: {a: {calls: [{to: b}]}, b: {calls: [{to: a}]}}", ":1:47: the call from b to a closes a cycle"},
		{two + "lab: {sweep: {off: true}}", "there is nothing to run"},
		{two + "lab: {sweep: {services: [c]}}", `:2:26: no service is named "c"`},
		{two + "lab: {duration: 2h}", ":2:7: duration must be between 1s and 1h"},
		{two + "lab: {experiments: [{entry: b}]}", "b has no callers from outside"},
		{two + "lab: {experiments: [{expect: {success: 99}}]}", "success must be between 0 and 1"},
		{two + "lab: {experiments: [{expect: {recovery: 1s}}]}", "recovery needs a fault"},
		{fault("service: b, kind: hang"), "no traffic reaches b"},
		{fault("service: a"), `a fault needs "service" and "kind"`},
		{fault("service: a, kind: crash"), "write hang, fail, slow or overload"},
		{fault("service: a, kind: fail, share: 0"), "share must be above 0"},
		{fault("service: a, kind: overload, share: 1"), "share is not for an overload"},
		{fault("service: a, kind: hang, factor: 2"), "factor is only for"},
		{fault("service: a, kind: slow, factor: 2, delay: 1s"), "delay is only for"},
		{fault("service: a, kind: overload, factor: 1000000"), "requests, and the limit is 1 million"},
	} {
		if _, err := build(tt.yaml); err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%.100s:\ngot %v\nwant %q", tt.yaml, err, tt.want)
		}
	}
}

func TestWhatIsAssumedIsSaid(t *testing.T) {
	s := mustBuild(t, "services: {db: {}, shop: {timeout: 20s, calls: [{to: db}]}}")
	want := []string{
		`No "rate" is given, so 100 requests a second go to shop.`,
		`No "deadline" is given for shop, so callers wait 15 s, or for a longer timeout.`,
		`No "latency" is given for shop, db, so it is taken as 1 ms.`,
	}
	if shop := s.Services[0]; !slices.Equal(s.Notes, want) || shop.Rate != 100 || shop.Patience != 20*time.Second {
		t.Errorf("got %+v with the notes %q", shop, s.Notes)
	}
}

func TestAFaultLastsLongEnoughToMeasure(t *testing.T) {
	for rate, want := range map[float64]time.Duration{1000: 10 * time.Second, 2: 250 * time.Second, 0.01: time.Hour} {
		if got := mustBuild(t, star(1, rate)).Duration; got != want {
			t.Errorf("at %v a second: %v, want %v", rate, got, want)
		}
	}
}

func TestATinyRateBesideOthersSendsNothing(t *testing.T) {
	s := mustBuild(t, "services: {a: {rate: 50}, b: {rate: 1e-300}}")
	simulate(t, s, "b fails", with).want(t, "success", 100, 100)
}
