package scenario_test

import (
	"slices"
	"testing"

	"github.com/curfew-go/curfew/internal/lab/scenario"
)

func TestSelectKeepsTheOrderAndDropsRepeats(t *testing.T) {
	selected, err := scenario.Select("herd", "chain", "herd")
	var names []string
	for _, s := range selected {
		names = append(names, s.Name)
	}
	if want := []string{"herd", "chain"}; err != nil || !slices.Equal(names, want) {
		t.Errorf("Select = %v, %v, want %v", names, err, want)
	}
}

func TestSelectSuggestsOnlyANearName(t *testing.T) {
	for name, want := range map[string]string{
		"chian":     `unknown scenario "chian"; did you mean "chain"?`,
		"poweruser": `unknown scenario "poweruser"; did you mean "power-user"?`,
		"CPU":       `unknown scenario "CPU"; did you mean "cpu"?`,
		"meta":      `unknown scenario "meta"; did you mean "metastable"?`,
		"teapot":    `unknown scenario "teapot"`,
		"c":         `unknown scenario "c"`,
		"":          `unknown scenario ""`,
	} {
		if _, err := scenario.Select("chain", name); err == nil || err.Error() != want {
			t.Errorf("Select(%q) = %v, want %s", name, err, want)
		}
	}
}
