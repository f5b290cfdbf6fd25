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
	// isForAny ends the wait as soon as one of the runs has ended.
	isForAny bool
}

func newWaitCommand(f *factory) *cobra.Command {
	var o waitOptions
	cmd := &cobra.Command{
		Use:   "wait [RUN...]",
		Short: "Wait for runs to end, and exit with their code",
		Long: "Wait for runs to end. Exits with the code of the first that did not succeed, as `sortie run`\n" +
			"would have, or with 124 if --timeout comes first.\n\n" +
			"With --any it prints the id of the first run to end, and exits with that run's code. The others go on.\n\n" +
			runHelp,
		Example: "  sortie wait && sortie collect\n  sortie wait seed1 seed2 --timeout 2h\n  sortie wait --any seed1 seed2",
	}
	cmd.Flags().StringVar(&o.timeout, "timeout", "", "give up after this `time`, such as 90s or 2h; the runs go on")
	cmd.Flags().BoolVar(&o.isForAny, "any", false, "return as soon as one of the runs has ended, and print its id")
	markAsPassingJobCode(cmd)
	cmd.ValidArgsFunction = completeRuns(f)
	cmd.RunE = func(cmd *cobra.Command, refs []string) error {
		return runWait(cmd.Context(), f.console, f.client, refs, o)
	}
	return cmd
}

func runWait(ctx context.Context, con *console, c *client.Client, refs []string, o waitOptions) error {
	if o.timeout != "" {
		limit, err := units.ParseDuration(o.timeout)
		if err != nil {
			return usageError{fmt.Errorf("--timeout: %w", err)}
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, max(limit, time.Second))
		defer cancel()
	}

	runs, err := findAwaited(ctx, c, refs)
	if errors.Is(err, context.DeadlineExceeded) {
		return o.giveUp(con)
	}
	if err != nil {
		return err
	}
	if o.isForAny {
		return waitForAny(ctx, con, c, runs, o)
	}
	return waitForAll(ctx, con, c, runs, o)
}

// findAwaited returns the runs whose ends settle refs.
func findAwaited(ctx context.Context, c *client.Client, refs []string) ([]*client.Run, error) {
	return findEach(refs, func(ref string) (*client.Run, error) { return c.FindAwaited(ctx, ref, client.Here()) })
}

func waitForAll(ctx context.Context, con *console, c *client.Client, runs []*client.Run, o waitOptions) error {
	progress := &progressPrinter{console: con}
	show := func(view run.View) {
		if len(runs) == 1 {
			progress.update(view)
		}
		if view.State.Final() {
			explainEnd(ctx, con, runs, view)
		}
	}
	views, err := c.Watch(ctx, runs, client.Watcher{Follow: true, View: show})

	code := firstFailingCode(runs, views)
	if errors.Is(err, context.DeadlineExceeded) {
		con.Warn(o.timedOut())
		code = run.ExitTimeLimit
	} else if err != nil {
		return err
	}
	if err := printSummaries(con, runs, views); err != nil {
		return err
	}
	return exitCode(code)
}

// waitForAny ends with the first run that is seen to have ended.
func waitForAny(ctx context.Context, con *console, c *client.Client, runs []*client.Run, o waitOptions) error {
	watching, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	var first *run.View
	_, err := c.Watch(watching, runs, client.Watcher{Follow: true, View: func(view run.View) {
		if first == nil && view.State.Final() {
			first = &view
			stopWatching()
		}
	}})

	if first == nil && errors.Is(err, context.DeadlineExceeded) {
		return o.giveUp(con)
	}
	if first == nil {
		return err
	}
	explainEnd(ctx, con, runs, *first)
	if err := con.printResult(first.ID, first.Summary); err != nil {
		return err
	}
	return exitCode(*first.ExitCode)
}

// giveUp ends a wait that has no run to report.
func (o waitOptions) giveUp(con *console) error {
	con.Warn(o.timedOut())
	con.printRefusalIfJSON(problem.List{o.timedOut()})
	return exitCode(run.ExitTimeLimit)
}

func (o waitOptions) timedOut() problem.Problem {
	return problem.Errorf(problem.Timeout, "gave up waiting after %s", o.timeout).
		WithFix("the runs go on: wait again, or `sortie cancel` them")
}

// explainEnd says how one of some runs has ended, and why.
func explainEnd(ctx context.Context, con *console, runs []*client.Run, view run.View) {
	announceEnd(con, view)
	announceLastLines(con, view)
	at := slices.IndexFunc(runs, func(r *client.Run) bool { return r.ID() == view.ID })
	explainFailure(ctx, con, runs[at], view)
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
