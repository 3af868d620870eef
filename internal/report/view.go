package report

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A view is a Page as its template needs it.
type view struct {
	Page
	Waterfalls []waterfall
	Data       data

	index map[string]int // of each service
}

// data is what the page's script draws. Services are known by their index.
type data struct {
	Services []node                `json:"services"`
	Calls    []edge                `json:"calls"`
	Charts   [][]*experimentCharts `json:"charts"` // by study and experiment
}

type node struct {
	Name   string `json:"name"`
	Detail string `json:"detail,omitempty"`
	Entry  bool   `json:"entry,omitempty"`
	Plain  bool   `json:"plain,omitempty"`
	marks
}

type edge struct {
	From     int    `json:"from"`
	To       int    `json:"to"`
	Detail   string `json:"detail,omitempty"`
	Optional bool   `json:"optional,omitempty"`
	marks
}

// marks sums up the findings on a node or an edge.
type marks struct {
	Severity Severity `json:"severity,omitempty"` // the gravest
	Findings int      `json:"findings,omitempty"`
}

func (m *marks) add(s Severity) {
	rising := []Severity{"", Advice, Warning, Error}
	if slices.Index(rising, s) > slices.Index(rising, m.Severity) {
		m.Severity = s
	}
	m.Findings++
}

func newView(p Page) view {
	v := view{Page: p, index: make(map[string]int, len(p.Services))}
	v.addGraph()
	for _, path := range p.Paths {
		v.Waterfalls = append(v.Waterfalls, newWaterfall(path))
	}
	for _, study := range p.Studies {
		var charts []*experimentCharts
		for _, e := range study.Experiments {
			charts = append(charts, newExperimentCharts(e))
		}
		v.Data.Charts = append(v.Data.Charts, charts)
	}
	return v
}

// addGraph marks each finding on the last hop of its path, and on the service
// that makes that call, since that is where the fix goes.
func (v *view) addGraph() {
	onService, onCall := map[string]marks{}, map[[2]string]marks{}
	for _, f := range v.Findings {
		if f.Severity == Waived || len(f.Path) == 0 {
			continue
		}
		hop := f.Path[max(0, len(f.Path)-2):]
		mark(onService, hop[0], f.Severity)
		if len(hop) == 2 {
			mark(onCall, [2]string(hop), f.Severity)
		}
	}
	for i, s := range v.Services {
		v.index[s.Name] = i
		v.Data.Services = append(v.Data.Services, node{s.Name, s.Detail, s.Entry, s.Plain, onService[s.Name]})
	}
	for _, c := range v.Calls {
		from, knownFrom := v.index[c.From]
		to, knownTo := v.index[c.To]
		if knownFrom && knownTo {
			v.Data.Calls = append(v.Data.Calls, edge{from, to, c.Detail, c.Optional, onCall[[2]string{c.From, c.To}]})
		}
	}
}

func mark[K comparable](on map[K]marks, key K, s Severity) {
	m := on[key]
	m.add(s)
	on[key] = m
}

// Indexes lists the named services for an attribute that the script filters by.
func (v view) Indexes(names []string) string {
	var list []string
	for _, name := range names {
		if i, ok := v.index[name]; ok {
			list = append(list, strconv.Itoa(i))
		}
	}
	return strings.Join(list, " ")
}

// Missed reports whether any figure missed its target.
func (e Experiment) Missed() bool {
	return slices.ContainsFunc(e.Figures, func(f Figure) bool { return f.Missed })
}

// HasTargets reports whether any figure has a target.
func (e Experiment) HasTargets() bool {
	return slices.ContainsFunc(e.Figures, func(f Figure) bool { return f.Target != "" })
}

type experimentCharts struct {
	LoadOn  string      `json:"loadOn"`
	Fault   [2]float64  `json:"fault"` // in seconds, as is a step
	Without trialSeries `json:"without"`
	With    trialSeries `json:"with"`
}

type trialSeries struct {
	Step    float64 `json:"step"`
	Offered series  `json:"offered"`
	Load    series  `json:"load"`
	Goodput series  `json:"goodput"`
	P50     series  `json:"p50"`
	P99     series  `json:"p99"`
}

// newExperimentCharts returns nil for an experiment without a timeline.
func newExperimentCharts(e Experiment) *experimentCharts {
	if e.Without.Step == 0 && e.With.Step == 0 {
		return nil
	}
	of := func(t Timeline) trialSeries {
		return trialSeries{t.Step.Seconds(), t.Offered, t.Load, t.Goodput, t.P50, t.P99}
	}
	return &experimentCharts{e.LoadOn, [2]float64{e.FaultFrom.Seconds(), e.FaultTo.Seconds()}, of(e.Without), of(e.With)}
}

// A series has null for a gap, since JSON has no NaN.
type series []float64

func (s series) MarshalJSON() ([]byte, error) {
	values := make([]string, len(s))
	for i, v := range s {
		if values[i] = "null"; !math.IsNaN(v) && !math.IsInf(v, 0) {
			values[i] = strconv.FormatFloat(v, 'g', 4, 64)
		}
	}
	return []byte("[" + strings.Join(values, ",") + "]"), nil
}

// brief prints d with three significant digits.
func brief(d time.Duration) string {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit).String()
}
