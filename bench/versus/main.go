// Versus runs the lab's stress scenarios on curfew and on failsafe-go, and prints
// every figure that has a target as a Markdown table.
//
//	go run ./versus [-search] [SCENARIO...]
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math"
	"strings"

	"github.com/curfew-go/curfew/internal/lab"
	"github.com/curfew-go/curfew/internal/lab/scenario"
)

var underStress = []string{"flaky", "partial", "outage", "impatient", "overload", "mixed", "metastable", "healthy", "isolation", "priority", "cpu"}

func main() {
	all := []lab.Protection{atDefaults}
	for _, t := range candidates {
		all = append(all, t.protection())
	}
	lab.RunIfChild(scenario.All(), append(all, lab.Curfew())...)

	search := flag.Bool("search", false, "run every candidate setting of failsafe-go, not only the best")
	flag.Parse()
	peers, names := []lab.Protection{atDefaults, best.protection()}, underStress
	if *search {
		peers = all
	}
	if flag.NArg() > 0 {
		names = flag.Args()
	}
	if err := compare(names, peers); err != nil {
		log.Fatal(err)
	}
}

func compare(names []string, peers []lab.Protection) error {
	scenarios, err := scenario.Select(names...)
	if err != nil {
		return err
	}
	heads := []string{"Scenario", "Figure", "Target", "Unprotected", "curfew"}
	for _, p := range peers {
		heads = append(heads, p.Name)
	}
	printRow(heads...)
	fmt.Println(strings.Repeat("|---", len(heads)) + "|")

	met := make([]int, 1+len(peers))
	for _, s := range scenarios {
		reports, err := lab.RunEach(context.Background(), s, lab.Options{Protection: lab.Curfew(), Seed: 1}, peers...)
		if err != nil {
			return err
		}
		printScenario(reports)
		for i, r := range reports {
			if r.Met() {
				met[i]++
			}
		}
	}
	totals := []string{"", "scenarios met", fmt.Sprint(len(scenarios)), ""}
	for _, n := range met {
		totals = append(totals, fmt.Sprint(n))
	}
	printRow(totals...)
	return nil
}

func printScenario(reports []lab.Report) {
	for i, c := range reports[0].Cases {
		for j, row := range c.Rows {
			if !row.Target.IsSet() {
				continue
			}
			cells := []string{
				strings.TrimSpace("`" + reports[0].Scenario.Name + "` " + c.Name),
				fmt.Sprintf("%s (%s)", row.Label, row.Unit),
				string(row.Target.Relation) + " " + number(row.Target.Limit),
				number(row.Without),
			}
			for _, r := range reports {
				cell := number(r.Cases[i].Rows[j].With)
				if !r.Cases[i].Rows[j].Met() {
					cell += " ✗"
				}
				cells = append(cells, cell)
			}
			printRow(cells...)
		}
	}
}

func printRow(cells ...string) { fmt.Println("|", strings.Join(cells, " | "), "|") }

func number(v float64) string {
	switch {
	case math.IsNaN(v):
		return "none"
	case math.IsInf(v, 1):
		return "never"
	default:
		return fmt.Sprint(math.Round(100*v) / 100)
	}
}
