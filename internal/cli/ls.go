package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/run"
)

// recentRuns is how many finished runs `ls` shows without --all.
const recentRuns = 20

type lsOptions struct {
	all     bool
	refresh bool
	on      string
	states  []string
}

func newLsCommand(f *factory) *cobra.Command {
	var o lsOptions
	knownStates := text.Convert[string](run.States)
	checkStates := func(*cobra.Command, []string) error {
		for _, state := range o.states {
			if !slices.Contains(knownStates, state) {
				return usage("use "+strings.Join(knownStates, ", "), "there is no state %q", state)
			}
		}
		return nil
	}
	cmd := &cobra.Command{
		Use:     "ls",
		Short:   "List runs, newest first",
		Long:    fmt.Sprintf("List every unfinished run and the last %d finished ones, newest first.", recentRuns),
		Example: "  sortie ls\n  sortie ls --all --on cedar --state failed\n  sortie ls --refresh",
		Args:    cobra.MatchAll(cobra.NoArgs, checkStates),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return runLs(cmd.Context(), f.console, f.client, o)
		},
	}
	cmd.Flags().BoolVarP(&o.all, "all", "a", false, "list every run")
	cmd.Flags().BoolVar(&o.refresh, "refresh", false, "first rebuild the list from the targets")
	cmd.Flags().StringSliceVar(&o.states, "state", nil, "only runs in these `states`")
	completeFlag(cmd, "state", knownStates)
	addOnFlag(f, cmd, &o.on, "only runs on this `target`")
	return cmd
}

func runLs(ctx context.Context, con *console, c *client.Client, o lsOptions) error {
	if o.refresh {
		targets, err := pickTargets(c, o.on)
		if err != nil {
			return err
		}
		c.Refresh(ctx, targets)
	}

	filter := client.Filter{Target: o.on, States: text.Convert[run.State](o.states)}
	if !o.all {
		filter.Recent = recentRuns
	}
	listing, err := c.List(ctx, filter)
	if err != nil {
		return err
	}
	// A removed target's runs are still listed under its name, so only a name without runs has to exist.
	if listing.Known == 0 && o.on != "" {
		if _, err := c.FindTarget(o.on); err != nil {
			return err
		}
	}

	switch {
	case con.wantsJSON:
		err = con.printJSON(listing.Runs)
	case len(listing.Runs) > 0:
		err = writeTable(con.stdout, runTable(listing.Runs, time.Now()))
	case listing.Known > 0:
		con.Say("no run is %s", strings.Join(o.states, " or "))
	default:
		con.Say("no runs; `sortie run` starts one, and `sortie ls --refresh` finds those submitted from elsewhere")
	}
	if listing.Older > 0 {
		con.Say("%d older runs are not shown; --all lists them", listing.Older)
	}
	return err
}

func runTable(runs []run.Summary, now time.Time) table {
	rows := table{{"ID", "NAME", "TARGET", "STATE", "CREATED", "TOOK", "DETAIL"}}
	for _, r := range runs {
		created := units.Duration(now.Sub(r.Created).Round(time.Second)) + " ago"
		took := ""
		if r.Started != nil {
			end := cmp.Or(r.Ended, &now)
			took = units.Duration(end.Sub(*r.Started))
		}
		rows = append(rows, []string{r.ID, r.Name, r.Target, string(r.State), created, took, detailOf(r)})
	}
	return rows
}

// detailOf gives a few words on a run, beyond its state.
func detailOf(r run.Summary) string {
	var detail string
	switch {
	case r.MaxTrials > 0 || !r.State.Final():
		detail = r.Message
	case r.State == run.Failed && r.Reason == run.ReasonExited:
		detail = fmt.Sprint("exit ", *r.ExitCode)
	case r.State == run.Failed:
		detail = string(r.Reason)
	}

	if r.Attempt <= 1 {
		return detail
	}
	attempt := fmt.Sprint("attempt ", r.Attempt)
	if detail == "" {
		return attempt
	}
	return attempt + ", " + detail
}
