package main

import (
	"encoding/json"
	"math"

	"github.com/curfew-go/curfew/internal/lab"
	"github.com/curfew-go/curfew/internal/lab/system"
)

// labJSON is the format for programs: one document, at the end. Its types are
// the schema in docs/lab.md and docs/lab-config.md, kept apart from the lab's so
// that those can change.
type labJSON struct{}

type jsonRun struct {
	Seed      uint64       `json:"seed"`
	Met       bool         `json:"met"`
	Scenarios []jsonReport `json:"scenarios"`
}

type jsonScenario struct {
	Name    string    `json:"name"`
	Summary string    `json:"summary"`
	System  string    `json:"system"`
	Clock   lab.Clock `json:"clock"`
}

type jsonReport struct {
	jsonScenario
	Seconds jsonNumber `json:"seconds"`
	Met     bool       `json:"met"`
	Cases   []jsonCase `json:"cases"`
}

type jsonCase struct {
	Name    string       `json:"name"`
	Quote   string       `json:"quote,omitempty"`
	Figures []jsonFigure `json:"figures"`
}

type jsonFigure struct {
	Label   string      `json:"label"`
	Unit    lab.Unit    `json:"unit"`
	Without jsonNumber  `json:"without"`
	With    jsonNumber  `json:"with"`
	Target  *jsonTarget `json:"target,omitempty"`
}

type jsonTarget struct {
	Relation lab.Relation `json:"relation"`
	Limit    jsonNumber   `json:"limit"`
	Met      bool         `json:"met"`
}

type jsonSystem struct {
	File         string           `json:"file"`
	Seed         uint64           `json:"seed"`
	Met          bool             `json:"met"`
	Seconds      jsonNumber       `json:"seconds"`
	FaultSeconds jsonNumber       `json:"faultSeconds"`
	Notes        []string         `json:"notes"`
	Experiments  []jsonExperiment `json:"experiments"`
	Sweep        []jsonExperiment `json:"sweep"`
}

type jsonExperiment struct {
	Name    string       `json:"name"`
	Faults  []jsonFault  `json:"faults"`
	Met     bool         `json:"met"`
	Note    string       `json:"note,omitempty"`
	Figures []jsonFigure `json:"figures"`
}

type jsonFault struct {
	Service string `json:"service"`
	Kind    string `json:"kind"`
}

// A jsonNumber is null where the text format says "none" or "never".
type jsonNumber float64

func (n jsonNumber) MarshalJSON() ([]byte, error) {
	if math.IsNaN(float64(n)) || math.IsInf(float64(n), 0) {
		return []byte("null"), nil
	}
	return json.Marshal(json.Number(decimal(float64(n), 3)))
}

func (labJSON) list(scenarios []lab.Scenario, clock lab.Clock) string {
	var doc struct {
		Scenarios []jsonScenario `json:"scenarios"`
	}
	for _, s := range scenarios {
		doc.Scenarios = append(doc.Scenarios, newJSONScenario(s, s.Clock(clock)))
	}
	return indented(doc)
}

func (labJSON) scenario(lab.Report) string { return "" }

func (labJSON) summary(reports []lab.Report, seed uint64) string {
	doc := jsonRun{Seed: seed, Met: len(missed(reports)) == 0}
	for _, r := range reports {
		report := jsonReport{jsonScenario: newJSONScenario(r.Scenario, r.Clock), Seconds: jsonNumber(r.Took.Seconds()), Met: r.Met()}
		for _, c := range r.Cases {
			report.Cases = append(report.Cases, newJSONCase(c))
		}
		doc.Scenarios = append(doc.Scenarios, report)
	}
	return indented(doc)
}

func (labJSON) experiments(s *system.System) string {
	var doc struct {
		Experiments []string `json:"experiments"`
	}
	for _, e := range s.Experiments {
		doc.Experiments = append(doc.Experiments, e.Name)
	}
	return indented(doc)
}

func (labJSON) system(r systemRun) string {
	return indented(jsonSystem{
		File: r.file, Seed: r.seed, Met: r.report.Met(),
		Seconds: jsonNumber(r.report.Took.Seconds()), FaultSeconds: jsonNumber(r.system.Duration.Seconds()),
		Notes:       append([]string{}, r.system.Notes...),
		Experiments: newJSONExperiments(r.written), Sweep: newJSONExperiments(r.swept),
	})
}

func newJSONExperiments(results []system.Result) []jsonExperiment {
	docs := []jsonExperiment{}
	for _, r := range results {
		doc := jsonExperiment{Name: r.Name, Faults: []jsonFault{}, Met: r.Met(), Note: r.Note(), Figures: newJSONCase(r.Comparison).Figures}
		for i, f := range r.Faults {
			doc.Faults = append(doc.Faults, jsonFault{Service: r.Services[i], Kind: string(f.Kind)})
		}
		docs = append(docs, doc)
	}
	return docs
}

func newJSONScenario(s lab.Scenario, clock lab.Clock) jsonScenario {
	return jsonScenario{Name: s.Name, Summary: s.Summary, System: s.System, Clock: clock}
}

func newJSONCase(c lab.Comparison) jsonCase {
	doc := jsonCase{Name: c.Name, Quote: c.Quote}
	for _, r := range c.Rows {
		figure := jsonFigure{Label: r.Label, Unit: r.Unit, Without: jsonNumber(r.Without), With: jsonNumber(r.With)}
		if r.Target.IsSet() {
			figure.Target = &jsonTarget{Relation: r.Target.Relation, Limit: jsonNumber(r.Target.Limit), Met: r.Met()}
		}
		doc.Figures = append(doc.Figures, figure)
	}
	return doc
}

func indented(doc any) string {
	text, err := json.MarshalIndent(doc, "", "  ")
	if err != nil {
		panic(err) // every value of the types above can be encoded
	}
	return string(text) + "\n"
}
