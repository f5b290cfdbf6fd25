package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/jobfile"
)

// runHelp explains the RUN argument.
const runHelp = "RUN is an id, a unique prefix of one, a name (its newest run) or `latest`, the default:\n" +
	"the newest run of the project that you are in. RUN.7 is trial 7 of a sweep, and RUN.best its best."

// findRun returns the run that ref stands for in the user's folder.
func findRun(ctx context.Context, c *client.Client, ref string) (*client.Run, error) {
	return c.FindRun(ctx, ref, client.Here())
}

// findRuns returns the runs that refs name, each once, or else the latest.
func findRuns(ctx context.Context, c *client.Client, refs []string, scope index.Scope) ([]*client.Run, error) {
	return findEach(refs, func(ref string) (*client.Run, error) { return c.FindRun(ctx, ref, scope) })
}

// findEach is findRuns with another way to find one run.
func findEach(refs []string, find func(ref string) (*client.Run, error)) ([]*client.Run, error) {
	if len(refs) == 0 {
		refs = []string{jobfile.Latest}
	}
	var runs []*client.Run
	var errs []error
	for _, ref := range refs {
		found, err := find(ref)
		if err != nil {
			errs = append(errs, err)
			continue
		}
		if !slices.ContainsFunc(runs, func(r *client.Run) bool { return r.ID() == found.ID() }) {
			runs = append(runs, found)
		}
	}
	return runs, errors.Join(errs...)
}

// ownRunsOnly is the scope for a command that does harm, and so must not guess at another project's run.
func ownRunsOnly() index.Scope {
	scope := client.Here()
	scope.Strict = true
	return scope
}

// withRuns gives a body to a command whose arguments name runs.
func withRuns(
	f *factory, cmd *cobra.Command, scope func() index.Scope, body func(context.Context, []*client.Run) error,
) *cobra.Command {
	cmd.ValidArgsFunction = completeRuns(f)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		runs, err := findRuns(cmd.Context(), f.client, args, scope())
		if err != nil {
			return err
		}
		return body(cmd.Context(), runs)
	}
	return cmd
}

// withRun is withRuns for a command that takes at most one.
func withRun(f *factory, cmd *cobra.Command, body func(context.Context, *client.Run) error) *cobra.Command {
	return withRuns(f, cmd, client.Here, func(ctx context.Context, runs []*client.Run) error {
		return body(ctx, runs[0])
	})
}

// pickTargets returns the named target, or for "" all that this machine can use.
func pickTargets(c *client.Client, name string) ([]client.Target, error) {
	if name != "" {
		named, err := c.FindTarget(name)
		if err != nil {
			return nil, err
		}
		return []client.Target{named}, nil
	}

	all, err := c.Targets()
	if err != nil {
		return nil, err
	}
	var usable []client.Target
	for _, settings := range all.All {
		if t := c.Target(settings); t.IsUsableHere() {
			usable = append(usable, t)
		}
	}
	return usable, nil
}

// addOnFlag adds --on to a command.
func addOnFlag(f *factory, cmd *cobra.Command, into *string, help string) {
	cmd.Flags().StringVar(into, "on", "", help)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("on", completeTargets(f)))
}

// addProcessFlags adds the flags that pick a process of a run.
func addProcessFlags(cmd *cobra.Command, into *plan.Process) {
	cmd.Flags().StringVar(&into.Role, "role", "", "the `role` or service, if not the first")
	cmd.Flags().IntVar(&into.Index, "index", 0, "the process with index `N` in its role")
}

var errIsFolder = errors.New("it is a folder")

// openArgument opens a file that the user has named, or standard input for -. name is for messages.
func openArgument(path string, stdin io.Reader) (name string, file io.ReadCloser, err error) {
	if path == "-" {
		return "stdin", io.NopCloser(stdin), nil
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return "", nil, errIsFolder
	}
	file, err = os.Open(path)
	return path, file, err
}
