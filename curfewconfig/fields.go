package curfewconfig

import (
	"encoding"
	"reflect"
	"strings"
	"sync"
	"time"
	"unicode"
)

var (
	sourceType   = reflect.TypeFor[Source]()
	durationType = reflect.TypeFor[time.Duration]()
	textType     = reflect.TypeFor[encoding.TextUnmarshaler]()
)

// A layout says how a struct is written in YAML. It comes from the struct
// itself, so that a field added to the engine's options needs no change here.
type layout struct {
	keys   []string // in the order of the fields
	fields map[string]reflect.StructField
	source []int // the index of the Source field, if there is one
}

var layouts sync.Map // reflect.Type → *layout

func layoutOf(t reflect.Type) *layout {
	if l, ok := layouts.Load(t); ok {
		return l.(*layout)
	}
	l := &layout{fields: make(map[string]reflect.StructField)}
	for _, f := range reflect.VisibleFields(t) {
		key := f.Tag.Get("yaml")
		switch {
		case !f.IsExported() || f.Anonymous:
		case f.Type == sourceType && f.Name == "Source":
			l.source = f.Index
		case key != "-" && writable(f.Type):
			if key == "" {
				key = keyFor(f.Name)
			}
			l.keys = append(l.keys, key)
			l.fields[key] = f
		}
	}
	layouts.Store(t, l)
	return l
}

// writable reports whether a file can hold a value of type t. It cannot hold a
// function, or a thing with private state only, such as a logger.
func writable(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Func, reflect.Interface, reflect.Chan:
		return false
	case reflect.Pointer, reflect.Slice, reflect.Map:
		return writable(t.Elem())
	case reflect.Struct:
		for f := range t.Fields() {
			if f.IsExported() {
				return true
			}
		}
		return t.NumField() == 0 || t == sourceType || isText(t)
	default:
		return true
	}
}

func isText(t reflect.Type) bool { return reflect.PointerTo(t).Implements(textType) }

// keyFor returns the key of a field: MaxWait is maxWait, DNS is dns, and
// TLSCert is tlsCert.
func keyFor(name string) string {
	capitals := strings.IndexFunc(name, unicode.IsLower)
	switch {
	case capitals < 0:
		capitals = len(name)
	case capitals > 1:
		capitals-- // the last one starts the next word
	}
	return strings.ToLower(name[:capitals]) + name[capitals:]
}
