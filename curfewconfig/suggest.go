package curfewconfig

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/curfew-go/curfew/internal/spelling"
	"github.com/curfew-go/curfew/internal/yamldoc"
)

// otherWords holds what other tools call a setting, and our way to write it.
var otherWords = map[string]string{
	"retries": "retry", "maxattempts": "attempts", "maxretries": "attempts", "pertrytimeout": "attemptTimeout",
	"backoff": "pause", "delay": "pause", "circuitbreaker": "breaker", "bulkhead": "maxConcurrent",
	"curfew": "plain", "dependencies": "calls", "rps": "rate", "p50": "median", "service": "to", "url": "to",
	"upstream": "to", "threads": "workers", "slo": "goal", "ignore": "waive", "enabled": "off", "disabled": "off",
	"false": "off", // what a YAML 1.1 tool makes of the key "off"
}

// suggest returns the likely fix for a name that is not among the known ones.
func suggest(name string, known []string) string {
	const most = 30
	if near, ok := spelling.Nearest(name, known); ok {
		return fmt.Sprintf("did you mean %q?", near)
	}
	switch {
	case len(known) == 0:
		return "there are none"
	case len(known) > most:
		return "choose from " + strings.Join(known[:most], ", ") + " and others"
	}
	return "choose from " + strings.Join(known, ", ")
}

// fixFor returns the likely fix for a key that l does not have.
func (l *layout) fixFor(key string) string {
	if ours := otherWords[spelling.Fold(key)]; slices.Contains(l.keys, ours) {
		return fmt.Sprintf("did you mean %q?", ours)
	}
	if before, after, ok := strings.Cut(key, ":"); ok && slices.Contains(l.keys, before) {
		return fmt.Sprintf(`put a space after the colon: "%s: %s"`, before, clip(after))
	}
	if key == "jitter" && slices.Contains(l.keys, "pause") {
		return "pauses are always drawn at random, so leave it out"
	}
	var homes []string
	for _, outer := range l.keys {
		if inner := structIn(l.fields[outer].Type); inner != nil && slices.Contains(layoutOf(inner).keys, key) {
			homes = append(homes, fmt.Sprintf("%q", outer))
		}
	}
	if homes != nil {
		return "it belongs under " + strings.Join(homes, " or ")
	}
	return suggest(key, l.keys)
}

// structIn returns the struct that t is, points to or holds, or nil.
func structIn(t reflect.Type) reflect.Type {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		return structIn(t.Elem())
	case reflect.Struct:
		return t
	default:
		return nil
	}
}

// example shows how to write as a mapping what was written as something else.
func (l *layout) example(key string, written *yamldoc.Node) string {
	has := func(key string) bool { return slices.Contains(l.keys, key) }
	on, notBool := parseBool(written.Text)
	_, notNumber := parseNumber(written.Text)
	_, notDuration := parseDuration(written.Text)
	switch {
	case notBool == nil && !on && has("off"):
		return fmt.Sprintf(`write "%s: {off: true}"`, key)
	case notBool == nil && on:
		return fmt.Sprintf(`write "%s: {}"`, key)
	case notNumber == nil && has("attempts"):
		return fmt.Sprintf(`write "%s: {attempts: N}", where N includes the first attempt`, key)
	case notDuration == nil && has("median"):
		return fmt.Sprintf(`write "%s: {median: %s}"`, key, clip(written.Text))
	case key == "calls" && written.Kind == yamldoc.Scalar:
		return fmt.Sprintf(`write "- to: %s"`, clip(written.Text))
	}
	return "its keys are " + strings.Join(l.keys, ", ")
}

// clip shortens what a user wrote, for use in a message.
func clip(text string) string {
	const most = 60
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "…"
}
