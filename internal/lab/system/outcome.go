package system

import (
	"math"
	"slices"
	"time"

	"github.com/curfew-go/curfew/internal/lab"
)

// An outcome is what a trial did.
type outcome struct {
	*trial
	calls    lab.Calls // from outside
	degraded []bool    // by the ID of each
	cut      error     // why the trial was stopped early, if it was
}

// measured returns the calls of the entry points' usual callers.
func (o *outcome) measured() lab.Calls {
	return o.calls.Where(func(c lab.Call) bool { return c.Method != extra && (o.Entry == "" || c.URL == o.Entry) })
}

// record gives w the trial's timeline.
func (o *outcome) record(w *lab.World) {
	load, fault := o.load, lab.Span{}
	if len(o.Faults) > 0 {
		load, fault = o.servers[o.Faults[0].Service].load, o.fault
	}
	w.Chart(o.measured(), load, fault)
	if o.cut != nil {
		w.Quote(o.cut.Error())
	}
}

// The places of some figures among those of a trial.
const (
	successFigure  = 0
	degradedFigure = 1
	loadFigure     = 4
)

// figures describes the requests that were sent during the fault. A trial that
// ran away has none, and so meets no expectation.
func (o *outcome) figures() []lab.Figure {
	all := o.measured()
	calls := all.Begun(o.counted)
	degraded := calls.Answered().Where(func(c lab.Call) bool { return o.degraded[c.ID] })
	failed := calls.Where(func(c lab.Call) bool { return !c.OK })
	want := o.Expect

	figures := []lab.Figure{
		limit(lab.Percent("success", calls.Success()), lab.AtLeast, want.Success, 100),
		limit(lab.Percent("degraded", lab.Ratio(len(degraded), len(calls))), lab.AtMost, want.Degraded, 100),
		limit(lab.Millis("p99", calls.P99()), lab.AtMost, want.P99, lab.Ms(1)),
		lab.Millis("time to fail", failed.Took(0.5)),
		limit(lab.Times("load", o.amplification()), lab.AtMost, want.Load, 1),
		limit(lab.Millis("recovery", o.recovery(all)), lab.AtMost, want.Recovery, lab.Ms(1)),
	}
	if o.cut != nil {
		for i := range figures {
			figures[i].Value = math.NaN()
		}
	}
	return figures
}

// limit gives f a target, if one is wanted. scale turns that into f's unit.
func limit[T float64 | time.Duration](f lab.Figure, r lab.Relation, want *T, scale float64) lab.Figure {
	if want != nil {
		f.Target = lab.Target{Relation: r, Limit: float64(*want) * scale}
	}
	return f
}

// amplification returns the calls that reached a faulty service, over those that
// the same requests make on a normal day. With no fault, it is of all services.
func (o *outcome) amplification() (most float64) {
	sent := make(map[string]float64)
	for _, c := range o.calls.Begun(o.counted) {
		if c.Method != extra {
			sent[c.URL]++
		}
	}
	outside := make([]float64, len(o.Services))
	for i, s := range o.Services {
		outside[i] = sent[s.Name]
	}
	normal := o.flow(outside)
	if len(o.Faults) == 0 {
		return float64(o.load.During(o.counted)) / sum(normal)
	}
	for _, f := range o.Faults {
		most = max(most, float64(o.servers[f.Service].load.During(o.counted))/normal[f.Service])
	}
	return most
}

// recovery returns how soon after the fault new requests succeed as they did before.
func (o *outcome) recovery(calls lab.Calls) time.Duration {
	usual := calls.Begun(o.before).Success()
	if len(o.Faults) == 0 || usual == 0 || math.IsNaN(usual) {
		return lab.Unknown
	}
	// A window holds enough requests that chance alone does not look like a relapse.
	const enough = 100
	window := time.Duration(float64(o.after.To) * min(1, lab.Ratio(enough, len(calls))))
	window = min(max(window, 500*time.Millisecond), o.Duration/2)
	level := 0.95*usual - 3*math.Sqrt(usual*(1-usual)/enough)

	// A request counts when it is sent, however long it then waits.
	sent := slices.Clone(calls)
	for i := range sent {
		sent[i].Took = 0
	}
	return sent.RecoveryTo(max(level, usual/2), window, o.after)
}
