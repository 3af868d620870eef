package yamldoc

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits on one input.
const (
	maxBytes  = 8 << 20
	maxDepth  = 100
	maxValues = 1_000_000 // with aliases written out
)

// Read returns the documents in r that are not empty. Bad YAML gives an [*Error].
func Read(r io.Reader) ([]*Node, error) {
	text := transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
	data, err := io.ReadAll(io.LimitReader(text, maxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxBytes {
		return nil, errorAt(Place{}, "the file is larger than %d MiB; split it", maxBytes>>20)
	}
	// The parser builds a whole document before its values can be counted, which
	// for a file of little else than these marks would take a gigabyte.
	marks := 0
	for _, mark := range []string{",", ":", "[", "{", "- "} {
		marks += bytes.Count(data, []byte(mark))
	}
	if marks > maxValues {
		return nil, tooMany(Place{})
	}
	var (
		b         = builder{anchors: make(map[*yaml.Node]*Node)}
		documents []*Node
	)
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, syntaxError(err, data)
		}
		node, err := b.build(document.Content[0])
		if err != nil {
			return nil, err
		}
		if node.Kind != Null {
			documents = append(documents, node)
		}
	}
}

var (
	parserMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
)

const templateFix = `"{{" marks a template; render it first, as with "helm template"`

// syntaxError gives the parser's complaint a place and, for the usual slips, a fix.
func syntaxError(err error, data []byte) error {
	m := parserMessage.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(m[1]) // zero if there is none
	if strings.Contains(m[2], "exceeded max depth") {
		return tooDeep(Place{Line: line})
	}
	if anchor := unknownAnchor.FindStringSubmatch(m[2]); anchor != nil {
		before, _, _ := bytes.Cut(data, []byte("*"+anchor[1]))
		return errorAt(Place{Line: 1 + bytes.Count(before, []byte("\n"))}, "the alias *%.60[1]s has no anchor &%.60[1]s above it", anchor[1])
	}
	// The parser names the line where the broken value began, or one beside it.
	number := 0
	for text := range bytes.Lines(data) {
		switch number++; {
		case number < line-1 || number > line+1:
		case bytes.HasPrefix(bytes.TrimLeft(text, " "), []byte("\t")):
			return errorAt(Place{Line: number}, "not valid YAML: indent with spaces, not tabs")
		case bytes.HasPrefix(text, []byte("```")):
			return errorAt(Place{Line: number}, "not valid YAML: remove the Markdown fence")
		case bytes.Contains(text, []byte(":\u00a0")):
			return errorAt(Place{Line: number}, "not valid YAML: replace the no-break space after the colon with a plain one")
		case bytes.Contains(text, []byte("{{")):
			return errorAt(Place{Line: number}, "not valid YAML: %s", templateFix)
		}
	}
	return errorAt(Place{Line: line}, "not valid YAML: %.200s", m[2])
}

func tooDeep(at Place) error { return errorAt(at, "values are nested more than %d deep", maxDepth) }

func tooMany(at Place) error {
	return errorAt(at, "the file holds more than %d values, with its aliases written out", maxValues)
}
