package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"math"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run/metrics"
)

type metricsOptions struct {
	asCSV bool
}

func newMetricsCommand(f *factory) *cobra.Command {
	var o metricsOptions
	cmd := &cobra.Command{
		Use:   "metrics [RUN]",
		Short: "Show the metrics that a run has logged",
		Long: "Show the metrics that a run has logged: in TensorBoard files, Keras or Lightning CSV logs,\n" +
			"tfruns.d/metrics.json or $SORTIE_METRICS. --json and --csv give every value.\n\n" + runHelp,
		Example: "  sortie metrics\n  sortie metrics cartpole --csv > cartpole.csv",
		Args:    cobra.MaximumNArgs(1),
	}
	addCSVFlag(f.console, cmd, &o.asCSV)
	return withRun(f, cmd, func(ctx context.Context, r *client.Run) error { return runMetrics(ctx, f.console, r, o) })
}

func runMetrics(ctx context.Context, con *console, r *client.Run, o metricsOptions) error {
	r, err := bestTrialOrRun(ctx, con, r)
	if err != nil {
		return err
	}
	all, skipped, err := r.Metrics(ctx)
	if err != nil {
		return err
	}

	switch {
	case con.wantsJSON:
		err = writePointsAsJSON(con.stdout, all)
	case o.asCSV:
		err = writeCSV(con.stdout, pointRows(all))
	case all == nil:
		con.Say("run %s has logged no metrics; `sortie metrics --help` says where they are looked for", r.ID())
	default:
		err = writeTable(con.stdout, metricsTable(all))
	}

	for _, series := range slices.Backward(all) {
		if series.Diverged {
			con.Warn(problem.Warnf(problem.MetricsSkipped,
				"the last value of %s was NaN, infinite or missing", series.Name))
		}
	}
	for _, note := range slices.Backward(skipped) {
		con.Warn(problem.Warnf(problem.MetricsSkipped, "skipped in %s", note))
	}
	return err
}

// bestTrialOrRun returns the run whose metrics are meant: for a sweep, that is the first in its ranking.
func bestTrialOrRun(ctx context.Context, con *console, r *client.Run) (*client.Run, error) {
	if r.Entry.Run.MaxTrials == 0 {
		return r, nil
	}
	view, err := r.Status(ctx)
	if err != nil {
		return nil, err
	}
	if view.Trials == nil {
		return r, nil
	}

	trial := r.Trial(view.Trials[0].Trial)
	if view.Best() > 0 {
		con.Say("these are the metrics of %s, the sweep's best trial", trial.ID())
	} else {
		con.Say("these are the metrics of %s, since no trial is the best", trial.ID())
	}
	return trial, nil
}

func metricsTable(all []metrics.Series) table {
	rows := table{{"METRIC", "LAST", "MIN", "MAX", "STEP", "TREND"}}
	for _, series := range all {
		rows = append(rows, metricRow(series))
	}
	return rows
}

const sparklineWidth = 30

func metricRow(series metrics.Series) []string {
	values := series.Values
	if len(values) == 0 {
		return []string{series.Name, "NaN", "", "", "", ""}
	}
	last := shortNumber(values[len(values)-1])
	step := fmt.Sprint(series.Steps[len(values)-1])
	if series.Diverged {
		last = "NaN"
		step = "after " + step
	}
	lowest := shortNumber(slices.Min(values))
	highest := shortNumber(slices.Max(values))
	return []string{series.Name, last, lowest, highest, step, sparkline(values)}
}

// sparkline draws the mean of each stretch of values.
func sparkline(values []float64) string {
	width := min(sparklineWidth, len(values))
	means := make([]float64, width)
	for i := range means {
		stretch := values[i*len(values)/width : (i+1)*len(values)/width]
		for _, value := range stretch {
			means[i] += value / float64(len(stretch)) / 2 // They are halved, so that no difference overflows.
		}
	}

	bars := []rune("▁▂▃▄▅▆▇█")
	low := slices.Min(means)
	span := max(slices.Max(means)-low, math.SmallestNonzeroFloat64)
	line := make([]rune, width)
	for i, mean := range means {
		height := (mean - low) / span * float64(len(bars)-1)
		line[i] = bars[int(math.Round(height))]
	}
	return string(line)
}

// pointRows yields a header, and then a row for each point.
func pointRows(all []metrics.Series) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		if !yield([]string{"name", "step", "value"}) {
			return
		}
		for _, series := range all {
			for i, value := range series.Values {
				if !yield([]string{series.Name, strconv.FormatInt(series.Steps[i], 10), exactNumber(value)}) {
					return
				}
			}
		}
	}
}

func exactNumber(value float64) string { return strconv.FormatFloat(value, 'g', -1, 64) }

// writePointsAsJSON writes a public format, one point on each line, since there may be millions.
func writePointsAsJSON(to io.Writer, all []metrics.Series) error {
	w := bufio.NewWriter(to)
	separator := "["
	end := "[]"
	for _, series := range all {
		name, _ := json.Marshal(series.Name) // A string cannot fail.
		for i, value := range series.Values {
			fmt.Fprintf(w, "%s\n  {\"name\": %s, \"step\": %d, \"value\": %v}", separator, name, series.Steps[i], value)
			separator = ","
			end = "\n]"
		}
	}
	fmt.Fprintln(w, end)
	return w.Flush()
}
