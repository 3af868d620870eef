package curfew

import "context"

// A Priority decides who is refused first under overload. It travels down the
// chain with the context.
type Priority int8

// The priorities. Any caller may lower its own; only a trusted one may raise it.
const (
	PriorityLow      Priority = -1 // batch work and prefetching
	PriorityNormal   Priority = 0
	PriorityCritical Priority = 1
)

func (p Priority) String() string {
	switch {
	case p < PriorityNormal:
		return "low"
	case p > PriorityNormal:
		return "critical"
	default:
		return "normal"
	}
}

type priorityKey struct{}

// WithPriority returns a context whose calls carry p.
func WithPriority(ctx context.Context, p Priority) context.Context {
	return context.WithValue(ctx, priorityKey{}, min(max(p, PriorityLow), PriorityCritical))
}

// PriorityOf returns the priority that calls made with ctx carry.
func PriorityOf(ctx context.Context) Priority {
	p, _ := ctx.Value(priorityKey{}).(Priority)
	return p
}
