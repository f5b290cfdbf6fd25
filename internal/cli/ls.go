package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/run"
)

// recentRuns is how many finished runs `ls` shows without --all.
const recentRuns = 20

type lsOptions struct {
	all, refresh bool
	on           string
	states       []string
}

func (a *app) lsCommand() *cobra.Command {
	var o lsOptions
	states := text.Convert[string](run.States)
	cmd := &cobra.Command{
		Use:     "ls",
		Short:   "List runs, newest first",
		Long:    fmt.Sprintf("List every unfinished run and the last %d finished ones, newest first.", recentRuns),
		Example: "  sortie ls\n  sortie ls --all --on cedar --state failed\n  sortie ls --refresh",
		Args: cobra.MatchAll(cobra.NoArgs, func(*cobra.Command, []string) error {
			if i := slices.IndexFunc(o.states, func(s string) bool { return !slices.Contains(states, s) }); i >= 0 {
				return usage("use "+strings.Join(states, ", "), "there is no state %q", o.states[i])
			}
			return nil
		}),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if o.refresh {
				configs, err := a.pickTargets(o.on)
				if err != nil {
					return err
				}
				a.Refresh(cmd.Context(), configs)
			}
			filter := client.Filter{Target: o.on, States: text.Convert[run.State](o.states), Recent: recentRuns}
			if o.all {
				filter.Recent = 0
			}
			runs, err := a.List(cmd.Context(), filter)
			if err == nil && runs.Known == 0 && o.on != "" { // a removed target's runs are still listed under its name
				_, err = a.pickTargets(o.on)
			}
			if err != nil {
				return err
			}
			return a.printRuns(runs, o)
		},
	}
	cmd.Flags().BoolVarP(&o.all, "all", "a", false, "list every run")
	cmd.Flags().BoolVar(&o.refresh, "refresh", false, "first rebuild the list from the targets")
	cmd.Flags().StringSliceVar(&o.states, "state", nil, "only runs in these `states`")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("state", cobra.FixedCompletions(states, cobra.ShellCompDirectiveNoFileComp)))
	a.onFlag(cmd, &o.on, "only runs on this `target`")
	return cmd
}

// pickTargets returns the named target, or all of them.
func (a *app) pickTargets(name string) ([]backend.Config, error) {
	all, err := a.Targets()
	if err != nil || name == "" {
		return slices.DeleteFunc(slices.Clone(all.All), func(c backend.Config) bool {
			return c.Host == "" && !c.Traits.MachinePerNode && runtime.GOOS == "windows"
		}), err
	}
	config, err := all.Get(name)
	return []backend.Config{config}, err
}

func (a *app) printRuns(runs client.Listing, o lsOptions) error {
	shown := runs.Runs
	if runs.Older > 0 {
		defer a.Say("%d older runs are not shown; --all lists them", runs.Older)
	}
	if a.json {
		return a.printJSON(shown)
	}
	if len(shown) == 0 && runs.Known > 0 {
		a.Say("no run is %s", strings.Join(o.states, " or "))
		return nil
	}
	if len(shown) == 0 {
		a.Say("no runs; `sortie run` starts one, and `sortie ls --refresh` finds those submitted from elsewhere")
		return nil
	}
	rows, now := [][]string{{"ID", "NAME", "TARGET", "STATE", "CREATED", "TOOK", "DETAIL"}}, time.Now()
	for _, r := range shown {
		took, detail := "", ""
		if r.Started != nil {
			took = units.Duration(cmp.Or(r.Ended, &now).Sub(*r.Started))
		}
		switch {
		case r.MaxTrials > 0:
			detail = r.Message
		case r.State == run.Failed && r.Reason == run.ReasonExited:
			detail = fmt.Sprint("exit ", *r.ExitCode)
		case r.State == run.Failed:
			detail = string(r.Reason)
		case !r.State.Final():
			detail = r.Message
		}
		if r.Attempt > 1 {
			detail = strings.TrimSuffix(fmt.Sprintf("attempt %d, %s", r.Attempt, detail), ", ")
		}
		rows = append(rows, []string{r.ID, r.Name, r.Target, string(r.State), units.Duration(now.Sub(r.Created).Round(time.Second)) + " ago", took, detail})
	}
	return a.printTable(rows)
}
