package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

func (a *app) trialsCommand() *cobra.Command {
	var asCSV bool
	cmd := &cobra.Command{
		Use:     "trials [RUN]",
		Short:   "List a sweep's trials, best first",
		Long:    "List a sweep's trials, best first.\n\n" + runHelp,
		Example: "  sortie trials\n  sortie trials tune --csv > trials.csv",
		Args:    cobra.MaximumNArgs(1),
	}
	a.csvFlag(cmd, &asCSV)
	return a.withRuns(cmd, func(ctx context.Context, entries []index.Entry) error {
		v, err := a.Status(ctx, entries[0])
		switch {
		case err != nil:
			return err
		case v.Sweep == nil:
			return problem.Errorf(problem.BadValue, "run %s is not a sweep", v.ID).WithFix("add `sweep:` to the job file; `sortie metrics` shows one run's results")
		case a.json:
			return a.printJSON(append([]run.TrialView{}, v.Trials...))
		}
		for _, warning := range v.Warnings {
			defer a.Warn(problem.Warnf(problem.Run, "%s", warning))
		}
		header := []string{"trial", "state", cmp.Or(v.Sweep.Metric, "value")}
		for _, p := range v.Sweep.Params {
			header = append(header, p.Name)
		}
		rows, digits := [][]string{append(header, "detail")}, 6
		if asCSV {
			digits = -1 // all of them
		}
		for _, t := range v.Trials {
			row := []string{strconv.Itoa(t.Trial), string(t.State), ""}
			if t.Value != nil {
				row[2] = strconv.FormatFloat(*t.Value, 'g', digits, 64)
			}
			for _, p := range v.Sweep.Params {
				row = append(row, string(t.Params[p.Name]))
			}
			rows = append(rows, append(row, t.Message))
		}
		if asCSV {
			return a.printCSV(func(row func(...string)) {
				for _, cells := range rows {
					row(cells...)
				}
			})
		}
		defer a.Say("run %s %s", v.ID, describeState(v.Summary))
		return a.printTable(rows)
	})
}

// describeTrial gives, for example, "trial 3 succeeded: loss 0.12 (lr=0.01)".
func describeTrial(s *plan.Sweep, t run.TrialView) string {
	var values, said []string
	for _, p := range s.Params {
		values = append(values, p.Name+"="+string(t.Params[p.Name]))
	}
	if t.Value != nil {
		said = append(said, s.Metric+" "+short(*t.Value))
	}
	if t.Message != "" && t.Message != string(t.State) {
		said = append(said, t.Message)
	}
	return fmt.Sprintf("%s (%s)", strings.TrimSuffix(fmt.Sprintf("trial %d %s: %s", t.Trial, t.State, strings.Join(said, "; ")), ": "), strings.Join(values, " "))
}
