package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/curfew-go/curfew/internal/lab"
	"github.com/curfew-go/curfew/internal/lab/scenario"
)

const labHelp = `Run small systems under a fault, once with plain net/http and once with curfew,
and compare what their services really did. With no SCENARIO, run them all,
which takes under a minute.

Services listen on loopback only. A scenario that is too large or too long for
sockets runs the same code in virtual time, on a network in memory.

Results go to standard output, and progress to standard error. The exit status
is 0 if every target is met, 1 if one is missed, and 2 for bad usage or a
failure to run.`

const labExamples = `  curfew lab --list
  curfew lab chain breaker
  curfew lab overload --seed 7 --format json
  curfew lab overload --clock real`

// A labFormat turns what the lab finds into text, a piece at a time.
type labFormat interface {
	list([]lab.Scenario, lab.Clock) string
	scenario(lab.Report) string
	summary(reports []lab.Report, seed uint64) string
}

type labFlags struct {
	list          bool
	seed          uint64
	format, clock choice
}

func newLabCommand() *cobra.Command {
	flags := labFlags{
		format: choice{value: "text", among: []string{"text", "json"}},
		clock:  choice{among: []string{string(lab.Real), string(lab.Virtual)}},
	}
	cmd := &cobra.Command{
		Use:     "lab [SCENARIO...]",
		Short:   "Watch small systems fail without curfew, and survive with it",
		Long:    labHelp,
		Example: labExamples,
		RunE: func(cmd *cobra.Command, names []string) error {
			scenarios, err := scenario.Select(names...)
			if err != nil {
				return runError{fmt.Errorf("%w\nRun 'curfew lab --list' to see them all", err)}
			}
			return flags.run(cmd, scenarios)
		},
	}
	for _, s := range scenario.All() {
		cmd.ValidArgs = append(cmd.ValidArgs, cobra.CompletionWithDesc(s.Name, s.Summary))
	}
	cmd.Flags().BoolVar(&flags.list, "list", false, "list the scenarios, and run nothing")
	cmd.Flags().Uint64Var(&flags.seed, "seed", 1, "fixes arrivals and faults")
	cmd.Flags().Var(&flags.format, "format", "how to print the results")
	cmd.Flags().Var(&flags.clock, "clock", "run on sockets, or in virtual time, where possible")
	return cmd
}

func (f labFlags) run(cmd *cobra.Command, scenarios []lab.Scenario) error {
	var format labFormat = labText{}
	if f.format.value == "json" {
		format = labJSON{}
	}
	clock, out := lab.Clock(f.clock.value), cmd.OutOrStdout()
	if f.list {
		return write(out, format.list(scenarios, clock))
	}

	progress := newProgress(cmd.ErrOrStderr())
	var reports []lab.Report
	for i, s := range scenarios {
		report, err := lab.Run(cmd.Context(), s, lab.Options{
			Protection: lab.Curfew(),
			Clock:      clock,
			Seed:       f.seed,
			Progress:   progress.of(fmt.Sprintf("[%d/%d] %s", i+1, len(scenarios), s.Name)),
		})
		progress.clear()
		if err != nil {
			return runError{err}
		}
		if err := write(out, format.scenario(report)); err != nil {
			return err
		}
		reports = append(reports, report)
	}
	if err := write(out, format.summary(reports, f.seed)); err != nil {
		return err
	}
	if len(missed(reports)) > 0 {
		return errMissed
	}
	return nil
}

// missed returns the names of the scenarios that missed a target.
func missed(reports []lab.Report) (names []string) {
	for _, r := range reports {
		if !r.Met() {
			names = append(names, r.Scenario.Name)
		}
	}
	return names
}

func write(w io.Writer, text string) error {
	if _, err := io.WriteString(w, text); err != nil {
		return runError{err}
	}
	return nil
}
