package lab

// A Trial is one run of a case.
type Trial struct {
	Case       Case
	Protection Protection
	Clock      Clock
	Seed       uint64 // fixes arrivals and faults
}

// A Result is what a trial measured.
type Result struct {
	Figures  []Figure
	Quote    string   // see World.Quote
	Timeline Timeline // see World.Chart
}

// Run runs the trial in this process, and leaves nothing running. On the
// virtual clock, call it inside a synctest bubble.
func (t Trial) Run() (Result, error) {
	w := newWorld(t.Protection, t.Clock, t.Seed)
	defer w.close()
	figures := t.Case.Run(w)
	return Result{Figures: figures, Quote: w.quote, Timeline: w.timeline}, w.err
}
