// Package scenario holds the lab's built-in scenarios, one to a file.
package scenario

import (
	"fmt"
	"slices"
	"strings"

	"github.com/curfew-go/curfew/internal/lab"
)

// All returns every scenario: the classic experiments, then those under stress.
func All() []lab.Scenario {
	return []lab.Scenario{
		chain(), leftover(), amplification(), herd(), breaker(), bulkhead(), phases(), powerUser(), degrade(), doubleCharge(),

		flaky(), partial(), outage(), impatient(), overload(), mixed(), metastable(), healthy(),
		isolation(), priority(), cpu(),

		fanout(), tied(), saturated(), replicas(),
	}
}

// Select returns the named scenarios, once each and in the order given, or all
// of them if there are no names.
func Select(names ...string) ([]lab.Scenario, error) {
	all := All()
	if len(names) == 0 {
		return all, nil
	}
	var selected []lab.Scenario
	for _, name := range names {
		named := func(s lab.Scenario) bool { return s.Name == name }
		i := slices.IndexFunc(all, named)
		if i < 0 {
			return nil, unknown(name, all)
		}
		if !slices.ContainsFunc(selected, named) {
			selected = append(selected, all[i])
		}
	}
	return selected, nil
}

// unknown suggests a scenario whose name is a typo or two away from the given
// one, or begins with it.
func unknown(name string, all []lab.Scenario) error {
	typed := strings.ToLower(name)
	nearest, least := "", min(len(typed)/2, 2)+1
	for _, s := range all {
		d := editDistance(typed, s.Name)
		if len(typed) > 2 && strings.HasPrefix(s.Name, typed) {
			d = 0
		}
		if d < least {
			nearest, least = s.Name, d
		}
	}
	if nearest == "" {
		return fmt.Errorf("unknown scenario %q", name)
	}
	return fmt.Errorf("unknown scenario %q; did you mean %q?", name, nearest)
}

// editDistance counts the bytes to insert, delete or replace to turn a into b.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			replace := diagonal
			if a[i] != b[j] {
				replace++
			}
			diagonal = row[j+1]
			row[j+1] = min(replace, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
