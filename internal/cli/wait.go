package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/run"
)

type waitOptions struct {
	timeout string
}

func newWaitCommand(f *factory) *cobra.Command {
	var o waitOptions
	cmd := &cobra.Command{
		Use:   "wait [RUN...]",
		Short: "Wait for runs to end, and exit with their code",
		Long: "Wait for runs to end. Exits with the code of the first that did not succeed, as `sortie run`\n" +
			"would have, or with 124 if --timeout comes first.\n\n" + runHelp,
		Example: "  sortie wait && sortie collect\n  sortie wait seed1 seed2 --timeout 2h",
	}
	cmd.Flags().StringVar(&o.timeout, "timeout", "", "give up after this `time`, such as 90s or 2h; the runs go on")
	markAsPassingJobCode(cmd)
	cmd.ValidArgsFunction = completeRuns(f)
	cmd.RunE = func(cmd *cobra.Command, refs []string) error {
		for i, ref := range refs {
			refs[i] = f.client.AwaitedAs(ref, client.Here())
		}
		runs, err := findRuns(cmd.Context(), f.client, refs, client.Here())
		if err != nil {
			return err
		}
		return runWait(cmd.Context(), f.console, f.client, runs, o)
	}
	return cmd
}

func runWait(ctx context.Context, con *console, c *client.Client, runs []*client.Run, o waitOptions) error {
	if o.timeout != "" {
		limit, err := units.ParseDuration(o.timeout)
		if err != nil {
			return usageError{fmt.Errorf("--timeout: %w", err)}
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, max(limit, time.Second))
		defer cancel()
	}

	progress := &progressPrinter{console: con}
	show := func(view run.View) {
		if len(runs) == 1 {
			progress.update(view)
		}
		if view.State.Final() {
			announceEnd(con, view)
			announceLastLines(con, view)
			at := slices.IndexFunc(runs, func(r *client.Run) bool { return r.ID() == view.ID })
			explainFailure(ctx, con, runs[at], view)
		}
	}
	views, err := c.Watch(ctx, runs, client.Watcher{Follow: true, View: show})

	code := firstFailingCode(runs, views)
	if errors.Is(err, context.DeadlineExceeded) {
		con.Warn(problem.Errorf(problem.Timeout, "gave up waiting after %s", o.timeout).
			WithFix("the runs go on: wait again, or `sortie cancel` them"))
		code = run.ExitTimeLimit
	} else if err != nil {
		return err
	}
	if err := printSummaries(con, runs, views); err != nil {
		return err
	}
	return exitCode(code)
}

// firstFailingCode returns the exit code of the first run that did not succeed, or else 0.
func firstFailingCode(runs []*client.Run, views map[string]run.View) int {
	for _, r := range runs {
		if code := views[r.ID()].ExitCode; code != nil && *code != 0 {
			return *code
		}
	}
	return 0
}
