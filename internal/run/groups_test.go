package run

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/test/testenv"
)

// overSeeds returns a sweep of three seeds for each lr from 1 on, whose second parameter has this name.
func overSeeds(name string, trials ...Trial) (*Record, View) {
	p := sweepPlan(plan.Grid, len(trials))
	p.Sweep.Params = append(p.Sweep.Params, plan.Param{Name: name})
	r := sweepRecord(p, trials...)
	for i := range r.Trials {
		r.Trials[i].Values = []string{fmt.Sprint(1 + i/3), fmt.Sprint(i % 3)}
	}
	return r, View{Summary: Summary{ID: p.ID}, Sweep: p.Sweep, Trials: r.trialViews(Succeeded)}
}

// luckySeed has its best trial in its worst setting.
func luckySeed() []Trial {
	return []Trial{
		scored(Succeeded, 0), scored(Succeeded, 6), scored(Succeeded, 9),
		scored(Succeeded, 4), scored(Succeeded, 2), scored(Succeeded, 3),
	}
}

func TestSeedsAreRankedByTheirMean(t *testing.T) {
	for name, want := range map[string]string{
		"seed":         "5 [4 5 6] best is lr=2, with loss 3 ± 1 over 3 seeds",
		"+seed":        "5 [4 5 6] best is lr=2, with loss 3 ± 1 over 3 seeds",
		"trainer.seed": "5 [4 5 6] best is lr=2, with loss 3 ± 1 over 3 seeds",
		"linseed":      "1 [1] best is trial 1, with loss 0",
	} {
		r, view := overSeeds(name, luckySeed()...)
		got := fmt.Sprint(view.Best(), view.BestTrials(), " ", r.describeBest(r.Ranked(Succeeded)))
		testenv.Equal(t, name, got, want)
	}

	r, _ := overSeeds("seed", luckySeed()...)
	r.Plan.Sweep.Maximize = true
	testenv.Equal(t, "maximized", r.tally(Succeeded), "6 of 6 trials: 6 succeeded; best is lr=1, with loss 5 ± 4.6 over 3 seeds")

	r, _ = overSeeds("seed", luckySeed()[3:]...)
	testenv.Equal(t, "one setting", r.tally(Succeeded), "3 of 3 trials: 3 succeeded; loss 3 ± 1 over 3 seeds")
}

func TestOnlyResultsCountTowardsAMean(t *testing.T) {
	r, view := overSeeds("seed",
		scored(Failed, 0), Trial{State: Succeeded}, scored(Cancelled, 0),
		scored(Failed, 0), scored(Succeeded, 7), Trial{State: Lost})
	groups, err := json.Marshal(view.GroupBy([]string{"lr"}))
	testenv.Must(t, err)
	testenv.Equal(t, "the groups", string(groups), `[{"params":{"lr":2},"count":1,"mean":7,"std":null,"trials":[4,5,6]},`+
		`{"params":{"lr":1},"count":0,"mean":null,"std":null,"trials":[1,2,3]}]`)
	testenv.Equal(t, "the best", r.describeBest(r.Ranked(Failed)), "best is lr=2, with loss 7 over 1 of 3 seeds")
}

func TestLastValuesOfASweepAreTheBestSettingsMeans(t *testing.T) {
	trials := luckySeed()
	trials[5].State = Failed
	_, view := overSeeds("seed", trials...)
	s := dir.Store(t.TempDir())
	for _, trial := range view.Trials {
		journal := fmt.Sprintf("{\"name\":\"acc\",\"values\":[99,%d]}\n{\"name\":\"grad\",\"values\":[1],\"diverged\":%t}\n", trial.Trial, trial.Trial == 4)
		testenv.Must(t, s.Put(t.Context(), Folder(trial.ID).MetricsOf(1, 0), store.Bytes([]byte(journal))))
	}
	last, err := LastValues(t.Context(), s, view, nil)
	testenv.Must(t, err)
	got, err := json.Marshal(last)
	testenv.Must(t, err)
	testenv.Equal(t, "the values", string(got), `{"acc":4.5,"grad":null}`)
}
