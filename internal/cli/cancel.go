package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/run"
)

func newCancelCommand(f *factory) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "cancel [RUN...]",
		Short:   "Stop runs, keeping their files",
		Long:    "Stop runs: TERM, a short grace, then KILL. Their files are kept, and can be collected.\n\n" + runHelp,
		Example: "  sortie cancel\n  sortie cancel seed1 seed2",
	}
	return withRuns(f, cmd, ownRunsOnly, func(ctx context.Context, runs []*client.Run) error {
		return runCancel(ctx, f.console, f.client, runs)
	})
}

func runCancel(ctx context.Context, con *console, c *client.Client, runs []*client.Run) error {
	views, cancelErr := c.Cancel(ctx, runs)

	// An error may concern only some of the runs, so the others are reported all the same.
	for _, r := range runs {
		view, isSeen := views[r.ID()]
		if !isSeen {
			continue
		}
		switch {
		case !view.State.Final():
			con.Say("run %s is still stopping; `sortie wait %[1]s` waits for that", view.ID)
		case view.State == run.Cancelled:
			announceEnd(con, view)
		default:
			con.Say("run %s had already ended: %s", view.ID, describeState(view.Summary))
		}
	}
	if len(views) == 0 && cancelErr != nil {
		return cancelErr
	}
	printErr := printSummaries(con, runs, views)
	return errors.Join(cancelErr, printErr)
}
