package jobfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/plan/search"
	"github.com/sortie/sortie/test/testenv"
)

// commandsOf returns the command of each trial of a sweep.
func commandsOf(t *testing.T, sweep string) []string {
	job, problems := load(t, "run: x\nsweep: "+sweep, Flags{})
	testenv.Must(t, problems.Err())
	var commands []string
	var earlier []search.Observation
	for n := 1; n <= job.Plan.Sweep.Trials; n++ {
		values := search.Next(job.Plan.Sweep, "seed", n, earlier)
		earlier = append(earlier, search.Observation{Values: values, Loss: float64(len(values[0]))})
		commands = append(commands, job.Plan.Trial(n, values).Roles[0].Command.String())
	}
	return commands
}

func TestListedTrials(t *testing.T) {
	for sweep, want := range map[string]string{
		"{trials: [{model: small, lr: 1e-3}, {lr: 3e-4, model: large}]}": "x --model=small --lr=1e-3; x --model=large --lr=3e-4",
		"{params: {seed: [0, 1]}, trials: [{}, {drop: 0}]}":              "x --seed=0; x --seed=1; x --drop=0 --seed=0; x --drop=0 --seed=1",
		"{trials: [{+ema: null}, {tag: ''}]}":                            "x +ema=null; x tag=",
	} {
		testenv.Equal(t, sweep, strings.Join(commandsOf(t, sweep), "; "), want)
	}
}

func TestSearchKeepsToListedTrials(t *testing.T) {
	const sweep = "{method: bayes, metric: m, max_trials: 40, trials: [{a: s, b: 1}, {a: long, b: 2}], params: {c: {min: 0, max: 1}}}"
	counts := map[string]int{}
	for _, command := range commandsOf(t, sweep) {
		setting, _, _ := strings.Cut(command, " --c=")
		counts[setting]++
	}
	if len(counts) != 2 || counts["x --a=s --b=1"] <= counts["x --a=long --b=2"] {
		t.Errorf("it tried %v", counts)
	}
}

func TestTrialsAndPatternsThatAreRefused(t *testing.T) {
	for source, want := range map[string]string{
		"sweep: {trials: 20, params: {a: [1]}}":        "this lists settings",
		"sweep: {trials: []}":                          "no parameters",
		"sweep: {trials: [{a: 1}, {a: 1}]}":            "listed twice",
		"sweep: {trials: [{a: 1}], params: {a: [2]}}":  "a is both in",
		"sweep: {trials: [{a: [1, 2]}]}":               "must be a single value",
		"sweep: {trials: [{--a: 1}]}":                  "cannot be a flag's name",
		"sweep: {trials: [{a-b: 1}, {a_b: 1}]}":        "another parameter is also",
		"sweep: {trials: [small, large]}":              "must be a mapping",
		`metrics: {patterns: ['loss (\S+)']}`:          "names no metric",
		`metrics: {patterns: ['(?P<step>\d+)']}`:       "names no metric",
		`metrics: {patterns: ['(?<=a)(?P<loss>\S+)']}`: "not a regular expression",
	} {
		job, problems := load(t, "run: x\n"+source, Flags{})
		if got := fmt.Sprint(problems); job != nil || !strings.Contains(got, want) {
			t.Errorf("%s gives %s, want %s", source, got, want)
		}
	}
}
