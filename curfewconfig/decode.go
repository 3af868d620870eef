package curfewconfig

import (
	"reflect"
	"strings"

	"github.com/curfew-go/curfew/internal/yamldoc"
)

// A decoder fills Go values from YAML, and notes what does not fit.
type decoder struct {
	problems
	lenient bool // skip unknown keys
}

// decode sets v from s, which stands under the given key.
func (d *decoder) decode(s Source, key string, v reflect.Value) {
	switch t := v.Type(); {
	case d.full() || s.node == nil:
	case t == sourceType:
		v.Set(reflect.ValueOf(s))
	case t.Kind() == reflect.Pointer:
		d.pointer(s, key, v)
	case t.Kind() == reflect.Struct && !isText(t):
		d.structure(s, key, v)
	case s.node.Kind == yamldoc.Null:
		// A variable that was not set leaves this, and a default would hide it.
		if s.node.Text == "" && !d.lenient && t.Kind() != reflect.Map && t.Kind() != reflect.Slice {
			d.add(s, "%s has no value; write %s, or leave it out", key, describe(t))
		}
	case t.Kind() == reflect.Map:
		d.mapping(s, key, v)
	case t.Kind() == reflect.Slice:
		d.list(s, key, v)
	case s.node.Kind != yamldoc.Scalar:
		d.add(s, "%s must be %s, not %s", key, describe(t), s.node.Kind)
	default:
		if err := setScalar(v, key, s.node.Text); err != nil {
			d.add(s.value(), "%s: %v", key, err)
		}
	}
}

// pointer reads a setting that is off unless it is written.
func (d *decoder) pointer(s Source, key string, v reflect.Value) {
	switch {
	case s.node.Kind == yamldoc.Null && (s.node.Text != "" || d.lenient):
	case s.node.Kind == yamldoc.Null && v.Type().Elem().Kind() == reflect.Struct:
		d.add(s, `%[1]s has no value; write "%[1]s: {}" to turn it on, or "%[1]s: null" to leave it off`, key)
	default:
		d.element(s, key, v)
	}
}

// element reads a member of a list or a map, which is never left nil.
func (d *decoder) element(s Source, key string, v reflect.Value) {
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	d.decode(s, key, v)
}

func (d *decoder) structure(s Source, key string, v reflect.Value) {
	l := layoutOf(v.Type())
	if l.source != nil {
		v.FieldByIndex(l.source).Set(reflect.ValueOf(s))
	}
	if s.node.Kind == yamldoc.Null {
		return
	}
	if s.node.Kind != yamldoc.Mapping {
		d.add(s.value(), "%s must be a mapping, not %s; %s", key, s.node.Kind, l.example(key, s.node))
		return
	}
	for _, entry := range s.node.Entries {
		f, known := l.fields[entry.Key]
		switch {
		case known:
			d.once(s, entry)
			d.decode(s.child(entry), entry.Key, v.FieldByIndex(f.Index))
		case d.lenient || d.full():
		case v.Type() == reflect.TypeFor[File]() && strings.HasPrefix(entry.Key, "x-"): // a place for anchors
		default:
			d.add(s.child(entry), "unknown key %q; %s", clip(entry.Key), l.fixFor(entry.Key))
		}
	}
}

func (d *decoder) mapping(s Source, key string, v reflect.Value) {
	if s.node.Kind != yamldoc.Mapping {
		d.add(s.value(), `%s must be a mapping, not %s; write each name as a key, with no "-" before it`, key, s.node.Kind)
		return
	}
	t := v.Type()
	v.Set(reflect.MakeMapWithSize(t, len(s.node.Entries)))
	for _, entry := range s.node.Entries {
		if t.Elem() != sourceType { // which is not read yet, and may never be
			d.once(s, entry)
		}
		element := reflect.New(t.Elem()).Elem()
		d.element(s.child(entry), entry.Key, element)
		v.SetMapIndex(reflect.ValueOf(entry.Key).Convert(t.Key()), element)
	}
}

// once notes a key of the mapping s that is written twice.
func (d *decoder) once(s Source, e yamldoc.Entry) {
	if s.place = e.Twice; s.place.Line > 0 {
		d.add(s, "the key %q is already written on line %d; keep one", clip(e.Key), e.Line)
	}
}

// list reads a list, or a single value as a list of one.
func (d *decoder) list(s Source, key string, v reflect.Value) {
	entries := s.node.Entries
	switch s.node.Kind {
	case yamldoc.Mapping:
		d.add(s, `%s must be a list, not a mapping; start each item with "- "`, key)
		return
	case yamldoc.Scalar:
		entries = []yamldoc.Entry{{Place: s.node.Place, Value: s.node}}
	}
	v.Set(reflect.MakeSlice(v.Type(), len(entries), len(entries)))
	for i, entry := range entries {
		d.element(s.child(entry), key, v.Index(i))
	}
}
