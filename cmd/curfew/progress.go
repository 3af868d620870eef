package main

import (
	"fmt"
	"io"
	"os"
	"strings"
)

// A progress shows how far a run has come: one line that keeps changing on a
// terminal, and a line now and then in a log.
type progress struct {
	w        io.Writer
	terminal bool
	shown    int // the width of the line on the terminal
}

func newProgress(w io.Writer) *progress {
	p := &progress{w: w}
	if f, ok := w.(*os.File); ok {
		info, err := f.Stat()
		p.terminal = err == nil && info.Mode()&os.ModeCharDevice != 0
	}
	return p
}

// of returns a function that shows the progress of the named step.
func (p *progress) of(step string) func(done, total int) {
	return func(done, total int) {
		const linesEvery = 20 // trials
		switch line := fmt.Sprintf("%s: %d of %d trials done", step, done, total); {
		case p.terminal:
			p.shown = width(line)
			p.print("\r" + line)
		case done == 0:
			p.print(fmt.Sprintf("%s: running %d trials\n", step, total))
		case done%linesEvery == 0:
			p.print(line + "\n")
		}
	}
}

// clear makes way for other output.
func (p *progress) clear() {
	if p.shown > 0 {
		p.print("\r" + strings.Repeat(" ", p.shown) + "\r")
		p.shown = 0
	}
}

// print ignores errors, since lost progress is no reason to stop a run.
func (p *progress) print(text string) { _, _ = io.WriteString(p.w, text) }
