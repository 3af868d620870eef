// Package docs holds the manual. Its tests keep that true to the code.
package docs

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var repository = os.DirFS("..")

// filesEndingIn returns the text of the repository's files, by their paths.
func filesEndingIn(t *testing.T, suffix string) map[string]string {
	files := make(map[string]string)
	err := fs.WalkDir(repository, ".", func(name string, _ fs.DirEntry, err error) error {
		if name == ".git" {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(name, suffix) {
			return err
		}
		text, err := fs.ReadFile(repository, name)
		files[name] = string(text)
		return err
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d files ending in %s: %v", len(files), suffix, err)
	}
	return files
}

// squeezed returns code with its layout taken out.
func squeezed(code string) string { return strings.Join(strings.Fields(code), " ") }

var (
	goBlock  = regexp.MustCompile("(?s)```go\n(.*?)```")
	anyBlock = regexp.MustCompile("(?s)```.*?```")
	link     = regexp.MustCompile(`\]\(([^):#\s]*)(?:#([^)]+))?\)`)
	heading  = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInID  = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestSnippetsAreCompiledCode(t *testing.T) {
	var sources []string
	for _, code := range filesEndingIn(t, ".go") {
		sources = append(sources, squeezed(code))
	}
	for page, text := range filesEndingIn(t, ".md") {
		for _, block := range goBlock.FindAllStringSubmatch(text, -1) {
			snippet := squeezed(block[1])
			if !slices.ContainsFunc(sources, func(code string) bool { return strings.Contains(code, snippet) }) {
				t.Errorf("%s: no Go file holds this snippet:\n%s", page, block[1])
			}
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages := filesEndingIn(t, ".md")
	for page, text := range pages {
		for _, found := range link.FindAllStringSubmatch(anyBlock.ReplaceAllString(text, ""), -1) {
			target, section := page, found[2]
			if found[1] != "" {
				target = path.Join(path.Dir(page), found[1])
			}
			if _, err := fs.Stat(repository, target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if section != "" && !hasSection(pages[target], section) {
				t.Errorf("%s: %s has no section %q", page, target, section)
			}
		}
	}
}

func hasSection(text, id string) bool {
	return slices.ContainsFunc(heading.FindAllStringSubmatch(text, -1), func(found []string) bool {
		return strings.ReplaceAll(notInID.ReplaceAllString(strings.ToLower(found[1]), ""), " ", "-") == id
	})
}
