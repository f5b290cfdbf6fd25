package cli

import (
	"errors"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/lib/problem"
)

// The exit codes of the commands that do not pass on a job's own.
const (
	exitFailure = 1
	exitUsage   = 2
)

// exitCode ends a command with a code, when all has already been said.
type exitCode int

func (c exitCode) Error() string { return "exit code " + strconv.Itoa(int(c)) }

// A usageError is a command line that makes no sense.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// usage returns a usageError with its fix.
func usage(fix, format string, args ...any) error {
	return usageError{problem.Errorf(problem.Usage, format, args...).WithFix("%s", fix)}
}

func isUsageError(err error) bool {
	_, isUsage := errors.AsType[usageError](err)
	return isUsage
}

// jobCodeAnnotation marks a command that exits with a job's code, and so with 125 for its own faults.
const jobCodeAnnotation = "passes-job-code"

func markAsPassingJobCode(cmd *cobra.Command) {
	cmd.Annotations = map[string]string{jobCodeAnnotation: "yes"}
}

func passesJobCode(cmd *cobra.Command) bool { return cmd.Annotations[jobCodeAnnotation] != "" }
