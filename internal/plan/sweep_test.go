package plan

import (
	"reflect"
	"testing"

	"github.com/sortie/sortie/internal/lib/text"
)

func TestTrialsAtOnceAreBoundedByTheirFiles(t *testing.T) {
	for files, want := range map[int]int{100: 50, 19_000: 10, 500_000: 1} {
		p := Plan{Sweep: &Sweep{Trials: 50}, Snapshot: Snapshot{Files: files}}
		p.Target.Traits.QueuesTrials = true
		if got := p.Workers(); got != want {
			t.Errorf("with %d files, %d run at once, want %d", files, got, want)
		}
	}
}

func TestWorkersAndRounds(t *testing.T) {
	queue := Traits{QueuesTrials: true}
	for name, c := range map[string]struct {
		sweep           *Sweep
		traits          Traits
		workers, rounds int
	}{
		"a plain run":          {nil, queue, 1, 1},
		"no queue":             {&Sweep{Trials: 10}, Traits{}, 1, 10},
		"a queue":              {&Sweep{Trials: 10}, queue, 10, 2},
		"trials that learn":    {&Sweep{Trials: 10, Method: Bayes}, queue, 1, 10},
		"trials that stop":     {&Sweep{Trials: 10, EarlyStop: true}, queue, 1, 10},
		"the sweep says":       {&Sweep{Trials: 10, Parallel: 3}, Traits{}, 3, 4},
		"more than its trials": {&Sweep{Trials: 1, Parallel: 3}, queue, 1, 1},
	} {
		p := Plan{Sweep: c.sweep, Target: Target{Traits: c.traits}}
		if p.Workers() != c.workers || p.Rounds() != c.rounds {
			t.Errorf("%s: %d workers and %d rounds, want %d and %d", name, p.Workers(), p.Rounds(), c.workers, c.rounds)
		}
	}
}

func TestATrialsValuesReachItsCommand(t *testing.T) {
	args := []text.Raw{"--opt.name=a $b"}
	for _, c := range []struct{ given, want Command }{
		{Command{Words: []text.Raw{"train"}}, Command{Words: []text.Raw{"train", args[0]}}},
		{Command{Script: "train \\\n -v\n"}, Command{Script: "train \\\n -v '--opt.name=a $b'"}},
		{Command{Script: `train "$@" -v`}, Command{Script: `train "$@" -v`, Args: args}},
		{Command{Script: "one\ntwo"}, Command{Script: "one\ntwo", Args: args}},
		{Command{}, Command{}},
	} {
		sweep := Plan{ID: "id", Roles: []Role{{Command: c.given}}, Sweep: &Sweep{Params: []Param{{Name: "opt.name"}}}}
		trial := sweep.Trial(7, []string{"a $b"})

		want := Role{Command: c.want, Setup: Setup{Envs: []Env{{"SORTIE_PARAM_OPT_NAME", "a $$b"}}}}
		if !reflect.DeepEqual(trial.Roles[0], want) {
			t.Errorf("%q gives %#v", c.given, trial.Roles[0])
		}
		if trial.ID != "id.7" || !trial.IsTrial() || trial.Sweep != nil {
			t.Errorf("the trial is %+v", trial)
		}
		if !reflect.DeepEqual(sweep.Roles[0], Role{Command: c.given}) {
			t.Errorf("the sweep's own role became %#v", sweep.Roles[0])
		}
	}
}

func TestOnlyATrialsIDSplits(t *testing.T) {
	for _, id := range []string{"7", "run", "run.0", "run.-1", "run.x", "run."} {
		if run, trial := SplitID(id); run != id || trial != 0 {
			t.Errorf("%q gives %q and %d", id, run, trial)
		}
	}
	if run, trial := SplitID("v1.2.30"); run != "v1.2" || trial != 30 {
		t.Errorf("got %q and %d", run, trial)
	}
}

func TestHowAValueIsWritten(t *testing.T) {
	plain := Param{Name: "a"}
	storeTrue := Param{Name: "a", Switch: &Switch{On: "--a"}}
	for _, c := range []struct {
		param              Param
		style, value, want string
	}{
		{plain, "", "true", "--a=true"},
		{plain, NoArgs, "1", ""},
		{Param{Name: "a_b", Flag: "--a-b"}, FlagArgs, "1", "--a-b=1"},
		{storeTrue, FlagArgs, "True", "--a"},
		{storeTrue, FlagArgs, "false", ""},
		{storeTrue, FlagArgs, "maybe", "--a=maybe"},
		{plain, HydraArgs, "1e-3", "a=1e-3"},
		{plain, HydraArgs, "[1, 2]", "a=[1, 2]"},
		{plain, HydraArgs, "${data.dir}/x", "a=${data.dir}/x"},
		{plain, HydraArgs, "x,y", "a='x,y'"},
		{plain, HydraArgs, "epoch=3.ckpt", "a='epoch=3.ckpt'"},
		{plain, HydraArgs, `it's \`, `a='it\'s \\'`},
	} {
		if got := c.param.argument(c.style, c.value); got != c.want {
			t.Errorf("%q as %q is %q, want %q", c.value, c.style, got, c.want)
		}
	}
}

func TestACommandThatGetsNoValuesStaysAsItIs(t *testing.T) {
	command := Command{Script: "train | tee log"}
	sweep := Plan{Roles: []Role{{Command: command}}, Sweep: &Sweep{Args: NoArgs, Params: []Param{{Name: "+seed"}}}}
	want := Role{Command: command, Setup: Setup{Envs: []Env{{"SORTIE_PARAM_SEED", "1"}}}}
	if got := sweep.Trial(1, []string{"1"}).Roles[0]; !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v", got)
	}
}
