//go:build e2e && linux

package e2e

import (
	"encoding/csv"
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/testenv"
)

// luckyScript only prints. The small model has the best trial, and the large one the best mean.
const luckyScript = `
case $SORTIE_PARAM_MODEL$SORTIE_PARAM_SEED in
  small0) last=0.1 ;; small1) last=0.9 ;; small2) last=0.85 ;;
  large0) last=0.5 ;; large1) last=0.3 ;; large2) last=0.45 ;;
esac
echo "$@" > model
echo "step 1: loss 2.$SORTIE_PARAM_SEED, time 3ms"
printf 'step 2: loss %s' $last
`

// spreadOf works out a mean and a sample standard deviation as a textbook does.
func spreadOf(values []float64) string {
	var sum, squares float64
	for _, value := range values {
		sum += value
	}
	mean := sum / float64(len(values))
	for _, value := range values {
		squares += (value - mean) * (value - mean)
	}
	return fmt.Sprintf("%d %.12f %.12f", len(values), mean, math.Sqrt(squares/float64(len(values)-1)))
}

func TestSeedsAreNotAContest(t *testing.T) {
	t.Parallel()
	u := newUser(t, "ssh")
	u.write(map[string]string{"train.sh": luckyScript})
	u.job(`
name: tune
run: sh train.sh
metrics: {patterns: ['step (?P<step>\d+).*loss (?P<loss>\S+)']}
sweep:
  metric: loss
  parallel: 2
  trials: [{model: small}, {model: large, depth: 9}]
  params: {seed: [0, 1, 2]}`)
	u.ok("run").says("best is model=large depth=9, with loss 0.416667 ± 0.1 over 3 seeds", "of 3 trials into")
	for seed := range 3 {
		equal(t, "a model", u.collected(fmt.Sprintf("trials/%d/work/model", 4+seed)), fmt.Sprintf("--model=large --depth=9 --seed=%d\n", seed))
	}
	u.ok("cat", "tune.best", "model").prints("--model=large --depth=9 --seed=1\n")
	u.ok("cat", "tune.1", "model").prints("--model=small --seed=0\n")

	rows, err := csv.NewReader(strings.NewReader(u.ok("metrics", "--trials", "all", "--csv").out())).ReadAll()
	testenv.Must(t, err)
	equal(t, "the first rows", fmt.Sprint(len(rows), rows[:2]), "13 [[trial model depth seed name step value] [1 small  0 loss 1 2]]")
	last := map[run.Value][]float64{}
	for _, row := range rows[1:] {
		value, err := strconv.ParseFloat(row[6], 64)
		testenv.Must(t, err)
		if row[5] == "2" {
			last[run.Value(row[1])] = append(last[run.Value(row[1])], value)
		}
	}
	groups := decode[[]run.Group](u.ok("trials", "--group-by", "model", "--json"))
	equal(t, "the groups", fmt.Sprint(len(groups), groups[0].Params), "2 map[model:large]")
	for _, g := range groups {
		equal(t, "count, mean and spread", fmt.Sprintf("%d %.12f %.12f", g.Count, *g.Mean, *g.Std), spreadOf(last[g.Params["model"]]))
	}

	u.ok("metrics", "--trials", "5", "--json").
		says(`{"trial": 5, "params": {"depth":9,"model":"large","seed":1}, "name": "loss", "step": 2, "value": 0.3}`)
	u.try("trials", "--group-by", "lr").exits(1).says(`no parameter "lr"`, "model, depth, seed")
	u.try("rerun", "--failed").exits(125).says("no trial of", "has failed")
}

func TestRerunOfFailedTrials(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		u.write(map[string]string{"train.sh": `[ "$MENDED" ] || [ $SORTIE_PARAM_SEED = 0 ] && echo "$@" > model`})
		u.job(`{name: tune, run: sh train.sh, sweep: {parallel: 2, trials: [{}, {drop: 0.10}], params: {seed: [0, 1]}}}`)
		u.try("run").exits(1).says("2 succeeded, 2 failed")
		u.ok("rerun", "--failed", "--env", "MENDED=1").says("again (2, 4)", "2 of 2 trials: 2 succeeded")
		equal(t, "the first", u.collected("trials/1/work/model"), "--seed=1\n")
		equal(t, "the second", u.collected("trials/2/work/model"), "--drop=0.10 --seed=1\n")
	}, "local")
}
