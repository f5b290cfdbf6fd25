package run

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run/metrics"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/test/testenv"
)

func sweepPlan(method string, trials int) *plan.Plan {
	p := plainPlan()
	p.Sweep = &plan.Sweep{Method: method, Metric: "loss", Trials: trials, Params: []plan.Param{{Name: "lr"}}}
	return p
}

// scored returns a trial that has logged the sweep's metric.
func scored(state State, value float64) Trial {
	return Trial{State: state, Value: &value, Curve: metrics.Series{Name: "loss"}}
}

func sweepRecord(p *plan.Plan, trials ...Trial) *Record {
	trials = slices.Clone(trials)
	for i := range trials {
		trials[i].Number = i + 1
		trials[i].Values = []string{"0.1"}
	}
	return &Record{Plan: p, Receipt: &Receipt{Native: "7"}, Trials: trials}
}

func TestFoldOfASweep(t *testing.T) {
	var (
		good    = scored(Succeeded, 0.5)
		failed  = Trial{State: Failed}
		running = Trial{State: Running}
		silent  = Trial{State: Succeeded}
		other   = Trial{State: Succeeded, Logged: []string{"acc"}}
		live    = Status{Phase: PhaseRunning}
	)
	const best = "; best is trial 1, with loss 0.5"
	for name, c := range map[string]struct {
		method string
		trials []Trial
		status Status
		want   string
	}{
		"under way": {
			plan.Grid, []Trial{good, running}, live,
			"running: 2 of 2 trials: 1 running, 1 succeeded" + best,
		},
		"a search needs one result": {
			plan.Random, []Trial{good, failed}, live,
			"succeeded: 2 of 2 trials: 1 succeeded, 1 failed" + best,
		},
		"a grid needs them all": {
			plan.Grid, []Trial{good, failed}, live,
			"failed: 2 of 2 trials: 1 succeeded, 1 failed" + best,
		},
		"a trial is lost with the job": {
			plan.Random, []Trial{good, running}, Status{Phase: PhaseEnded},
			"succeeded: 2 of 2 trials: 1 succeeded, 1 lost" + best,
		},
		"cancelled from outside": {
			plan.Grid, []Trial{running}, Status{Phase: PhaseEnded, Reason: ReasonCancelled},
			"cancelled: cancelled; 1 of 2 trials: 1 cancelled",
		},
		"the job is gone too soon": {
			plan.Grid, []Trial{good}, Status{Phase: PhaseAbsent},
			"lost: 1 of 2 trials: 1 succeeded" + best + "; the rest never started: its job is gone",
		},
		"a search with nothing to go by": {
			plan.Bayes, []Trial{other}, live,
			"failed: trial 1 logged no loss, only acc; set sweep.metric to one of those",
		},
		"no metric at all": {
			plan.Grid, []Trial{silent, silent}, live,
			"failed: trial 1 logged no loss, nor any other metric; write TensorBoard files, or JSON lines to $SORTIE_METRICS, or set metrics.patterns",
		},
	} {
		v, verdict := Fold(sweepRecord(sweepPlan(c.method, 2), c.trials...), c.status, epoch)
		testenv.Equal(t, name, fmt.Sprintf("%s: %s", v.State, v.Message), c.want)
		testenv.Equal(t, name+", whether there is a result to record", verdict != nil, v.State.Final())
		testenv.Equal(t, name+", the last step", v.Timeline[len(v.Timeline)-1].Name, "trials")
	}
}

func TestTrialsWithResultsRankFirst(t *testing.T) {
	r := sweepRecord(sweepPlan(plan.Random, 9),
		Trial{State: Failed}, scored(Running, 0.1), scored(Succeeded, 0.7), scored(StoppedEarly, 0.4))
	r.Trials = append(r.Trials, UnreadTrial(5))
	ranking := func() string {
		v, _ := Fold(r, Status{}, epoch)
		var ids []string
		for _, trial := range v.Trials {
			ids = append(ids, trial.ID)
		}
		return fmt.Sprint(v.Best(), ids)
	}

	testenv.Equal(t, "by the lowest", ranking(), "4 [r.4 r.3 r.2 r.1]")
	r.Plan.Sweep.Maximize = true
	testenv.Equal(t, "by the highest", ranking(), "3 [r.3 r.4 r.2 r.1]")
	r.Trials = r.Trials[:2]
	testenv.Equal(t, "with no result", ranking(), "0 [r.2 r.1]")
}

func TestATrialThatCannotBeReadYetCountsAsRunning(t *testing.T) {
	s, f := storedRun(t, sweepPlan(plan.Grid, 3))
	write := func(trial Trial) { testenv.Must(t, store.PutJSON(t.Context(), s, f.Trial(trial.Number), trial)) }
	write(Trial{Number: 2, Worker: 1, State: Running, Values: []string{"0.2"}})
	r, err := Read(t.Context(), s, "r")
	testenv.Must(t, err)
	testenv.Equal(t, "trials", len(r.Trials), 2)
	testenv.Equal(t, "whether worker 0 is busy", r.IsBusy(0), false)
	testenv.Equal(t, "whether worker 1 is busy", r.IsBusy(1), true)

	write(Trial{Number: 2, State: Succeeded, Values: []string{"0.2"}})
	write(Trial{Number: 1, State: Succeeded, Values: []string{"too", "many"}})
	testenv.Must(t, r.Refresh(t.Context(), s))
	testenv.Equal(t, "whether one runs", r.HasRunningTrial(), true)

	write(Trial{Number: 1, State: Succeeded, Values: []string{"0.1"}})
	testenv.Must(t, r.Refresh(t.Context(), s))
	testenv.Equal(t, "whether one runs once all are read", r.HasRunningTrial(), false)
}

func TestAValueIsANumberInJSONOnlyIfItReadsAsOne(t *testing.T) {
	values := []Value{"1e-3", "0.10", "007", "1e999", "adam"}
	data, err := json.Marshal(values)
	testenv.Must(t, err)
	testenv.Equal(t, "the JSON", string(data), `[1e-3,0.10,"007","1e999","adam"]`)

	var read []Value
	testenv.Must(t, json.Unmarshal(data, &read))
	testenv.Equal(t, "what is read back", fmt.Sprint(read), fmt.Sprint(values))
}
