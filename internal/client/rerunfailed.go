package client

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/plan/search"
	"github.com/sortie/sortie/internal/run"
)

// keepFailedTrials cuts a copy of this sweep's plan down to the trials that failed. It returns what the user should know of them.
func (r *Run) keepFailedTrials(ctx context.Context, p *plan.Plan) (note string, err error) {
	if p.Sweep == nil {
		return "", problem.Errorf(problem.BadValue, "run %s is not a sweep, so it has no trials that failed", r.ID()).
			WithFix("leave --failed out")
	}
	view, err := r.Status(ctx)
	if err != nil {
		return "", err
	}
	numbers, values := trialsToRerun(view)
	if numbers == nil {
		return "", problem.Errorf(problem.NoSuchTrial, "no trial of %s has failed", r.ID()).
			WithFix("`sortie trials %s` lists them, and `sortie rerun %[1]s.1` runs one again", r.ID())
	}
	p.Sweep = p.Sweep.Only(values)
	return fmt.Sprintf("it runs %s of %s again (%s), as a new sweep that is numbered from 1",
		text.Count(len(numbers), "trial"), r.ID(), text.Some(numbers, 10)), nil
}

// trialsToRerun returns the numbers and the values of the trials that failed or were lost.
// If a grid has itself failed, the points that it never started count too.
func trialsToRerun(view run.View) (numbers []string, values [][]string) {
	hasFailed := func(state run.State) bool { return state == run.Failed || state == run.Lost }
	started := map[int]run.TrialView{}
	for _, trial := range view.Trials {
		started[trial.Trial] = trial
	}

	sweep := view.Sweep
	for number := 1; number <= sweep.Trials; number++ {
		trial, isStarted := started[number]
		switch {
		case isStarted && hasFailed(trial.State):
			values = append(values, valuesOf(sweep, trial))
		case !isStarted && sweep.Method == plan.Grid && hasFailed(view.State):
			values = append(values, search.Next(sweep, "", number, nil))
		default:
			continue
		}
		numbers = append(numbers, strconv.Itoa(number))
	}
	return numbers, values
}

func valuesOf(sweep *plan.Sweep, trial run.TrialView) []string {
	values := slices.Repeat([]string{plan.Unset}, len(sweep.Params))
	for i, param := range sweep.Params {
		if value, isSet := trial.Params[param.Name]; isSet {
			values[i] = string(value)
		}
	}
	return values
}
