package main

import (
	"bytes"
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/curfew-go/curfew/internal/lab"
)

func sampleReport(cases ...lab.Comparison) lab.Report {
	return lab.Report{
		Scenario: lab.Scenario{Name: "tea", Summary: "Brewing", System: "A kettle.", Without: strings.Repeat("Cold. ", 13), With: "Hot."},
		Clock:    lab.Real,
		Took:     1500 * time.Millisecond,
		Cases:    cases,
	}
}

func served(name string, without, with float64) lab.Comparison {
	return lab.Comparison{Name: name, Rows: []lab.Row{
		{Label: "served", Unit: lab.UnitPercent, Without: without, With: with, Target: lab.Target{Relation: lab.AtLeast, Limit: 99.9}},
		{Label: "wait", Unit: lab.UnitMillis, Without: math.Inf(1), With: 1234.4},
	}}
}

func checkText(t *testing.T, got, want string) {
	t.Helper()
	if want = strings.TrimPrefix(want, "\n"); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestTextShowsAMiss(t *testing.T) {
	c := served("one cup", math.NaN(), 99.87)
	c.Quote = "418 I'm a teapot"
	report := sampleReport(c)
	checkText(t, labText{}.scenario(report)+labText{}.summary([]lab.Report{report}, 3), `
tea: Brewing
────────────────────────────────────────────────────────────────────────────────
  System   A kettle.
  Without  Cold. Cold. Cold. Cold. Cold. Cold. Cold. Cold. Cold. Cold. Cold.
           Cold. Cold.
  With     Hot.
  Ran      on loopback sockets, in 1.5 s.

            without  with curfew   target
  one cup
    served     none       99.87%  ≥ 99.9%  MISS
    wait      never     1,234 ms
    > 418 I'm a teapot

Targets met in 0 of 1 scenarios (seed 3).
Missed: tea
`)
}

func TestManyLikeCasesMakeAGrid(t *testing.T) {
	cases := []lab.Comparison{served("cup", 0, 100), served("pot", 12.34, 100), served("urn", 5, 7)}
	if !fitsGrid(cases) {
		t.Error("like cases do not fit a grid")
	}
	checkText(t, gridOf(cases), `
  without → with curfew        served              wait
  cup                       0% → 100%  never → 1,234 ms    ok
  pot                    12.3% → 100%  never → 1,234 ms    ok
  urn                       5% →   7%  never → 1,234 ms  MISS
  target                      ≥ 99.9%
`)

	cases[2].Rows[0].Target.Limit = 5
	if fitsGrid(cases) {
		t.Error("cases with different targets fit a grid, which shows only one")
	}
}

func TestJSONShowsAMiss(t *testing.T) {
	var got bytes.Buffer
	if err := json.Compact(&got, []byte(labJSON{}.summary([]lab.Report{sampleReport(served("cup", math.NaN(), 50))}, 3))); err != nil {
		t.Fatal(err)
	}
	checkText(t, got.String(), `{"seed":3,"met":false,"scenarios":[`+
		`{"name":"tea","summary":"Brewing","system":"A kettle.","clock":"real","seconds":1.5,"met":false,"cases":[`+
		`{"name":"cup","figures":[`+
		`{"label":"served","unit":"percent","without":null,"with":50,"target":{"relation":"at least","limit":99.9,"met":false}},`+
		`{"label":"wait","unit":"ms","without":null,"with":1234.4}]}]}]}`)
}

func TestProgressOnATerminalLeavesNoTrace(t *testing.T) {
	var screen strings.Builder
	p := &progress{w: &screen, terminal: true}
	p.of("tea")(1, 2)
	p.clear()
	const line = "tea: 1 of 2 trials done"
	checkText(t, screen.String(), "\r"+line+"\r"+strings.Repeat(" ", len(line))+"\r")
}
