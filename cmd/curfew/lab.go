package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/curfew-go/curfew/internal/lab"
	"github.com/curfew-go/curfew/internal/lab/scenario"
	"github.com/curfew-go/curfew/internal/lab/system"
	"github.com/curfew-go/curfew/internal/report"
)

const labHelp = `Run small systems under a fault, once with plain net/http and once with curfew,
and compare what their services really did. With no SCENARIO, run them all,
which takes under a minute.

Services listen on loopback only. A scenario that is too large or too long for
sockets runs the same code in virtual time, on a network in memory.

With --config, run the services of that file instead, on curfew's engine and in
virtual time: the experiments that it lists, and then a hang, a failure, a
slowdown and an overload of each service, or of those named as arguments.

Results go to standard output, and progress to standard error. The exit status
is 0 if every target is met, 1 if one is missed, and 2 for bad usage or a
failure to run.`

const labExamples = `  curfew lab --list
  curfew lab chain breaker
  curfew lab overload --seed 7 --format json
  curfew lab overload --clock real
  curfew lab --config curfew.yaml --report lab.html
  curfew lab --config curfew.yaml stock payments`

// A labFormat turns what the lab finds into text, a piece at a time.
type labFormat interface {
	list([]lab.Scenario, lab.Clock) string
	scenario(lab.Report) string
	summary(reports []lab.Report, seed uint64) string

	experiments(*system.System) string
	system(systemRun) string
}

type labFlags struct {
	list          bool
	seed          uint64
	format, clock choice
	config        []string
	report        string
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
		RunE:    flags.run,
	}
	for _, s := range scenario.All() {
		cmd.ValidArgs = append(cmd.ValidArgs, cobra.CompletionWithDesc(s.Name, s.Summary))
	}
	cmd.Flags().BoolVar(&flags.list, "list", false, "list the scenarios or experiments, and run nothing")
	cmd.Flags().Uint64Var(&flags.seed, "seed", 1, "fixes arrivals and faults")
	cmd.Flags().Var(&flags.format, "format", "how to print the results")
	cmd.Flags().Var(&flags.clock, "clock", "run on sockets, or in virtual time, where possible")
	cmd.Flags().StringArrayVar(&flags.config, "config", nil, "run the services of the curfew.yaml at `path`; repeat it to add manifests")
	cmd.Flags().StringVar(&flags.report, "report", "", "also write a page of HTML, with charts, to this `file`")
	cmd.MarkFlagsMutuallyExclusive("config", "clock")
	cmd.MarkFlagsMutuallyExclusive("list", "report")
	return cmd
}

func (f *labFlags) run(cmd *cobra.Command, names []string) error {
	if f.report != "" {
		if err := checkReportPath(f.report, f.config); err != nil {
			return runError{err}
		}
	}
	if len(f.config) > 0 {
		return f.runConfig(cmd, names)
	}
	scenarios, err := scenario.Select(names...)
	if err != nil {
		return runError{fmt.Errorf("%w\nRun 'curfew lab --list' to see them all", err)}
	}
	format, out := f.formatter(), cmd.OutOrStdout()
	if f.list {
		return write(out, format.list(scenarios, lab.Clock(f.clock.value)))
	}

	var reports []lab.Report
	progress := newProgress(cmd.ErrOrStderr())
	for r, err := range lab.RunAll(cmd.Context(), scenarios, f.options(progress.of("lab"))) {
		if progress.clear(); err != nil {
			return runError{err}
		}
		if err := write(out, format.scenario(r)); err != nil {
			return err
		}
		reports = append(reports, r)
	}
	page := func() report.Page { return scenariosPage(reports, f.seed) }
	return f.finish(cmd, format.summary(reports, f.seed), len(missed(reports)) == 0, page)
}

func (f *labFlags) formatter() labFormat {
	if f.format.value == "json" {
		return labJSON{}
	}
	return labText{}
}

func (f *labFlags) options(progress func(done, total int)) lab.Options {
	return lab.Options{Protection: lab.Curfew(), Clock: lab.Clock(f.clock.value), Seed: f.seed, Progress: progress}
}

// runScenario shows its progress as the named step.
func (f *labFlags) runScenario(cmd *cobra.Command, s lab.Scenario, step string) (lab.Report, error) {
	progress := newProgress(cmd.ErrOrStderr())
	defer progress.clear()
	r, err := lab.Run(cmd.Context(), s, f.options(progress.of(step)))
	if err != nil {
		return r, runError{err}
	}
	return r, nil
}

// finish prints the last of the text, writes the page if it is wanted, and
// sets the exit status.
func (f *labFlags) finish(cmd *cobra.Command, text string, met bool, page func() report.Page) error {
	if err := write(cmd.OutOrStdout(), text); err != nil {
		return err
	}
	if f.report != "" {
		if err := report.WriteFile(f.report, page()); err != nil {
			return runError{err}
		}
	}
	if !met {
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
