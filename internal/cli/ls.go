package cli

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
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
	filter  client.Filter
	extras  client.Extras
}

// lsFlags are those of `ls` that have yet to be parsed.
type lsFlags struct {
	states, shown         []string
	since, until, project string
}

// The columns that --show adds.
const (
	commandColumn = "command"
	sizeColumn    = "size"
)

func newLsCommand(f *factory) *cobra.Command {
	var o lsOptions
	var given lsFlags
	cmd := &cobra.Command{
		Use:   "ls",
		Short: "List runs, this project's first",
		Long: fmt.Sprintf("List every unfinished run and the last %d finished ones. Those of the project that you are in\n"+
			"come first, newest first, and then the others. --show and --metric ask the runs' targets.", recentRuns),
		Example: `  sortie ls
  sortie ls --all --on cedar --state failed
  sortie ls --project . --name 'train-*' --since 3d
  sortie ls --show command,size --metric loss
  sortie ls --refresh`,
		Args: cobra.MatchAll(cobra.NoArgs, func(cmd *cobra.Command, _ []string) error {
			if err := refuseEmptyFilters(cmd, "name", "since", "until", "project"); err != nil {
				return err
			}
			return given.parseInto(&o)
		}),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return runLs(cmd.Context(), f.console, f.client, o)
		},
	}
	flags := cmd.Flags()
	flags.BoolVarP(&o.all, "all", "a", false, "list every run")
	flags.BoolVar(&o.refresh, "refresh", false, "first rebuild the list from the targets")
	flags.StringSliceVar(&given.states, "state", nil, "only runs in these `states`")
	flags.StringVar(&o.filter.Name, "name", "", "only runs of this `name`, in which * stands for any text")
	flags.StringVar(&given.since, "since", "", "only runs submitted since a `time`: an age such as 3d, or a date")
	flags.StringVar(&given.until, "until", "", "only runs submitted before a `time`")
	flags.StringVar(&given.project, "project", "", "only the runs of a `project`: . for this one, or its folder's name or path")
	flags.StringSliceVar(&given.shown, "show", nil, "add these `columns`: command, size")
	flags.StringArrayVar(&o.extras.Metrics, "metric", nil, "add the last value of the metric `name`; may be repeated")
	completeFlag(cmd, "state", text.Convert[string](run.States))
	completeFlag(cmd, "show", []string{commandColumn, sizeColumn})
	addOnFlag(f, cmd, &o.filter.Target, "only runs on this `target`")
	return cmd
}

func (given lsFlags) parseInto(o *lsOptions) (err error) {
	for _, column := range given.shown {
		switch column {
		case commandColumn:
			o.extras.Command = true
		case sizeColumn:
			o.extras.Size = true
		default:
			return usage("use command or size; for a metric, write --metric NAME", "--show has no column %q", column)
		}
	}

	o.filter.States, err = parseStates(given.states, run.States)
	if err != nil {
		return err
	}
	o.filter.Since, err = parseMoment("since", given.since, time.Now())
	if err != nil {
		return err
	}
	o.filter.Until, err = parseMoment("until", given.until, time.Now())
	if err != nil {
		return err
	}
	return setProject(&o.filter, given.project)
}

// A listedRun is an item of the JSON of `sortie ls`, a public format.
type listedRun struct {
	run.Summary
	// Project is its folder on this machine, if the run was submitted from here.
	Project text.Raw `json:"project,omitempty"`
	client.Details
}

