package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run/metrics"
)

func (a *app) metricsCommand() *cobra.Command {
	var asCSV bool
	cmd := &cobra.Command{
		Use:   "metrics [RUN]",
		Short: "Show the metrics that a run has logged",
		Long: "Show the metrics that a run has logged: in TensorBoard files, Keras or Lightning CSV logs,\n" +
			"tfruns.d/metrics.json or $SORTIE_METRICS. --json and --csv give every value.\n\n" + runHelp,
		Example: "  sortie metrics\n  sortie metrics cartpole --csv > cartpole.csv",
		Args:    cobra.MaximumNArgs(1),
	}
	a.csvFlag(cmd, &asCSV)
	return a.withRuns(cmd, func(ctx context.Context, entries []index.Entry) error {
		e := entries[0]
		if e.Run.MaxTrials > 0 {
			view, err := a.Status(ctx, e)
			if err != nil {
				return err
			}
			if view.Trials != nil {
				e = e.Trial(view.Trials[0].Trial)
				if view.Best() > 0 {
					a.Say("these are the metrics of %s, the sweep's best trial", e.Run.ID)
				} else {
					a.Say("these are the metrics of %s, since no trial is the best", e.Run.ID)
				}
			}
		}
		all, skipped, err := a.Metrics(ctx, e)
		if err != nil {
			return err
		}
		for _, note := range skipped {
			defer a.Warn(problem.Warnf(problem.MetricsSkipped, "skipped in %s", note))
		}
		for _, s := range all {
			if s.Diverged {
				defer a.Warn(problem.Warnf(problem.MetricsSkipped, "the last value of %s was NaN, infinite or missing", s.Name))
			}
		}
		switch {
		case a.json:
			return a.printPoints(all)
		case asCSV:
			return a.printCSV(func(row func(...string)) {
				row("name", "step", "value")
				for _, s := range all {
					for i, value := range s.Values {
						row(s.Name, strconv.FormatInt(s.Steps[i], 10), strconv.FormatFloat(value, 'g', -1, 64))
					}
				}
			})
		case all == nil:
			a.Say("run %s has logged no metrics; `sortie metrics --help` says where they are looked for", e.Run.ID)
			return nil
		}
		rows := [][]string{{"METRIC", "LAST", "MIN", "MAX", "STEP", "TREND"}}
		for _, s := range all {
			rows = append(rows, metricRow(s))
		}
		return a.printTable(rows)
	})
}

func metricRow(s metrics.Series) []string {
	n := len(s.Values)
	if n == 0 {
		return []string{s.Name, "NaN", "", "", "", ""}
	}
	last, step := short(s.Values[n-1]), fmt.Sprint(s.Steps[n-1])
	if s.Diverged {
		last, step = "NaN", "after "+step
	}
	return []string{s.Name, last, short(slices.Min(s.Values)), short(slices.Max(s.Values)), step, sparkline(s.Values, 30)}
}

func short(value float64) string { return strconv.FormatFloat(value, 'g', 5, 64) }

// sparkline draws the mean of each stretch of values.
func sparkline(values []float64, width int) string {
	means := make([]float64, min(width, len(values)))
	for i := range means {
		stretch := values[i*len(values)/len(means) : (i+1)*len(values)/len(means)]
		for _, value := range stretch {
			means[i] += value / float64(len(stretch)) / 2 // halved, so that no difference overflows
		}
	}
	bars, low := []rune("▁▂▃▄▅▆▇█"), slices.Min(means)
	line, span := make([]rune, len(means)), max(slices.Max(means)-low, math.SmallestNonzeroFloat64)
	for i, mean := range means {
		line[i] = bars[int(math.Round((mean-low)/span*float64(len(bars)-1)))]
	}
	return string(line)
}

// printPoints prints a public format, one point on each line, since there may be millions.
func (a *app) printPoints(all []metrics.Series) error {
	w, separator, end := bufio.NewWriter(a.stdout), "[", "[]"
	for _, s := range all {
		name, _ := json.Marshal(s.Name) // a string cannot fail
		for i, value := range s.Values {
			fmt.Fprintf(w, "%s\n  {\"name\": %s, \"step\": %d, \"value\": %v}", separator, name, s.Steps[i], value)
			separator, end = ",", "\n]"
		}
	}
	fmt.Fprintln(w, end)
	return w.Flush()
}
