package cli

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
)

type rmOptions struct {
	force  bool
	dryRun bool
	// filter picks the runs, if none is named.
	filter client.Filter
}

// rmFlags are those of `rm` that have yet to be parsed.
type rmFlags struct {
	states      []string
	olderThan   string
	allProjects bool
}

// endStates are those of the runs that a filter may pick for removal.
var endStates = slices.DeleteFunc(slices.Clone(run.States), func(state run.State) bool { return !state.Final() })

func newRmCommand(f *factory) *cobra.Command {
	var o rmOptions
	var given rmFlags
	cmd := &cobra.Command{
		Use:   "rm [RUN...]",
		Short: "Delete finished runs from their target",
		Long: "Delete finished runs from their target: their logs, outputs and working files. What you have\n" +
			"collected stays, and a run whose files were never collected is refused. `sortie gc` then frees\n" +
			"what only they used.\n\n" +
			"Name the runs, or pick among this project's finished ones with --state and --older-than.",
		Example: `  sortie rm cartpole
  sortie rm --force 6k3f9x
  sortie rm --state failed,cancelled --older-than 7d --dry-run
  sortie rm --older-than 90d --on cedar --all-projects`,
		Args: func(cmd *cobra.Command, args []string) error { return given.parseInto(&o, cmd, args) },
	}
	flags := cmd.Flags()
	flags.BoolVarP(&o.force, "force", "f", false,
		"delete files that were never collected, cancel a run that is still going, "+
			"and forget one whose target is out of reach")
	flags.StringSliceVar(&given.states, "state", nil, "the runs that ended in one of these `states`")
	flags.StringVar(&given.olderThan, "older-than", "", "the runs that ended longer ago than this `age`")
	flags.BoolVar(&given.allProjects, "all-projects", false, "pick among the runs of every project")
	flags.BoolVar(&o.dryRun, "dry-run", false, "only list the runs that --state and --older-than pick")
	addOnFlag(f, cmd, &o.filter.Target, "pick only on this `target`")
	completeFlag(cmd, "state", text.Convert[string](endStates))

	withRuns(f, cmd, ownRunsOnly, func(ctx context.Context, runs []*client.Run) error {
		return runRm(ctx, f.console, runs, o)
	})
	removeNamed := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return removeNamed(cmd, args)
		}
		return runRmPicked(cmd.Context(), f.console, f.client, o)
	}
	return cmd
}

func (given rmFlags) parseInto(o *rmOptions, cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		for _, name := range []string{"state", "older-than", "on", "all-projects", "dry-run"} {
			if cmd.Flag(name).Changed {
				return usage("leave one of them out", "--%s is for picking runs, and does not go with naming them", name)
			}
		}
		return nil
	}
	if err := refuseEmptyFilters(cmd, "state", "older-than", "on"); err != nil {
		return err
	}
	if len(given.states) == 0 && given.olderThan == "" {
		return usage("name them, or pass --state or --older-than; see `sortie rm --help`", "rm needs to know which runs")
	}

	o.filter.OnlyOwn = !given.allProjects
	o.filter.States = endStates
	if given.olderThan != "" {
		age, err := parseAge(given.olderThan)
		if err != nil {
			return err
		}
		o.filter.EndedBefore = time.Now().Add(-age)
	}
	if len(given.states) == 0 {
		return nil
	}
	states, err := parseStates(given.states, endStates)
	o.filter.States = states
	return err
}

// runRmPicked removes the runs that the filter picks.
func runRmPicked(ctx context.Context, con *console, c *client.Client, o rmOptions) error {
	listing, err := listRuns(ctx, c, o.filter)
	if err != nil {
		return err
	}
	if len(listing.Runs) == 0 {
		con.Say("no run matches")
	}
	if listing.Foreign > 0 {
		con.Say("--all-projects would add %s of other projects, or submitted from elsewhere",
			text.Count(listing.Foreign, "run"))
	}

	switch {
	case !o.dryRun:
		return runRm(ctx, con, listing.Handles, o)
	case con.wantsJSON:
		return con.printJSON(listedRuns(listing))
	case len(listing.Runs) == 0:
		return nil
	}
	con.Say("these match, and none was removed; one whose files were never collected needs --force")
	return writeTable(con.stdout, runTable(listedRuns(listing), client.Extras{}, time.Now()))
}

// runRm goes on past a run that cannot be removed.
func runRm(ctx context.Context, con *console, runs []*client.Run, o rmOptions) error {
	removed := []string{}
	var errs []error
	// The newest goes first, since it may need an earlier one to stay.
	slices.SortFunc(runs, func(a, b *client.Run) int { return strings.Compare(b.ID(), a.ID()) })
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
	err := errors.Join(errs...)
	printErr := con.printIfJSON(rmResult{Removed: removed, Problems: problem.From(err)})
	return errors.Join(err, printErr)
}

// An rmResult is the JSON of `sortie rm`, a public format.
type rmResult struct {
	Removed  []string     `json:"removed"`
	Problems problem.List `json:"problems,omitempty"`
}
