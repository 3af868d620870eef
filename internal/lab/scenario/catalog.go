// Package scenario holds the lab's built-in scenarios, one to a file.
package scenario

import (
	"fmt"
	"slices"
	"strings"

	"github.com/curfew-go/curfew/internal/lab"
	"github.com/curfew-go/curfew/internal/spelling"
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
	var names []string
	for _, s := range all {
		names = append(names, s.Name)
	}
	nearest, ok := spelling.Nearest(name, names)
	if i := slices.IndexFunc(names, func(known string) bool { return strings.HasPrefix(known, name) }); i >= 0 && len(name) > 2 {
		nearest, ok = names[i], true
	}
	if !ok {
		return fmt.Errorf("unknown scenario %q", name)
	}
	return fmt.Errorf("unknown scenario %q; did you mean %q?", name, nearest)
}
