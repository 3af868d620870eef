package check

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/curfew-go/curfew/curfewconfig"
)

// stdinName stands for standard input in positions.
const stdinName = "<stdin>"

// An input is a system as its files describe it.
type input struct {
	config *curfewconfig.File // with no services if there were only manifests
	routes []*Route
	notes  []string // what was skipped
}

func read(paths []string, stdin io.Reader) (*input, error) {
	r := reader{seen: make(map[string]bool), manifests: manifests{skipped: make(map[string]Position)}}
	for _, path := range paths {
		if err := r.path(path, stdin); err != nil {
			return nil, err
		}
	}
	config, err := curfewconfig.Build(r.config...)
	if err != nil {
		return nil, err
	}
	routes, err := r.manifests.routes()
	if err != nil {
		return nil, err
	}
	m := r.manifests
	r.notes = append(r.notes, m.notes()...)
	if len(config.Services)+len(m.virtualServices)+len(m.destinationRules)+len(m.httpRoutes)+len(m.backendPolicies) == 0 {
		const nothing = "found no services, VirtualService, DestinationRule or HTTPRoute in "
		return nil, errors.New(strings.Join(append([]string{nothing + strings.Join(paths, ", ")}, r.notes...), "\n"))
	}
	return &input{config, routes, r.notes}, nil
}

type reader struct {
	config    []curfewconfig.Source
	manifests manifests
	notes     []string
	seen      map[string]bool // a file may be named, and be in a folder too
}

func (r *reader) path(path string, stdin io.Reader) error {
	if path == "-" {
		return r.stream(stdinName, stdin, true)
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return r.folder(path)
	}
	return r.file(path, true)
}

func (r *reader) folder(root string) error {
	// The separator makes the walk follow a root that is a link.
	root += string(filepath.Separator)
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		name := strings.ToLower(filepath.Base(path))
		switch {
		case err != nil:
			return err
		case path == root && !isChart(path):
			return nil
		case entry.IsDir() && isChart(path):
			r.notes = append(r.notes, fmt.Sprintf("Skipped the Helm chart %[1]s; check it with: helm template %[1]s | curfew check -", filepath.Clean(path)))
			return fs.SkipDir
		case entry.IsDir() && (strings.HasPrefix(name, ".") || name == "node_modules" || name == "vendor"):
			return fs.SkipDir
		case strings.HasPrefix(name, "."), filepath.Ext(name) != ".yaml" && filepath.Ext(name) != ".yml":
			return nil
		}
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
			return err
		}
		return r.file(path, strings.HasPrefix(name, "curfew"))
	})
}

func isChart(folder string) bool {
	_, err := os.Stat(filepath.Join(folder, "Chart.yaml"))
	return err == nil
}

func (r *reader) file(path string, meant bool) error {
	absolute, err := filepath.Abs(path)
	if err != nil || r.seen[absolute] {
		return err
	}
	r.seen[absolute] = true
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return r.stream(path, f, meant)
}

// stream sorts the documents of one input. If the input was meant for curfew,
// whatever is not a manifest has to be a curfew.yaml. In a folder it may be anything.
func (r *reader) stream(name string, in io.Reader, meant bool) error {
	documents, err := curfewconfig.Documents(name, in)
	if err != nil {
		return err
	}
	for _, document := range documents {
		switch {
		case document.Has("kind") && document.Has("apiVersion"):
			if err := r.manifests.add(document); err != nil {
				return err
			}
		case meant:
			r.config = append(r.config, document)
		case !document.Has("services") && !document.Has("lab"):
		case looksLikeOurs(name, document):
			r.config = append(r.config, document)
		default:
			r.notes = append(r.notes, fmt.Sprintf("Skipped %s, which does not look like a curfew.yaml; name it to have it read.", name))
		}
	}
	return nil
}

// looksLikeOurs tells a curfew.yaml under another name from the files of
// Docker Compose, Helm and CI systems, which have "services" too.
func looksLikeOurs(name string, document curfewconfig.Source) bool {
	var top map[string]curfewconfig.Source
	if name = filepath.Base(name); strings.Contains(name, "compose") || strings.HasPrefix(name, "values") || document.Decode(&top) != nil {
		return false
	}
	for key := range top {
		if key != "services" && key != "lab" && !strings.HasPrefix(key, "x-") {
			return false
		}
	}
	return true
}
