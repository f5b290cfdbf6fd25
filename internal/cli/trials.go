package cli

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
)

type trialsOptions struct {
	asCSV bool
}

func newTrialsCommand(f *factory) *cobra.Command {
	var o trialsOptions
	cmd := &cobra.Command{
		Use:     "trials [RUN]",
		Short:   "List a sweep's trials, best first",
		Long:    "List a sweep's trials, best first.\n\n" + runHelp,
		Example: "  sortie trials\n  sortie trials tune --csv > trials.csv",
		Args:    cobra.MaximumNArgs(1),
	}
	addCSVFlag(f.console, cmd, &o.asCSV)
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
	if con.wantsJSON {
		return con.printJSON(append([]run.TrialView{}, view.Trials...))
	}

	if o.asCSV {
		err = writeCSV(con.stdout, slices.Values(trialTable(view, exactNumber)))
	} else {
		sixDigits := func(value float64) string { return strconv.FormatFloat(value, 'g', 6, 64) }
		err = writeTable(con.stdout, trialTable(view, sixDigits))
		con.Say("run %s %s", view.ID, describeState(view.Summary))
	}
	for _, warning := range slices.Backward(view.Warnings) {
		con.Warn(problem.Warnf(problem.Run, "%s", warning))
	}
	return err
}

func trialTable(view run.View, formatValue func(float64) string) table {
	header := []string{"trial", "state", cmp.Or(view.Sweep.Metric, "value")}
	for _, param := range view.Sweep.Params {
		header = append(header, param.Name)
	}
	rows := table{append(header, "detail")}

	for _, trial := range view.Trials {
		value := ""
		if trial.Value != nil {
			value = formatValue(*trial.Value)
		}
		row := []string{strconv.Itoa(trial.Trial), string(trial.State), value}
		for _, param := range view.Sweep.Params {
			row = append(row, string(trial.Params[param.Name]))
		}
		rows = append(rows, append(row, trial.Message))
	}
	return rows
}
