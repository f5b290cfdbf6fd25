package experiments

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/test/testenv"
)

func planOf(command plan.Command, envs ...plan.Env) *plan.Plan {
	return &plan.Plan{Roles: []plan.Role{{Name: "main", Command: command, Setup: plan.Setup{Envs: envs}}}}
}

func TestParametersOfAScript(t *testing.T) {
	for script, want := range map[text.Raw]map[string]string{
		"python -u train.py --lr 1e-3 --amp --name='a b' -b 32 data": {
			Command: "python -u train.py data", "--lr": "1e-3", "--amp": "true", "--name": "a b", "-b": "32",
		},
		"torchrun --nproc 2 --standalone train.py --config a.py --betas 0.9 0.99 --shift -1": {
			Command: "torchrun train.py", "--nproc": "2", "--standalone": "true", "--config": "a.py", "--betas": "0.9 0.99", "--shift": "-1",
		},
		"python -m lab.train --multirun model.depth=3 +extra=\"$HOME/x\" db/engine=pg": {
			Command: "python -m lab.train", "--multirun": "true", "model.depth": "3", "+extra": "$HOME/x", "db/engine": "pg",
		},
		"mkdir -p out # first\nSEED=1 python a.py \\\n  --n 1 > out/log\npython b.py --n 2\n": {
			Command: "mkdir -p out # first; python a.py > out/log; python b.py", "$SEED": "1", "--n": "1, 2",
		},
		"echo 'unclosed --lr 1": {Command: "echo 'unclosed --lr 1"},
	} {
		got := Parameters(planOf(plan.Command{Script: script}))
		testenv.Equal(t, string(script), fmt.Sprintf("%q", got), fmt.Sprintf("%q", want))
	}
}

func TestATrialHasEachParameterOnce(t *testing.T) {
	sweep := planOf(plan.Command{Words: []text.Raw{"python", "train.py"}}, plan.Literal("DATA", "/data"))
	sweep.Sweep = &plan.Sweep{Params: []plan.Param{{Name: "lr"}}}

	got := Parameters(sweep.Trial(1, []string{"0.1"}))

	testenv.Equal(t, "the parameters", fmt.Sprint(got), "map[$DATA:/data --lr:0.1 command:python train.py]")
}

func TestSeedsAreKnownByName(t *testing.T) {
	parameters := map[string]string{}
	for name := range strings.FieldsSeq("seed --seed $SEED trainer.seed --random_seed --seeds --reseed seed.count") {
		parameters[name] = "1"
	}
	testenv.Equal(t, "the rest", fmt.Sprint(WithoutSeeds(parameters)), "map[--reseed:1 --seeds:1 seed.count:1]")
}

func TestAMissingParameterDiffers(t *testing.T) {
	got := Differing([]map[string]string{{"a": "1", "b": "1", "c": ""}, {"a": "1", "b": "2"}})
	testenv.Equal(t, "the names", fmt.Sprint(got), "[b c]")
}
