package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/curfew-go/curfew/curfewconfig"
	"github.com/curfew-go/curfew/internal/check"
	"github.com/curfew-go/curfew/internal/lab"
	"github.com/curfew-go/curfew/internal/lab/system"
	"github.com/curfew-go/curfew/internal/report"
)

// A systemRun is what the lab found out about the system in a file.
type systemRun struct {
	file   string
	seed   uint64
	system *system.System
	report lab.Report

	written, swept []system.Result
}

// runConfig runs the file's experiments, and sweeps the named services.
func (f *labFlags) runConfig(cmd *cobra.Command, services []string) error {
	name := strings.Join(f.config, ", ")
	checked, err := check.Run(f.config, cmd.InOrStdin())
	if err != nil {
		return runError{err}
	}
	s, err := system.New(checked.Graph, services...)
	if err != nil {
		if !errors.As(err, new(*curfewconfig.Error)) {
			err = fmt.Errorf("%s: %w", name, err)
		}
		return runError{err}
	}
	if f.list {
		return write(cmd.OutOrStdout(), f.formatter().experiments(s))
	}

	scenario, err := s.Scenario()
	if err != nil {
		return runError{err}
	}
	r := systemRun{file: name, seed: f.seed, system: s}
	step := fmt.Sprintf("%s, about %s calls", name, system.Roughly(s.Calls()))
	if r.report, err = f.runScenario(cmd, scenario, step); err != nil {
		return err
	}
	r.written, r.swept = s.Results(r.report)
	return f.finish(cmd, f.formatter().system(r), r.report.Met(), func() report.Page { return r.page(checkPage(name, checked)) })
}

// verdict sums the run up in a sentence.
func (r systemRun) verdict() string {
	var gates int
	var missed []string
	for _, result := range r.written {
		if slices.ContainsFunc(result.Rows, func(row lab.Row) bool { return row.Target.IsSet() }) {
			gates++
		}
		if !result.Met() {
			missed = append(missed, result.Name)
		}
	}
	text := fmt.Sprintf("Expectations met in %d of %d experiments", gates-len(missed), gates)
	if gates == 0 {
		text = "The file has no expectations to meet"
	}
	text += fmt.Sprintf(" (seed %d, %.1f s).", r.seed, r.report.Took.Seconds())
	if len(missed) > 0 {
		text += " Missed: " + strings.Join(missed, "; ") + "."
	}
	return text
}

func (r systemRun) method() string {
	return fmt.Sprintf("Each fault lasts %v of virtual time, and the figures are of requests sent meanwhile. "+
		"Without curfew, the timeouts and attempts in the file stay.", r.system.Duration)
}

const sweepOrder = "Worst first: by the requests lost with curfew, then by those lost without it."
