// Curfew shows how services fail together, and how to stop that.
//
// Usage:
//
//	curfew lab [SCENARIO...]
//	curfew proxy --listen ADDR --to URL
//	curfew check PATH...
//
// The exit status is 0 if all is well, 1 for a missed target or a finding, and 2
// for bad usage or a failure to run.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/curfew-go/curfew/internal/lab"
	"github.com/curfew-go/curfew/internal/lab/scenario"
	"github.com/curfew-go/curfew/internal/lab/system"
)

const (
	exitOK     = 0
	exitMissed = 1
	exitError  = 2
)

// errMissed says that a command ran well, and has already shown its bad news.
var errMissed = errors.New("a target was missed")

// A runError is a failure that a look at the help would not cure.
type runError struct{ error }

func main() {
	lab.RunIfChild(append(scenario.All(), system.Template()), lab.Curfew())
	os.Exit(execute(newRootCommand(), os.Stderr))
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:               "curfew",
		Short:             "Keep one slow or failing service from taking the others down",
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{HiddenDefaultCmd: true},
	}
	root.AddCommand(newLabCommand())
	root.AddCommand(newProxyCommand())
	root.AddCommand(newCheckCommand())
	return root
}

// execute runs the command line, and returns the exit status.
func execute(root *cobra.Command, stderr io.Writer) int {
	cmd, err := root.ExecuteC()
	switch {
	case err == nil:
		return exitOK
	case errors.Is(err, errMissed):
		return exitMissed
	}
	message := fmt.Sprintf("curfew: %v\n", err)
	if !errors.As(err, new(runError)) {
		message += fmt.Sprintf("Run '%s --help' for usage.\n", cmd.CommandPath())
	}
	_, _ = io.WriteString(stderr, message) // there is nowhere else to complain
	return exitError
}
