package main

import (
	"strings"
	"unicode/utf8"
)

// pageWidth is where prose wraps.
const pageWidth = 80

func width(s string) int { return utf8.RuneCountInString(s) }

func padLeft(s string, to int) string  { return strings.Repeat(" ", max(0, to-width(s))) + s }
func padRight(s string, to int) string { return s + strings.Repeat(" ", max(0, to-width(s))) }

// wrap returns text as lines that hang from the prefix.
func wrap(prefix, text string) string {
	var b strings.Builder
	line := prefix
	for i, word := range strings.Fields(text) {
		switch {
		case i == 0:
		case width(line)+1+width(word) > pageWidth:
			b.WriteString(line + "\n")
			line = padRight("", width(prefix))
		default:
			line += " "
		}
		line += word
	}
	return b.String() + line + "\n"
}

// A table is rows of cells, with the first column set left and the rest right.
// A row of one cell is free text, which stands outside the columns.
type table [][]string

func (t *table) add(cells ...string) { *t = append(*t, cells) }

func (t table) String() string {
	widths := make(map[int]int)
	for _, row := range t {
		for i, cell := range row {
			if len(row) > 1 {
				widths[i] = max(widths[i], width(cell))
			}
		}
	}
	var b strings.Builder
	for _, row := range t {
		line := padRight(row[0], widths[0])
		for i := 1; i < len(row); i++ {
			line += "  " + padLeft(row[i], widths[i])
		}
		b.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return b.String()
}
