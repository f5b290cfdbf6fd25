package cli

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
)

type trialsOptions struct {
	asCSV   bool
	groupBy []string
}

func newTrialsCommand(f *factory) *cobra.Command {
	var o trialsOptions
	cmd := &cobra.Command{
		Use:   "trials [RUN]",
		Short: "List a sweep's trials, best first",
		Long: "List a sweep's trials, best first. If a parameter is named seed, they come setting by setting,\n" +
			"and the setting with the best mean is first.\n\n" + runHelp,
		Example: "  sortie trials\n  sortie trials tune --csv > trials.csv\n  sortie trials tune --group-by lr,model",
		Args:    cobra.MaximumNArgs(1),
	}
	addCSVFlag(f.console, cmd, &o.asCSV)
	cmd.Flags().StringSliceVar(&o.groupBy, "group-by", nil, "give the mean and spread for each value of `PARAM`; may be repeated")
	return withRun(f, cmd, func(ctx context.Context, r *client.Run) error { return runTrials(ctx, f.console, r, o) })
}

func runTrials(ctx context.Context, con *console, r *client.Run, o trialsOptions) error {
	view, err := r.Status(ctx)
	if err != nil {
		return err
	}
	if view.Sweep == nil {
		return problem.Errorf(problem.BadValue, "run %s is not a sweep", view.ID).
			WithFix("add `sweep:` to the job file; `sortie metrics` shows one run's results")
	}
	if err := checkGroupBy(view, o.groupBy); err != nil {
		return err
	}

	var result any = append([]run.TrialView{}, view.Trials...)
	tableOf := func(format func(float64) string) table { return trialTable(view, format) }
	if len(o.groupBy) > 0 {
		groups := view.GroupBy(o.groupBy)
		result = append([]run.Group{}, groups...)
		tableOf = func(format func(float64) string) table { return groupTable(groups, o.groupBy, format) }
	}

	switch {
	case con.wantsJSON:
		return con.printJSON(result)
	case o.asCSV:
		err = writeCSV(con.stdout, slices.Values(tableOf(exactNumber)))
	default:
		sixDigits := func(value float64) string { return strconv.FormatFloat(value, 'g', 6, 64) }
		err = writeTable(con.stdout, tableOf(sixDigits))
		con.Say("run %s %s", view.ID, describeState(view.Summary))
	}
	for _, warning := range slices.Backward(view.Warnings) {
		con.Warn(problem.Warnf(problem.Run, "%s", warning))
	}
	return err
}

func checkGroupBy(view run.View, names []string) error {
	var known []string
	for _, param := range view.Sweep.Params {
		known = append(known, param.Name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return problem.Errorf(problem.BadValue, "the sweep %s has no parameter %q", view.ID, name).
				WithFix("group by some of %s", strings.Join(known, ", "))
		}
	}
	if len(names) > 0 && view.Sweep.Metric == "" {
		return problem.Errorf(problem.BadValue, "the sweep %s has no metric, so its trials have no mean", view.ID).
			WithFix("`sortie metrics %s --trials all --csv` gives all that they logged; `sweep.metric` names one for the next sweep", view.ID)
	}
	return nil
}

func groupTable(groups []run.Group, names []string, formatValue func(float64) string) table {
	rows := table{slices.Concat(names, []string{"count", "mean", "std", "trials"})}
	for _, group := range groups {
		var row, numbers []string
		for _, name := range names {
			row = append(row, string(group.Params[name]))
		}
		for _, number := range group.Trials {
			numbers = append(numbers, strconv.Itoa(number))
		}
		mean := formatOptional(group.Mean, formatValue)
		std := formatOptional(group.Std, formatValue)
		rows = append(rows, append(row, strconv.Itoa(group.Count), mean, std, strings.Join(numbers, " ")))
	}
	return rows
}

func formatOptional(value *float64, format func(float64) string) string {
	if value == nil {
		return ""
	}
	return format(*value)
}

func trialTable(view run.View, formatValue func(float64) string) table {
	header := []string{"trial", "state", cmp.Or(view.Sweep.Metric, "value")}
	for _, param := range view.Sweep.Params {
		header = append(header, param.Name)
	}
	rows := table{append(header, "detail")}

	for _, trial := range view.Trials {
		row := []string{strconv.Itoa(trial.Trial), string(trial.State), formatOptional(trial.Value, formatValue)}
		for _, param := range view.Sweep.Params {
			row = append(row, string(trial.Params[param.Name]))
		}
		rows = append(rows, append(row, trial.Message))
	}
	return rows
}
