package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
)

// runTrialMetrics is `sortie metrics --trials`. Each value comes with its trial's number and parameters.
func runTrialMetrics(ctx context.Context, con *console, sweep *client.Run, o metricsOptions) error {
	view, numbers, err := sweep.PickTrials(ctx, o.trials)
	if err != nil {
		return err
	}
	byNumber := map[int]run.TrialView{}
	for _, trial := range view.Trials {
		byNumber[trial.Trial] = trial
	}

	trials := make([]loggedBy, len(numbers))
	skipped := make([][]string, len(numbers))
	var reading errgroup.Group
	reading.SetLimit(8)
	for i, number := range numbers {
		trials[i] = labelsOf(view, byNumber[number])
		reading.Go(func() (err error) {
			trials[i].series, skipped[i], err = sweep.Trial(number).Metrics(ctx)
			if problem.Has(err, problem.RunNotFound) { // It has been claimed, and has yet to start.
				return nil
			}
			return err
		})
	}
	if err := reading.Wait(); err != nil {
		return err
	}

	switch {
	case con.wantsJSON:
		err = writePointsAsJSON(con.stdout, trials)
	case o.asCSV:
		err = writeCSV(con.stdout, pointRows(labelColumns(view), trials))
	case !slices.ContainsFunc(trials, func(trial loggedBy) bool { return trial.series != nil }):
		con.Say("those trials have logged no metrics; `sortie metrics --help` says where they are looked for")
	default:
		err = writeTable(con.stdout, trialMetricsTable(view, trials))
	}
	for i, number := range numbers {
		warnOfSkipped(con, fmt.Sprintf("in trial %d, ", number), trials[i].series, skipped[i])
	}
	return err
}

// labelColumns names the columns that tell trials apart. A parameter must not take the name of another column.
func labelColumns(view run.View) []string {
	columns := []string{"trial"}
	for _, param := range view.Sweep.Params {
		if slices.Contains([]string{"trial", "name", "step", "value"}, param.Name) {
			columns = append(columns, "params."+param.Name)
		} else {
			columns = append(columns, param.Name)
		}
	}
	return columns
}

func labelsOf(view run.View, trial run.TrialView) loggedBy {
	cells := []string{strconv.Itoa(trial.Trial)}
	for _, param := range view.Sweep.Params {
		cells = append(cells, string(trial.Params[param.Name]))
	}
	params, _ := json.Marshal(trial.Params) // Its values are numbers and strings.
	return loggedBy{cells: cells, members: fmt.Sprintf(`"trial": %d, "params": %s, `, trial.Trial, params)}
}

func trialMetricsTable(view run.View, trials []loggedBy) table {
	header := labelColumns(view)
	header[0] = "TRIAL"
	rows := table{slices.Concat(header, metricsTable(nil)[0])}
	for _, trial := range trials {
		for _, series := range trial.series {
			rows = append(rows, slices.Concat(trial.cells, metricRow(series)))
		}
	}
	return rows
}
