package cli

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run/metrics"
)

type metricsOptions struct {
	asCSV  bool
	trials string
}

func newMetricsCommand(f *factory) *cobra.Command {
	var o metricsOptions
	cmd := &cobra.Command{
		Use:   "metrics [RUN]",
		Short: "Show the metrics that a run has logged",
		Long: "Show the metrics that a run has logged: in TensorBoard files, Keras or Lightning CSV logs,\n" +
			"W&B's files, Hugging Face's trainer_state.json, tfruns.d/metrics.json, $SORTIE_METRICS, or\n" +
			"printed lines that match the job file's metrics.patterns. --json and --csv give every value.\n\n" + runHelp,
		Example: "  sortie metrics\n  sortie metrics cartpole --csv > cartpole.csv\n  sortie metrics tune --trials all --csv > curves.csv",
		Args:    cobra.MaximumNArgs(1),
	}
	addCSVFlag(f.console, cmd, &o.asCSV)
	cmd.Flags().StringVar(&o.trials, "trials", "", "of a sweep, show `WHICH` trials: best, all, or numbers such as 3,7")
	return withRun(f, cmd, func(ctx context.Context, r *client.Run) error { return runMetrics(ctx, f.console, r, o) })
}

func runMetrics(ctx context.Context, con *console, r *client.Run, o metricsOptions) error {
	if o.trials != "" {
		return runTrialMetrics(ctx, con, r, o)
	}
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
		err = writePointsAsJSON(con.stdout, []loggedBy{{series: all}})
	case o.asCSV:
		err = writeCSV(con.stdout, pointRows(nil, []loggedBy{{series: all}}))
	case all == nil:
		con.Say("run %s has logged no metrics; `sortie metrics --help` says where they are looked for", r.ID())
	default:
		err = writeTable(con.stdout, metricsTable(all))
	}

	warnOfSkipped(con, "", all, skipped)
	return err
}

// warnOfSkipped starts each warning with a prefix.
func warnOfSkipped(con *console, prefix string, all []metrics.Series, skipped []string) {
	for _, series := range slices.Backward(all) {
		if series.Diverged {
			con.Warn(problem.Warnf(problem.MetricsSkipped,
				"%sthe last value of %s was NaN, infinite or missing", prefix, series.Name))
		}
	}
	for _, note := range slices.Backward(skipped) {
		con.Warn(problem.Warnf(problem.MetricsSkipped, "%sskipped in %s", prefix, note))
	}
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
	switch best := view.BestTrials(); {
	case len(best) > 1:
		con.Say("these are the metrics of %s, one seed of the sweep's best setting; --trials best gives all %d", trial.ID(), len(best))
	case len(best) == 1:
		con.Say("these are the metrics of %s, the sweep's best trial", trial.ID())
	default:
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
