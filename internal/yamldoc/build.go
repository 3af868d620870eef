package yamldoc

import (
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

const (
	mergeKey = "<<"

	// A long text counts as several values, since each alias of it is parsed anew.
	bytesPerValue = 16
)

// A builder makes the Nodes of one input, and counts what they would cost to walk.
type builder struct {
	anchors map[*yaml.Node]*Node // those that are finished
	values  int
}

func (b *builder) build(from *yaml.Node) (*Node, error) {
	at := Place{from.Line, from.Column}
	if from.Kind == yaml.AliasNode {
		n := b.anchors[from.Alias]
		if n == nil {
			return nil, errorAt(at, "the alias *%.60s is inside its own anchor", from.Value)
		}
		return n, b.count(at, n.size)
	}
	n := &Node{Place: at, Text: from.Value}
	switch {
	case from.Kind == yaml.SequenceNode:
		n.Kind = List
	case from.Kind == yaml.MappingNode:
		n.Kind = Mapping
	case from.Tag != "!!null":
		n.Kind = Scalar
	}
	if err := b.fill(n, from.Content); err != nil {
		return nil, err
	}
	if from.Anchor != "" {
		b.anchors[from] = n
	}
	return n, b.finish(n)
}

// fill gives n its entries. A mapping's content is keys and values in turn.
func (b *builder) fill(n *Node, content []*yaml.Node) error {
	var key *Node
	for _, from := range content {
		value, err := b.build(from)
		switch {
		case err != nil:
			return err
		case n.Kind == List:
			n.Entries = append(n.Entries, Entry{Place: Place{from.Line, from.Column}, Value: value})
		case key != nil:
			n.Entries, key = append(n.Entries, Entry{Place: key.Place, Key: key.Text, Value: value}), nil
		case value.Kind == Mapping:
			return errorAt(n.Place, "%s", templateFix)
		case value.Kind == List:
			return errorAt(value.Place, "a list cannot be a key")
		default:
			key = value
		}
	}
	return nil
}

func (b *builder) count(at Place, values int) error {
	if b.values += values; b.values > maxValues {
		return tooMany(at)
	}
	return nil
}

// finish checks and measures a Node whose entries are finished.
func (b *builder) finish(n *Node) error {
	if strings.ContainsRune(n.Text, utf8.RuneError) {
		return errorAt(n.Place, "this text is not UTF-8; save the file as UTF-8")
	}
	n.size = 1 + len(n.Text)/bytesPerValue
	for _, e := range n.Entries {
		n.size += e.Value.size
		n.depth = max(n.depth, e.Value.depth+1)
	}
	if n.depth > maxDepth {
		return tooDeep(n.Place)
	}
	if n.Kind == Mapping {
		if err := merge(n); err != nil {
			return err
		}
	}
	return b.count(n.Place, 1)
}

// merge replaces each "<<" with the entries that it brings and n lacks, and
// leaves one entry for each key.
func merge(n *Node) error {
	var merges []Entry
	written, index := n.Entries, make(map[string]int, len(n.Entries))
	n.Entries = written[:0]
	add := func(e Entry) (first int, twice bool) {
		if first, twice = index[e.Key]; !twice {
			index[e.Key], n.Entries = len(n.Entries), append(n.Entries, e)
		}
		return first, twice
	}
	for _, e := range written {
		if e.Key == mergeKey {
			merges = append(merges, e)
		} else if first, twice := add(e); twice {
			n.Entries[first].Twice = e.Place
		}
	}
	for _, m := range merges {
		sources := []Entry{m}
		if m.Value.Kind == List {
			sources = m.Value.Entries
		}
		for _, source := range sources {
			if source.Value.Kind != Mapping {
				return errorAt(m.Place, `"<<" merges mappings, as in "<<: *defaults", not %s`, source.Value.Kind)
			}
			for _, e := range source.Value.Entries {
				add(e)
			}
		}
	}
	return nil
}
