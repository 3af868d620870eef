package yamldoc

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

// flow writes a Node out in one line.
func flow(n *Node) string {
	var parts []string
	for _, e := range n.Entries {
		parts = append(parts, strings.TrimPrefix(e.Key+":"+flow(e.Value), ":"))
	}
	return [...]string{Null: "~", Scalar: n.Text, List: fmt.Sprint(parts), Mapping: "{" + strings.Join(parts, " ") + "}"}[n.Kind]
}

func TestAliasesAndMergesAreResolved(t *testing.T) {
	for text, want := range map[string]string{
		"a: &x [1, null, 'null']\nb: *x":                       "{a:[1 ~ null] b:[1 ~ null]}",
		"- &x {a: 1, b: 1}\n- {<<: *x, b: 2}":                  "[{a:1 b:1} {b:2 a:1}]",
		"- &x {a: 1}\n- &y {a: 2, b: 2}\n- {<<: [*x, *y]}":     "[{a:1} {a:2 b:2} {a:1 b:2}]",
		"- &x {a: 1}\n- &y {<<: *x, b: 2}\n- {<<: *y, off: 3}": "[{a:1} {b:2 a:1} {off:3 b:2 a:1}]",
		"---\n# empty\n---\na: 1\n---\n":                       "{a:1}",
	} {
		documents, err := Read(strings.NewReader(text))
		if err != nil || len(documents) != 1 || flow(documents[0]) != want {
			t.Errorf("%q gave %d documents and %v, want %s", text, len(documents), err, want)
		}
	}
}

func TestAKeyThatIsWrittenTwiceIsMarked(t *testing.T) {
	documents, err := Read(strings.NewReader("a: 1\nb: 2\na: 3"))
	if err != nil {
		t.Fatal(err)
	}
	a, _ := documents[0].Find("a")
	b, _ := documents[0].Find("b")
	if a.Place != (Place{1, 1}) || a.Twice != (Place{3, 1}) || b.Twice != (Place{}) {
		t.Errorf("got %+v and %+v", a, b)
	}
}

func TestBadYAMLGetsItsLineAndAFix(t *testing.T) {
	for _, tt := range []struct {
		text string
		line int
		want string
	}{
		{"a:\n  b: 1\n\tc: 2", 3, "indent with spaces"},
		{"a: 1\nb: {{ .Values.b }}", 2, "helm template"},
		{"a: 1\n{{- if .Values.b }}\nb: 2", 2, "helm template"},
		{"```yaml\na: 1\n```", 1, "Markdown fence"},
		{"a: 1\nb:\n  c:\u00a01\n  d: 2", 3, "no-break space"},
		{"a: 1\nb: *x", 2, "no anchor &x"},
		{"a: 1\nb: &x [*x]", 2, "inside its own anchor"},
		{"a: 1\n<<: 2", 2, "merges mappings"},
		{"a: 1\n[b]: 2", 2, "cannot be a key"},
		{"a: 1\nb: caf\xe9", 2, "save the file as UTF-8"},
		{"a: 1\nb: c: d", 2, "not valid YAML"},
	} {
		_, err := Read(strings.NewReader(tt.text))
		if got, ok := errors.AsType[*Error](err); !ok || got.Line != tt.line || !strings.Contains(got.Message, tt.want) {
			t.Errorf("%q gave %v, want %q on line %d", tt.text, err, tt.want, tt.line)
		}
	}
}

// layers returns anchors of which each is made of the one before, as %[1]s.
func layers(n int, first, next string) string {
	text := "a0: &a0 " + first + "\n"
	for i := range n {
		text += fmt.Sprintf("a%d: &a%[1]d %s\n", i+1, fmt.Sprintf(next, fmt.Sprint("*a", i)))
	}
	return text
}

// To write any of these out would take far longer than a test may run.
func TestWhatWouldCostTooMuchIsRefused(t *testing.T) {
	const tooMany, tooDeep = "more than 1000000 values", "more than 100 deep"
	for name, tt := range map[string]struct{ text, want string }{
		"an alias bomb":     {layers(60, "x", "[%[1]s, %[1]s, %[1]s]"), tooMany},
		"a merge bomb":      {layers(60, "{k: v}", "{<<: %[1]s, x: %[1]s, y: %[1]s}"), tooMany},
		"a long text":       {layers(10, strings.Repeat("1", 100_000), "[%[1]s, %[1]s]"), tooMany},
		"a dense list":      {"[" + strings.Repeat("1,", 4_000_000) + "]", tooMany},
		"nested lists":      {strings.Repeat("[", 200) + strings.Repeat("]", 200), tooDeep},
		"unclosed mappings": {strings.Repeat("{a: ", 100_000), tooDeep},
		"nested aliases":    {layers(200, "x", "[%s]"), tooDeep},
	} {
		if _, err := Read(strings.NewReader(tt.text)); err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%s gave %v, want %q", name, err, tt.want)
		}
	}
	if _, err := Read(endless{}); err == nil || !strings.Contains(err.Error(), "larger than 8 MiB") {
		t.Errorf("an endless file gave %v", err)
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, strings.Repeat("#", len(p))), nil }

func FuzzRead(f *testing.F) {
	f.Add(layers(3, "{k: v}", "{<<: [%[1]s], x: %[1]s, x: ~}"))
	f.Add("\ufeff%YAML 1.1\n---\n- !!str a\n- |\n  b\n- ? c\n...\n---\n*d")
	f.Fuzz(func(t *testing.T, text string) {
		documents, err := Read(strings.NewReader(text))
		if err != nil && !errors.As(err, new(*Error)) {
			t.Fatalf("an error with no place: %v", err)
		}
		values := 0
		var walk func(*Node, int)
		walk = func(n *Node, depth int) {
			if values++; values > maxValues || depth > maxDepth {
				t.Fatalf("%d values at a depth of %d", values, depth)
			}
			for _, e := range n.Entries {
				walk(e.Value, depth+1)
			}
		}
		for _, document := range documents {
			walk(document, 0)
		}
	})
}
