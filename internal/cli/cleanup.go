package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/target"
)

func (a *app) rmCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "rm RUN...",
		Short: "Delete finished runs from their target",
		Long: "Delete finished runs from their target: their logs, outputs and working files. What you have\n" +
			"collected stays, and a run whose files were never collected is refused. `sortie gc` then frees\nwhat only they used.",
		Example: "  sortie rm cartpole\n  sortie rm --force 6k3f9x",
		Args:    cobra.MinimumNArgs(1),
		PreRun:  func(*cobra.Command, []string) { a.doesHarm = true },
	}
	cmd.Flags().BoolVarP(&force, "force", "f", false, "delete files that were never collected, cancel a run that is still going, and forget one whose target is out of reach")
	return a.withRuns(cmd, func(ctx context.Context, entries []index.Entry) error {
		removed := []string{}
		var errs []error
		for _, e := range entries {
			err := a.Remove(ctx, e, force)
			if errs = append(errs, err); err == nil {
				removed = append(removed, e.Run.ID)
				a.Say("removed run %s (%s)", e.Run.ID, e.Run.Name)
			}
		}
		if a.json {
			errs = append(errs, a.printJSON(map[string][]string{"removed": removed}))
		}
		return errors.Join(errs...)
	})
}

// sweptTarget is an item of the JSON of `sortie gc`, a public format.
type sweptTarget struct {
	Target string `json:"target"`
	target.Freed
}

func (a *app) gcCommand() *cobra.Command {
	var on, olderThan string
	cmd := &cobra.Command{
		Use:     "gc",
		Short:   "Free the code, environments, images and inputs that no run needs",
		Long:    "Free the code, environments, images and inputs that no run needs, and delete the\nmachines that have outlived their runs, on every target. A run's own files are never touched, and it is\nsafe while jobs are being submitted.",
		Example: "  sortie gc\n  sortie gc --on cedar --older-than 30d",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			age, err := units.ParseDuration(olderThan)
			if err != nil {
				return usageError{fmt.Errorf("--older-than: %w", err)}
			}
			configs, err := a.pickTargets(on)
			if err != nil {
				return err
			}
			results := []sweptTarget{}
			var errs []error
			for _, config := range configs {
				swept, err := a.Sweep(cmd.Context(), config, age)
				if err != nil {
					errs = append(errs, fmt.Errorf("%s: %w", config.Name, problem.First(err)))
					continue
				}
				results = append(results, sweptTarget{config.Name, swept})
				a.Say("%s: freed %s in %s", config.Name, units.Size(swept.Bytes), text.Count(swept.Files, "file"))
				if swept.Machines != nil {
					a.Say("%s: deleted %s, which had outlived their runs", config.Name, text.Some(swept.Machines, 10))
				}
				if swept.TooNew > 0 {
					a.Say("%s: %s more is unused, but too new; `--older-than 0s` frees it", config.Name, units.Size(swept.TooNew))
				}
			}
			if a.json {
				errs = append(errs, a.printJSON(results))
			}
			return errors.Join(errs...)
		},
	}
	a.onFlag(cmd, &on, "only this `target`")
	cmd.Flags().StringVar(&olderThan, "older-than", "10m", "spare what is newer than this `age`, which an upload under way may need")
	return cmd
}
