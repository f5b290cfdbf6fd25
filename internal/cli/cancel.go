package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/run"
)

func (a *app) cancelCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "cancel [RUN...]",
		Short:   "Stop runs, keeping their files",
		Long:    "Stop runs: TERM, a short grace, then KILL. Their files are kept, and can be collected.\n\n" + runHelp,
		Example: "  sortie cancel\n  sortie cancel seed1 seed2",
		PreRun:  func(*cobra.Command, []string) { a.doesHarm = true },
	}
	return a.withRuns(cmd, func(ctx context.Context, entries []index.Entry) error {
		views, err := a.Cancel(ctx, entries)
		for _, e := range entries {
			switch v, ok := views[e.Run.ID]; {
			case !ok:
			case !v.State.Final():
				a.Say("run %s is still stopping; `sortie wait %[1]s` waits for that", v.ID)
			case v.State == run.Cancelled:
				a.announceEnd(v, false)
			default:
				a.Say("run %s had already ended: %s", v.ID, describeState(v.Summary))
			}
		}
		return errors.Join(err, a.printViews(entries, views))
	})
}
