package curfewotel

import (
	"iter"
	"strings"
	"sync"
)

const (
	otherName    = "(other)"
	maxNameBytes = 128
)

// A nameTable holds a value for each of a bounded number of names, and one for
// all the rest. Names are often hosts, which strangers may choose.
type nameTable[T any] struct {
	create func(label string) *T
	byName sync.Map // of string to *T; written under mu

	mu   sync.Mutex
	room int
}

func newNameTable[T any](room int, create func(label string) *T) *nameTable[T] {
	return &nameTable[T]{create: create, room: room}
}

func (t *nameTable[T]) get(name string) *T {
	if found, ok := t.byName.Load(name); ok {
		return found.(*T)
	}
	label := labelOf(name)
	t.mu.Lock()
	defer t.mu.Unlock()
	found, ok := t.byName.Load(label)
	if !ok && t.room == 0 {
		label = otherName
		found, ok = t.byName.Load(label)
	}
	if ok {
		return found.(*T)
	}
	t.room = max(t.room-1, 0)
	label = strings.Clone(label)
	value := t.create(label)
	t.byName.Store(label, value)
	return value
}

func (t *nameTable[T]) all() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		t.byName.Range(func(_, value any) bool { return yield(value.(*T)) })
	}
}

// labelOf makes a name fit to export. One made from a URL or a connection string
// loses its query and its credentials, and invalid UTF-8 would fail the export.
func labelOf(name string) string {
	name, _, _ = strings.Cut(name, "?")
	if at := strings.LastIndexByte(name, '@'); at >= 0 && strings.Contains(name[:at], ":") {
		scheme, _, isURL := strings.Cut(name[:at], "://")
		if name = name[at+1:]; isURL {
			name = scheme + "://" + name
		}
	}
	return strings.ToValidUTF8(name[:min(len(name), maxNameBytes)], "_")
}
