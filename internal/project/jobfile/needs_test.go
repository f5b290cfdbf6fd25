package jobfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/plan"
)

func TestAccelerators(t *testing.T) {
	for given, want := range map[string]plan.Resources{
		"4":         {GPUs: 4},
		"gpu:2":     {GPUs: 2},
		"A100":      {GPUs: 1, GPUType: "A100"},
		"A100:0":    {},
		"{L4: 2}":   {GPUs: 2, GPUType: "L4"},
		"tpu-v5e-4": {TPU: "v5litepod-4"},
	} {
		if got := mustLoad(t, "run: x\nresources:\n  accelerators: "+given, Flags{}).Roles[0].Resources; got != want {
			t.Errorf("%s gives %+v", given, got)
		}
	}
}

func TestOnlyAnInputInTheProjectHasAPlaceThere(t *testing.T) {
	p := mustLoad(t, "{run: x, inputs: {a: ./data, b: ../data, c: 'target:data', d: 'gs://bucket/data'}}", Flags{})
	var places []string
	for _, in := range p.Roles[0].Inputs {
		places = append(places, string(in.At))
	}
	if got := strings.Join(places, ","); got != "data,,," {
		t.Errorf("their places are %s", got)
	}
}

func TestAnInputCanBeGivenAPlace(t *testing.T) {
	const inputs = "{a: {from: 'target:$SCRATCH/a', at: ./data/a/}, b: {from: ../b, at: data/ab}}"
	p := mustLoad(t, "{run: x, roles: {one: {}, two: {}}, inputs: "+inputs+"}", Flags{})
	got := p.Roles[1].Inputs
	if got[0].There != "$SCRATCH/a" || got[0].At != "data/a" || got[1].At != "data/ab" {
		t.Errorf("the inputs are %+v", got)
	}
}

func TestAMountThatStartsWithAVariableIsOnTheTarget(t *testing.T) {
	p := mustLoad(t, "{run: x, image: 'target:a.sqsh', mounts: {/a: $SCRATCH/a, /b: 'target:${WORK}:ro'}}", Flags{})
	role := p.Roles[0]
	if got := fmt.Sprint(role.Mounts); got != "[{/a $SCRATCH/a false} {/b ${WORK} true}]" || role.Mounts[0].IsInProject() {
		t.Errorf("the mounts are %s", got)
	}
	if role.Image.Format != plan.SquashFS {
		t.Errorf("the image is %+v", role.Image)
	}
}

func TestASweepsMethodAndTrialsFollowFromItsValues(t *testing.T) {
	for sweep, want := range map[string]string{
		"params: {a: [1, 2], b: {min: 0.5, max: 3, type: int}}": "grid 6",
		"params: {a: [1, 2]}, max_trials: 9":                    "grid 2",
		"params: {a: [1, 2, 3]}, max_trials: 2":                 "random 2",
		"params: {a: {min: 0, max: 1}}, max_trials: 2":          "random 2",
	} {
		s := mustLoad(t, "{run: x, sweep: {"+sweep+"}}", Flags{}).Sweep
		if got := fmt.Sprint(s.Method, " ", s.Trials); got != want {
			t.Errorf("%s gives %s", sweep, got)
		}
	}
}

func TestWrongNeedsAndSweepsAreNamed(t *testing.T) {
	for line, want := range map[string]string{
		"inputs: {a: .}":                                       "is the project itself",
		"inputs: {a-b: x, a_b: y}":                             "also SORTIE_INPUT_A_B",
		"inputs: {a: {at: x}}":                                 "has no source",
		"inputs: {a: {from: 'target:x', at: /data}}":           "not a place in the project",
		"inputs: {a: {from: 'target:x', at: d/a}, b: ./d}":     "since the input b is at d",
		"inputs: {a: {from: 'target:x', at: sortie.yaml/a}}":   "is a link or a file",
		"mounts: {/tmp: /x}":                                   "cannot be mounted",
		"resources: {accelerators: {L4: 1, T4: 1}}":            "a second type",
		"sweep: {params: {a: {min: 0, max: 1}}}":               "needs a number of trials",
		"sweep: {params: {a: {min: 0, max: 1}}, method: grid}": "cannot cover",
		"sweep: {params: {a: {min: 1}}}":                       "needs both ends",
		"sweep: {params: {a: [1]}, goal: maximize}":            "need a metric",
	} {
		job, problems := load(t, "run: x\n"+line, Flags{})
		if job != nil || !strings.Contains(problems.Error(), want) {
			t.Errorf("%s gives %v", line, problems)
		}
	}
}

func TestAWrongFlagIsReportedOnceForAllRoles(t *testing.T) {
	_, problems := load(t, "{run: x, roles: {a: {}, b: {}}}", Flags{CPUs: "many"})
	if len(problems) != 1 || !strings.HasPrefix(problems[0].Message, "--cpus: ") {
		t.Errorf("the problems are %v", problems)
	}
}
