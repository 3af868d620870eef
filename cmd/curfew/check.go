package main

import (
	"errors"
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/curfew-go/curfew/internal/check"
	"github.com/curfew-go/curfew/internal/report"
)

const checkHelp = `Find timeouts and retries that are each reasonable, but fail as a system.

A PATH is a file, a folder, or - for standard input. It may hold curfew.yaml,
which says who calls whom, and Istio and Gateway API manifests. Manifests alone
get the rules that need no call graph.

The exit status is 0 if there is nothing graver than advice, 1 for an error or
a warning, and 2 for bad usage or input that cannot be read.

Rules:
`

const checkExamples = `  curfew check curfew.yaml
  curfew check curfew.yaml deploy/ --format sarif > curfew.sarif
  helm template ./chart | curfew check curfew.yaml - --report check.html`

var checkFormats = map[string]func(*check.Result) string{"text": findingsText, "json": findingsJSON, "sarif": findingsSARIF}

type checkFlags struct {
	format choice
	report string
}

func newCheckCommand() *cobra.Command {
	flags := checkFlags{format: choice{value: "text", among: []string{"text", "json", "sarif"}}}
	help := checkHelp
	for _, rule := range check.Rules() {
		help += fmt.Sprintf("  %-20s %s\n", rule.Name, rule.Summary)
	}
	cmd := &cobra.Command{
		Use:     "check PATH...",
		Short:   "Find timeouts and retries that fail as a system",
		Long:    strings.TrimSpace(help),
		Example: checkExamples,
		RunE:    flags.run,
	}
	cmd.Flags().Var(&flags.format, "format", "how to print the findings")
	cmd.Flags().StringVar(&flags.report, "report", "", "also write an HTML page to this `FILE`")
	return cmd
}

func (f *checkFlags) run(cmd *cobra.Command, paths []string) error {
	if len(paths) == 0 {
		return errors.New("name a file or a folder to check, or - for standard input")
	}
	if f.report != "" {
		if err := checkReportPath(f.report, paths); err != nil {
			return runError{err}
		}
	}
	debug.SetGCPercent(400) // nearly all that is allocated is kept to the end
	result, err := check.Run(paths, cmd.InOrStdin())
	if err != nil {
		return runError{err}
	}
	if err := write(cmd.OutOrStdout(), checkFormats[f.format.value](result)); err != nil {
		return err
	}
	if f.report != "" {
		if err := report.WriteFile(f.report, checkPage(strings.Join(paths, ", "), result)); err != nil {
			return runError{err}
		}
	}
	if result.Tally().Failed() {
		return errMissed
	}
	return nil
}
