package curfewconfig

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"

	"github.com/curfew-go/curfew/internal/yamldoc"
)

// Load reads the named file. If its content is wrong, the error holds an
// [*Error] for each mistake.
func Load(path string) (*File, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return read(path, f)
}

// LoadService reads the named file, and returns one service's part of it.
func LoadService(path, name string) (*Service, error) {
	f, err := Load(path)
	if err != nil {
		return nil, err
	}
	s, err := f.Service(name)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return s, nil
}

// Parse is like [Load] for a file in memory. The name is used in positions.
func Parse(name string, data []byte) (*File, error) { return read(name, bytes.NewReader(data)) }

func read(name string, r io.Reader) (*File, error) {
	documents, err := Documents(name, r)
	if err != nil {
		return nil, err
	}
	if len(documents) == 0 {
		return nil, &Error{Position{File: name}, `the file is empty; it should start with "services:"`}
	}
	return Build(documents...)
}

// Documents returns the YAML documents in r that are not empty. With [Build] it
// serves tools that read several files, or files that hold other things too.
func Documents(name string, r io.Reader) ([]Source, error) {
	nodes, err := yamldoc.Read(r)
	if bad, ok := errors.AsType[*yamldoc.Error](err); ok {
		return nil, &Error{Position{name, bad.Line, bad.Column}, bad.Message}
	}
	if err != nil {
		return nil, err
	}
	documents := make([]Source, len(nodes))
	for i, node := range nodes {
		documents[i] = Source{name, node.Place, node}
	}
	return documents, nil
}

// Build joins documents into one File. A service, and the lab section, may be
// written in only one of them.
func Build(documents ...Source) (*File, error) {
	var (
		d    decoder
		file = &File{Services: make(map[string]*Service)}
		lab  Source
	)
	for _, document := range documents {
		if document.Has("kind") && document.Has("apiVersion") {
			d.add(document, `this is a Kubernetes manifest, which only "curfew check" reads`)
			continue
		}
		var part File
		d.decode(document, "the file", reflect.ValueOf(&part).Elem())
		if len(part.Services) > 0 {
			file.adopt(&d.problems, part.Services, document.At("services"))
		}
		if document.Has("lab") {
			if lab.node != nil {
				d.add(document.At("lab"), "lab is already written at %v", lab.Position())
			}
			file.Lab, lab = part.Lab, document.At("lab")
		}
	}
	if err := d.err(); err != nil {
		return nil, err
	}
	var v validator
	file.validate(&v)
	file.Lab.validate(&v, lab, file)
	if err := v.err(); err != nil {
		return nil, err
	}
	return file, nil
}

// adopt adds one document's services to f, in the order of their mapping.
func (f *File) adopt(p *problems, services map[string]*Service, mapping Source) {
	for _, entry := range mapping.node.Entries {
		s := services[entry.Key]
		if s == nil {
			continue // decoding gave up before it
		}
		if first, ok := f.Services[entry.Key]; ok {
			p.add(s.Source, "service %q is already written at %v", entry.Key, first.Source.Position())
			continue
		}
		s.Name = entry.Key
		for _, c := range s.Calls {
			if c.Name == "" {
				c.Name = c.To
			}
		}
		f.Services[s.Name] = s
		f.order = append(f.order, s)
	}
}
