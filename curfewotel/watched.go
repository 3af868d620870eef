package curfewotel

import (
	"slices"
	"sync/atomic"
	"weak"
)

// maxWatched bounds the dependencies, or gates, that are read for one name.
const maxWatched = 16

// watched holds what has reported under one name, so that its state can be read
// on collection. The hold is weak: what a program drops leaves the gauges too.
type watched[T any] struct {
	list atomic.Pointer[[]weak.Pointer[T]]
}

func (w *watched[T]) add(source *T) {
	for source != nil {
		old := w.list.Load()
		var list []weak.Pointer[T]
		if old != nil {
			list = *old
		}
		if slices.ContainsFunc(list, func(p weak.Pointer[T]) bool { return p.Value() == source }) {
			return
		}
		next := slices.DeleteFunc(slices.Clone(list), func(p weak.Pointer[T]) bool { return p.Value() == nil })
		next = append(next[max(len(next)+1-maxWatched, 0):], weak.Make(source))
		if w.list.CompareAndSwap(old, &next) {
			return
		}
	}
}

func (w *watched[T]) live() (sources []*T) {
	if list := w.list.Load(); list != nil {
		for _, p := range *list {
			if source := p.Value(); source != nil {
				sources = append(sources, source)
			}
		}
	}
	return sources
}
