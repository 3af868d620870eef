package lab

import (
	"math"
	"time"
)

// A Unit says how to read a figure's value.
type Unit string

// The units.
const (
	UnitCount   Unit = "count"
	UnitPercent Unit = "percent"
	UnitMillis  Unit = "ms"
	UnitTimes   Unit = "times"
	UnitYesNo   Unit = "yes/no" // 1 or 0
)

// A Figure is one measurement of a trial, with its target if it has one.
// The value is NaN if there was nothing to measure, and +Inf for a time that
// never came. Neither meets an upper limit.
type Figure struct {
	Label  string
	Unit   Unit
	Value  float64
	Target Target

	// Factor times the unprotected trial's value is added to the target's
	// limit, for a target such as "no worse than without".
	Factor float64
}

// Durations that [Millis] turns into NaN and +Inf.
const (
	Unknown time.Duration = math.MinInt64
	Never   time.Duration = math.MaxInt64
)

// Count returns a figure that counts things.
func Count(label string, n int) Figure {
	return Figure{Label: label, Unit: UnitCount, Value: float64(n)}
}

// Percent returns a figure for a share, where 1 is the whole.
func Percent(label string, share float64) Figure {
	return Figure{Label: label, Unit: UnitPercent, Value: 100 * share}
}

// Millis returns a figure for a duration.
func Millis(label string, d time.Duration) Figure {
	return Figure{Label: label, Unit: UnitMillis, Value: Ms(d)}
}

// Times returns a figure for a ratio.
func Times(label string, ratio float64) Figure {
	return Figure{Label: label, Unit: UnitTimes, Value: ratio}
}

// Expect returns a figure whose target is that ok holds.
func Expect(label string, ok bool) Figure {
	f := Figure{Label: label, Unit: UnitYesNo}
	if ok {
		f.Value = 1
	}
	return f.Exactly(1)
}

// Ms returns d in the unit of [Millis].
func Ms(d time.Duration) float64 {
	switch d {
	case Unknown:
		return math.NaN()
	case Never:
		return math.Inf(1)
	default:
		return float64(d) / float64(time.Millisecond)
	}
}

// Ratio returns a over b, and NaN if both are zero.
func Ratio[T int | time.Duration](a, b T) float64 { return float64(a) / float64(b) }

// AtMost returns f with an upper limit, in f's unit.
func (f Figure) AtMost(limit float64) Figure { return f.aim(AtMost, limit) }

// AtLeast returns f with a lower limit, in f's unit.
func (f Figure) AtLeast(limit float64) Figure { return f.aim(AtLeast, limit) }

// Exactly returns f with one value to reach, in f's unit.
func (f Figure) Exactly(limit float64) Figure { return f.aim(Exactly, limit) }

// PlusUnprotected adds factor times the unprotected trial's value to f's limit.
func (f Figure) PlusUnprotected(factor float64) Figure {
	f.Factor = factor
	return f
}

func (f Figure) aim(r Relation, limit float64) Figure {
	f.Target = Target{Relation: r, Limit: limit}
	return f
}

// A Relation is how a value must compare with a limit.
type Relation string

// The relations.
const (
	AtMost  Relation = "at most"
	AtLeast Relation = "at least"
	Exactly Relation = "exactly"
)

// A Target is what a protected trial must reach. The zero Target asks nothing.
type Target struct {
	Relation Relation
	Limit    float64
}

// IsSet reports whether t asks anything.
func (t Target) IsSet() bool { return t.Relation != "" }

// MetBy reports whether value meets t.
func (t Target) MetBy(value float64) bool {
	switch t.Relation {
	case AtMost:
		return value <= t.Limit
	case AtLeast:
		return value >= t.Limit
	case Exactly:
		return value == t.Limit
	default:
		return true
	}
}
