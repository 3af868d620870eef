package curfewconfig

import (
	"fmt"
	"reflect"

	"github.com/curfew-go/curfew/internal/yamldoc"
)

// A Position is a place in a file. Lines and columns count from 1, and columns
// count characters. Zero means that the line or the column is not known.
type Position struct {
	File         string
	Line, Column int
}

// String returns the form that editors understand: "curfew.yaml:4:7".
func (p Position) String() string {
	switch {
	case p.Line == 0:
		return p.File
	case p.Column == 0:
		return fmt.Sprintf("%s:%d", p.File, p.Line)
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
}

// An Error says what is wrong in a file, and where. Several are joined with
// [errors.Join].
type Error struct {
	Position Position
	Message  string
}

func (e *Error) Error() string { return e.Position.String() + ": " + e.Message }

// A Source is the YAML from which a value was read. The zero Source is nowhere.
type Source struct {
	file  string
	place yamldoc.Place // of the key, if the value has one
	node  *yamldoc.Node
}

// Position returns where the value, or its key, was written.
func (s Source) Position() Position { return Position{s.file, s.place.Line, s.place.Column} }

// At follows keys and list indexes as far as they were written:
// At("retry", "attempts") is s itself if there is no "retry".
func (s Source) At(path ...string) Source {
	found, _ := s.follow(path)
	return found
}

// Has reports whether a value was written at the end of the path.
func (s Source) Has(path ...string) bool {
	found, ok := s.follow(path)
	return ok && found.node != nil && found.node.Kind != yamldoc.Null
}

func (s Source) follow(path []string) (Source, bool) {
	for _, key := range path {
		entry, ok := s.node.Find(key)
		if !ok {
			return s, false
		}
		s = s.child(entry)
	}
	return s, true
}

func (s Source) child(e yamldoc.Entry) Source { return Source{s.file, e.Place, e.Value} }

// Decode reads a document that is not curfew's own into the struct that v
// points to. It goes by the rules of curfew.yaml, but skips unknown keys. A
// field of type Source is told where its struct was written.
func (s Source) Decode(v any) error {
	d := decoder{lenient: true}
	d.decode(s, "the document", reflect.ValueOf(v).Elem())
	return d.err()
}

// value returns s placed at its value rather than at its key.
func (s Source) value() Source {
	if s.node != nil && s.node.Kind == yamldoc.Scalar {
		s.place = s.node.Place
	}
	return s
}

func (s Source) errorf(format string, args ...any) *Error {
	return &Error{s.Position(), fmt.Sprintf(format, args...)}
}
