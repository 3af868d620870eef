// Package yamldoc reads YAML into a small tree that knows its places, with
// aliases and merges resolved, and refuses input that would cost too much.
package yamldoc

import (
	"fmt"
	"strconv"
)

// A Place is a line and a column, from 1. Zero means unknown.
type Place struct{ Line, Column int }

// An Error says why input is not acceptable YAML.
type Error struct {
	Place
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("%d:%d: %s", e.Line, e.Column, e.Message) }

func errorAt(p Place, format string, args ...any) error {
	return &Error{p, fmt.Sprintf(format, args...)}
}

// A Kind is the shape of a Node.
type Kind uint8

// The kinds.
const (
	Null Kind = iota
	Scalar
	List
	Mapping
)

func (k Kind) String() string {
	return [...]string{"nothing", "a single value", "a list", "a mapping"}[k]
}

// A Node is a value. Aliases share the Node of their anchor.
type Node struct {
	Place
	Kind    Kind
	Text    string  // a Scalar without its quotes, or a Null as it was spelled
	Entries []Entry // of a List or a Mapping

	size, depth int // with aliases written out
}

// An Entry is a key of a mapping with its value, or an item of a list.
type Entry struct {
	Place
	Key   string
	Value *Node

	// Twice is where the key is written again, if it is. Tools disagree on which
	// one wins, but Helm's output has such keys in places that nobody reads.
	Twice Place
}

// Find returns the entry of a mapping with the given key, or that of a list with
// the given index. A nil Node has none.
func (n *Node) Find(key string) (Entry, bool) {
	if n == nil {
		return Entry{}, false
	}
	if n.Kind == List {
		if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(n.Entries) {
			return n.Entries[i], true
		}
		return Entry{}, false
	}
	for _, e := range n.Entries {
		if e.Key == key {
			return e, true
		}
	}
	return Entry{}, false
}
