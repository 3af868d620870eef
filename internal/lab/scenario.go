// Package lab runs small systems under a fault, without and with protection,
// and compares what their services really did.
//
// A [Case] builds its system in a [World], which hides whether it runs on
// loopback sockets or in virtual time, and which [Protection] it gets. A
// [Trial] is one run of a case. [Run] gives each trial of a [Scenario] a
// process of its own, and returns a [Report].
package lab

// A Scenario is one lesson: a system, what goes wrong in it, and the cure.
type Scenario struct {
	Name    string
	Summary string // one short line, for a list
	System  string // what runs, and the fault
	Without string // what goes wrong
	With    string // what curfew changes
	Needs   Needs
	Cases   []Case

	// A scenario that is made at run time sets Input. A child process gets the
	// same cases by passing that to the Build of the scenario of the same name
	// that was given to [RunIfChild].
	Input []byte
	Build func(input []byte) ([]Case, error)
}

// A Case is one variant of a scenario's system.
type Case struct {
	// Name may be empty in a scenario's only case.
	Name string

	// Run builds and loads the system. It returns the same figures, in the
	// same order, whatever the world's protection and clock.
	Run func(*World) []Figure

	// Baseline, if set, is shared by the cases of a scenario that differ only
	// under protection. Their unprotected trial is run once.
	Baseline string
}

// SharesBaseline reports whether c and other have the same unprotected trial.
func (c Case) SharesBaseline(other Case) bool {
	return c.Baseline != "" && c.Baseline == other.Baseline
}

// Needs says what a scenario asks of the machine, and so how it runs.
type Needs int

const (
	// Little means that all trials can run at once, on sockets.
	Little Needs = iota

	// Room means that the scenario is too large or too long for sockets. It
	// runs in virtual time, or on request on sockets, one trial at a time.
	Room

	// Processor means that the scenario is about real CPU time. It runs on
	// sockets and on one core, one trial at a time.
	Processor
)

// A Clock is the kind of time, and so of network, in which a trial runs.
type Clock string

// The clocks.
const (
	Real    Clock = "real"    // on loopback sockets
	Virtual Clock = "virtual" // in a synctest bubble, on a network in memory
)

// Clock returns the clock on which s runs when the given one is preferred.
// An empty preference leaves the choice to the scenario.
func (s Scenario) Clock(preferred Clock) Clock {
	switch {
	case s.Needs == Processor:
		return Real
	case preferred != "":
		return preferred
	case s.Needs == Room:
		return Virtual
	default:
		return Real
	}
}
