package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/target"
)

type gcOptions struct {
	on        string
	olderThan string
	dryRun    bool
}

func newGCCommand(f *factory) *cobra.Command {
	var o gcOptions
	cmd := &cobra.Command{
		Use:   "gc",
		Short: "Free the code, environments, images and inputs that no run needs",
		Long: "Free the code, environments, images and inputs that no run needs, and delete the\n" +
			"machines that have outlived their runs, on every target. A run's own files are never touched, and it is\n" +
			"safe while jobs are being submitted. --dry-run frees nothing, and says what takes the room.",
		Example: "  sortie gc\n  sortie gc --dry-run\n  sortie gc --on cedar --older-than 30d",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return runGC(cmd.Context(), f.console, f.client, o)
		},
	}
	addOnFlag(f, cmd, &o.on, "only this `target`")
	cmd.Flags().StringVar(&o.olderThan, "older-than", "10m",
		"spare what is newer than this `age`, which an upload under way may need")
	cmd.Flags().BoolVar(&o.dryRun, "dry-run", false, "only say what fills each target, and what would be freed")
	return cmd
}

// A gcResult is an item of the JSON of `sortie gc`, a public format.
type gcResult struct {
	Target string `json:"target"`
	target.Freed
}

// runGC goes on past a target that fails.
func runGC(ctx context.Context, con *console, c *client.Client, o gcOptions) error {
	age, err := parseAge(o.olderThan)
	if err != nil {
		return err
	}
	targets, err := pickTargets(c, o.on)
	if err != nil {
		return err
	}
	if o.dryRun {
		return reportUsage(ctx, con, targets, age)
	}

	results := []gcResult{}
	var errs []error
	for _, t := range targets {
		name := t.Config.Name
		freed, err := t.GC(ctx, age)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", name, problem.First(err)))
			continue
		}
		results = append(results, gcResult{Target: name, Freed: freed})
		announceFreed(con, name, freed)
	}
	errs = append(errs, con.printIfJSON(results))
	return errors.Join(errs...)
}

func announceFreed(con *console, name string, freed target.Freed) {
	con.Say("%s: freed %s in %s", name, units.Size(freed.Bytes), text.Count(freed.Files, "file"))
	if freed.Machines != nil {
		con.Say("%s: deleted %s, which had outlived their runs", name, text.Some(freed.Machines, 10))
	}
	if freed.TooNew > 0 {
		con.Say("%s: %s more is unused, but too new; `--older-than 0s` frees it", name, units.Size(freed.TooNew))
	}
}
