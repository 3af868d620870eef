package report

import (
	"bytes"
	"crypto/sha256"
	_ "embed" // for the page's parts
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"os"
)

var (
	//go:embed assets/page.html
	pageHTML string
	//go:embed assets/page.css
	pageCSS string
	//go:embed assets/dom.js
	domJS string
	//go:embed assets/layout.js
	layoutJS string
	//go:embed assets/graph.js
	graphJS string
	//go:embed assets/chart.js
	chartJS string
	//go:embed assets/page.js
	pageJS string
)

func write(w io.Writer, p Page) error {
	page, err := template.New("page").Parse(pageHTML)
	if err != nil {
		return err
	}
	script := "'use strict';\n" + domJS + layoutJS + graphJS + chartJS + pageJS
	hash := sha256.Sum256([]byte(script))
	return page.Execute(w, struct {
		view
		Style  template.CSS
		Script template.JS
		Policy string // lets the page run its own script, and load nothing
	}{
		view:   newView(p),
		Style:  template.CSS(pageCSS),
		Script: template.JS(script),
		Policy: "default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-" + base64.StdEncoding.EncodeToString(hash[:]) + "'",
	})
}

// WriteFile writes p to the named file, as a page of HTML.
func WriteFile(name string, p Page) error {
	var page bytes.Buffer
	err := write(&page, p)
	if err == nil {
		err = os.WriteFile(name, page.Bytes(), 0o666)
	}
	if err != nil {
		return fmt.Errorf("writing the report: %w", err)
	}
	return nil
}
