package report

import (
	"fmt"
	"math"
	"strings"
	"time"
)

// A waterfall is a Path laid out on one axis of time.
type waterfall struct {
	Services []string
	Rows     []waterfallRow
	Ticks    []tick
}

type waterfallRow struct {
	Service, Caption      string
	Budget, Needs, Excess bar
	Endless, Short        bool // it has no limit; it needs more than it has
}

// A bar lies on an axis from 0 to 100.
type bar struct{ Left, Width float64 }

type tick struct {
	At    float64
	Label string
}

func newWaterfall(p Path) waterfall {
	axis := axisFor(p)
	at := func(seconds float64) float64 { return math.Round(min(seconds/axis, 1)*1e4) / 100 }
	span := func(from, length time.Duration) bar {
		left := at(from.Seconds())
		return bar{left, math.Round((at(from.Seconds()+length.Seconds())-left)*100) / 100}
	}

	var w waterfall
	for _, s := range p.Steps {
		row := waterfallRow{Service: s.Service, Caption: s.caption(), Budget: span(s.Start, s.Budget), Needs: span(s.Start, s.Needs)}
		if row.Endless = s.Budget == 0; row.Endless {
			row.Budget = span(s.Start, math.MaxInt64)
		} else if s.Timeout > s.Budget {
			row.Excess = span(s.Start+s.Budget, s.Timeout-s.Budget)
		}
		row.Short = !row.Endless && s.Needs > s.Budget
		w.Services, w.Rows = append(w.Services, s.Service), append(w.Rows, row)
	}
	step := roundUp(axis / 8)
	for i := 0.0; i*step < 0.95*axis; i++ {
		w.Ticks = append(w.Ticks, tick{at(i * step), brief(time.Duration(i * step * float64(time.Second)))})
	}
	return w
}

// axisFor returns the seconds that the axis covers. An excessive timeout runs
// off its end, rather than squeeze the budgets into a corner.
func axisFor(p Path) float64 {
	var used, allowed float64
	for _, s := range p.Steps {
		used = max(used, s.Start.Seconds()+max(s.Budget, s.Needs).Seconds())
		allowed = max(allowed, s.Start.Seconds()+s.Timeout.Seconds())
	}
	if used == 0 {
		return 1
	}
	return max(1.05*used, min(allowed, 1.5*used))
}

// roundUp returns the first of 1, 2, 5, 10, 20 and so on, at any scale, that reaches v.
func roundUp(v float64) float64 {
	decade := math.Pow10(int(math.Floor(math.Log10(v))))
	for _, multiple := range []float64{1, 2, 5} {
		if multiple*decade >= v {
			return multiple * decade
		}
	}
	return 10 * decade
}

func (s Step) caption() string {
	parts := []string{"no limit"}
	if s.Budget != 0 {
		parts[0] = "has " + brief(s.Budget)
		if s.Timeout > s.Budget {
			parts = append(parts, "set to "+brief(s.Timeout))
		}
	}
	if s.Needs > 0 {
		parts = append(parts, "needs "+brief(s.Needs))
	}
	if s.Attempts > 1 {
		parts = append(parts, fmt.Sprintf("%d attempts", s.Attempts))
	}
	return strings.Join(parts, " · ")
}
