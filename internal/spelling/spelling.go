// Package spelling finds the word that somebody probably meant.
package spelling

import "strings"

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// Fold returns a word without capitals and separators, so that max_wait and
// maxWait are the same.
func Fold(word string) string { return separators.Replace(strings.ToLower(word)) }

// Nearest returns the first of the known words that are closest to word, if
// they are close enough for a slip of the hand.
func Nearest(word string, known []string) (nearest string, ok bool) {
	const longest = 256 // the work grows with the square of the length
	if word = Fold(word); len(word) > longest {
		return "", false
	}
	least := min(max(len(word)/3, 1), 3) + 1
	for _, candidate := range known {
		folded := Fold(candidate)
		if max(len(word)-len(folded), len(folded)-len(word)) >= least {
			continue
		}
		if d := distance(word, folded); d < least {
			nearest, least, ok = candidate, d, true
		}
	}
	return nearest, ok
}

// distance counts the bytes to insert, delete, replace or swap with their
// neighbour to turn a into b.
func distance(a, b string) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, old, row = old, row, older
		row[0] = i + 1
		for j := range len(b) {
			replace := old[j]
			if a[i] != b[j] {
				replace++
			}
			row[j+1] = min(replace, row[j]+1, old[j+1]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