func runLs(ctx context.Context, con *console, c *client.Client, o lsOptions) error {
	if o.refresh {
		targets, err := pickTargets(c, o.filter.Target)
		if err != nil {
			return err
		}
		c.Refresh(ctx, targets)
	}

	if !o.all {
		o.filter.Recent = recentRuns
	}
	listing, err := listRuns(ctx, c, o.filter)
	if err != nil {
		return err
	}
	details, err := c.Detail(ctx, listing.Handles, o.extras)
	if err != nil {
		return err
	}
	runs := listedRuns(listing)
	for i := range runs {
		runs[i].Details = details[i]
	}

	switch {
	case con.wantsJSON:
		err = con.printJSON(runs)
	case len(runs) > 0:
		err = writeTable(con.stdout, runTable(runs, o.extras, time.Now()))
	case listing.Known > 0:
		con.Say("no run matches; `sortie ls` alone lists the others")
	default:
		con.Say("no runs; `sortie run` starts one, and `sortie ls --refresh` finds those submitted from elsewhere")
	}
	if listing.Older > 0 {
		con.Say("%d older runs are not shown; --all lists them", listing.Older)
	}
	return err
}

// listRuns picks runs as seen from the user's folder.
func listRuns(ctx context.Context, c *client.Client, filter client.Filter) (client.Listing, error) {
	filter.Scope = client.Here()
	listing, err := c.List(ctx, filter)
	// A removed target's runs are still listed under its name, so only a name without runs has to exist.
	if err == nil && listing.Known == 0 && filter.Target != "" {
		_, err = c.FindTarget(filter.Target)
	}
	return listing, err
}

func listedRuns(listing client.Listing) []listedRun {
	runs := make([]listedRun, len(listing.Runs))
	for i, summary := range listing.Runs {
		runs[i] = listedRun{Summary: summary, Project: listing.Handles[i].Entry.Workdir}
	}
	return runs
}

// A runColumn is one of the table of runs.
type runColumn struct {
	title string
	cell  func(r listedRun) string
}

func runTable(runs []listedRun, extras client.Extras, now time.Time) table {
	columns := []runColumn{
		{"ID", func(r listedRun) string { return r.ID }},
		{"NAME", func(r listedRun) string { return r.Name }},
		{"TARGET", func(r listedRun) string { return r.Target }},
		{"STATE", func(r listedRun) string { return string(r.State) }},
		{"CREATED", func(r listedRun) string { return describeAge(r.Created, now) }},
		{"TOOK", func(r listedRun) string { return tookOf(r.Summary, now) }},
	}
	if slices.ContainsFunc(runs, func(r listedRun) bool { return r.Project != runs[0].Project }) {
		columns = append(columns, runColumn{"PROJECT", projectOf})
	}
	if extras.Size {
		columns = append(columns, runColumn{"SIZE", sizeOf})
	}
	for _, name := range extras.Metrics {
		columns = append(columns, runColumn{name, func(r listedRun) string { return metricOf(r, name) }})
	}
	columns = append(columns, runColumn{"DETAIL", func(r listedRun) string { return detailOf(r.Summary) }})
	if extras.Command {
		columns = append(columns, runColumn{"COMMAND", commandOf})
	}

	rows := make(table, 1+len(runs))
	for _, column := range columns {
		rows[0] = append(rows[0], column.title)
		for i, r := range runs {
			rows[1+i] = append(rows[1+i], column.cell(r))
		}
	}
	return rows
}

func describeAge(moment, now time.Time) string {
	return units.Duration(now.Sub(moment).Round(time.Second)) + " ago"
}

func tookOf(r run.Summary, now time.Time) string {
	if r.Started == nil {
		return ""
	}
	return units.Duration(cmp.Or(r.Ended, &now).Sub(*r.Started))
}

func projectOf(r listedRun) string {
	if r.Project == "" {
		return ""
	}
	return filepath.Base(string(r.Project))
}

func sizeOf(r listedRun) string {
	if r.Bytes == nil {
		return ""
	}
	return units.Size(*r.Bytes)
}

func metricOf(r listedRun, name string) string {
	value, hasMetric := r.Metrics[name]
	switch {
	case !hasMetric:
		return ""
	case value == nil:
		return "NaN"
	}
	return shortNumber(*value)
}

// commandOf puts a script of several lines on one.
func commandOf(r listedRun) string {
	return strings.ReplaceAll(strings.TrimSpace(r.Command), "\n", "; ")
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
