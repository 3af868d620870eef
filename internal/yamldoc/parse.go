package yamldoc

import (
	"errors"
	"io"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits on one input.
const (
	MaxBytes  = 8 << 20
	MaxDepth  = 100
	MaxValues = 1_000_000 // with aliases written out
)

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Read returns the documents in r that are not empty. Bad YAML gives an [*Error].
func Read(r io.Reader) ([]*Node, error) {
	r = transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
	data, err := io.ReadAll(io.LimitReader(r, MaxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > MaxBytes {
		return nil, errorAt(Place{}, "the file is larger than %d MiB; split it", MaxBytes>>20)
	}
	var (
		b         builder
		documents []*Node
	)
	for _, tokens := range split(lexer.Tokenize(lineEnds.Replace(string(data)))) {
		file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
		if bad, ok := errors.AsType[yaml.Error](err); ok {
			return nil, errorAt(placeOf(bad.GetToken()), "not valid YAML: %s", bad.GetMessage())
		} else if err != nil {
			return nil, errorAt(placeOf(tokens[0]), "not valid YAML: %v", err)
		}
		for _, document := range file.Docs {
			b.anchors = make(map[string]*Node)
			node, err := b.build(document.Body)
			if err != nil {
				return nil, err
			}
			if node.Kind != Null {
				documents = append(documents, node)
			}
		}
	}
	return documents, nil
}

// split cuts tokens into documents, since the parser stops at an empty one.
func split(tokens token.Tokens) (documents []token.Tokens) {
	start := 0
	for i := range len(tokens) + 1 {
		if i == len(tokens) || tokens[i].Type == token.DocumentHeaderType || tokens[i].Type == token.DocumentEndType {
			if i > start && tokens[start].Type != token.DirectiveType {
				documents = append(documents, tokens[start:i:i])
			}
			start = i + 1
		}
	}
	return documents
}

func placeOf(t *token.Token) Place {
	if t == nil {
		return Place{}
	}
	return Place{t.Position.Line, t.Position.Column}
}

func (b *builder) build(from ast.Node) (*Node, error) {
	if from == nil {
		return &Node{}, nil
	}
	n := &Node{Place: placeOf(from.GetToken())}
	switch from := from.(type) {
	case *ast.TagNode:
		return b.build(from.Value)
	case *ast.MappingKeyNode:
		return b.build(from.Value)
	case *ast.AnchorNode:
		n, err := b.build(from.Value)
		b.anchors[from.Name.GetToken().Value] = n
		return n, err
	case *ast.AliasNode:
		return b.alias(n.Place, from.Value.GetToken().Value)
	case *ast.SequenceNode:
		n.Kind = List
		for _, item := range from.Values {
			value, err := b.build(item)
			if err != nil {
				return nil, err
			}
			n.Entries = append(n.Entries, Entry{Place: value.Place, Value: value})
		}
	case *ast.MappingNode:
		n.Kind = Mapping
		for i, pair := range from.Values {
			key, err := b.build(pair.Key)
			if err != nil {
				return nil, err
			}
			value, err := b.build(pair.Value)
			if err != nil {
				return nil, err
			}
			if i == 0 && !from.IsFlowStyle {
				n.Place = key.Place
			}
			n.Entries = append(n.Entries, Entry{key.Place, key.Text, value})
		}
	case *ast.NullNode:
		if from.Token.Type != token.ImplicitNullType {
			n.Text = from.Token.Value
		}
	case *ast.LiteralNode:
		n.Kind, n.Text = Scalar, from.Value.Value
	default:
		n.Kind, n.Text = Scalar, from.GetToken().Value
	}
	return n, b.finish(n)
}
