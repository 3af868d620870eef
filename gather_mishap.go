package curfew

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"runtime/debug"
)

// A mishap is a panic, or a call of [runtime.Goexit], on a goroutine that works
// for a caller on another.
type mishap struct {
	value any // nil for Goexit
}

// newMishap takes what recover gave for a function that did not return. A panic
// is logged here, because its stack cannot travel and its caller may be gone.
func (d *Degradation) newMishap(ctx context.Context, name string, recovered any) *mishap {
	if recovered != nil {
		cmp.Or(d.options.Logger, slog.Default()).LogAttrs(ctx, slog.LevelError, "curfew: panic",
			slog.String("name", name),
			slog.String("panic", withoutSecrets(fmt.Sprint(recovered))),
			slog.String("stack", string(debug.Stack())))
	}
	return &mishap{value: recovered}
}

// repeat makes the same happen to the calling goroutine, unless m is nil.
func (m *mishap) repeat() {
	switch {
	case m == nil:
	case m.value == nil:
		runtime.Goexit()
	default:
		panic(m.value)
	}
}
