package curfewconfig

import "errors"

// maxProblems bounds the work and the message for a file that is all wrong.
const maxProblems = 10

// problems collects the mistakes in a file, so that one run shows several.
type problems struct {
	list []error
	seen map[Position]bool
}

// add notes the first mistake at a place. An anchor is read once for each
// alias, and one mistake may break several rules.
func (p *problems) add(at Source, format string, args ...any) {
	if p.full() || p.seen[at.Position()] {
		return
	}
	if p.seen == nil {
		p.seen = make(map[Position]bool)
	}
	p.seen[at.Position()] = true
	p.list = append(p.list, at.errorf(format, args...))
}

func (p *problems) full() bool { return len(p.list) >= maxProblems }

func (p *problems) err() error { return errors.Join(p.list...) }
