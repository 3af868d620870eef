package check

import "slices"

// gap stands for the services left out of a long path.
const gap = "…"

// maxShown is the most steps of a path that a finding lists. Without it, the
// findings of a long chain would grow with the square of its length.
const maxShown = 12

// A trail is a path that shares its beginning with others.
type trail struct {
	before      *trail
	first, last string
}

// to returns t, which may be nil, with a further step.
func (t *trail) to(step string) *trail {
	if t == nil {
		return &trail{nil, step, step}
	}
	return &trail{t, t.first, step}
}

// steps returns the first step and the last few.
func (t *trail) steps() (steps []string) {
	steps = make([]string, 0, maxShown)
	for ; t != nil && len(steps) < maxShown; t = t.before {
		steps = append(steps, t.last)
	}
	if t != nil {
		steps = append(steps[:maxShown-2], gap, t.first)
	}
	slices.Reverse(steps)
	return steps
}

// abridge returns a copy of a path, as short as [trail.steps] would make it.
func abridge(path []string) []string {
	if len(path) <= maxShown {
		return slices.Clone(path)
	}
	return append([]string{path[0], gap}, path[len(path)-maxShown+2:]...)
}
