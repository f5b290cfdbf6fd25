package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client"
)

type rmOptions struct {
	force bool
}

func newRmCommand(f *factory) *cobra.Command {
	var o rmOptions
	cmd := &cobra.Command{
		Use:   "rm RUN...",
		Short: "Delete finished runs from their target",
		Long: "Delete finished runs from their target: their logs, outputs and working files. What you have\n" +
			"collected stays, and a run whose files were never collected is refused. `sortie gc` then frees\n" +
			"what only they used.",
		Example: "  sortie rm cartpole\n  sortie rm --force 6k3f9x",
		Args:    cobra.MinimumNArgs(1),
	}
	cmd.Flags().BoolVarP(&o.force, "force", "f", false,
		"delete files that were never collected, cancel a run that is still going, "+
			"and forget one whose target is out of reach")
	return withRuns(f, cmd, ownRunsOnly, func(ctx context.Context, runs []*client.Run) error {
		return runRm(ctx, f.console, runs, o)
	})
}

// runRm goes on past a run that cannot be removed.
func runRm(ctx context.Context, con *console, runs []*client.Run, o rmOptions) error {
	removed := []string{}
	var errs []error
	for _, r := range runs {
		remove := r.Remove
		if o.force {
			remove = r.ForceRemove
		}
		if err := remove(ctx); err != nil {
			errs = append(errs, err)
			continue
		}
		removed = append(removed, r.ID())
		con.Say("removed run %s (%s)", r.ID(), r.Entry.Run.Name)
	}
	errs = append(errs, con.printIfJSON(map[string][]string{"removed": removed}))
	return errors.Join(errs...)
}
