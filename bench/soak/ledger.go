package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"
)

// A run says that an application began a request. All append their runs to one
// file, each in one write, so that kill -9 loses none.
type run struct {
	id   int
	hop  string
	left time.Duration // as the application was told
}

func (r run) record(ledger io.Writer) {
	if _, err := fmt.Fprintln(ledger, r.id, r.hop, int64(r.left)); err != nil {
		panic(err) // so the request does not run
	}
}

func readRuns(path string) ([]run, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var runs []run
	for line := range strings.Lines(string(text)) {
		var r run
		if _, err := fmt.Sscan(line, &r.id, &r.hop, &r.left); err != nil {
			return nil, fmt.Errorf("%s has the line %q: %w", path, line, err)
		}
		runs = append(runs, r)
	}
	return runs, nil
}
