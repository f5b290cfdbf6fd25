package node

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/env/gpu"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/attach"
	"github.com/sortie/sortie/test/testenv"
)

func planOf(roles ...plan.Role) *plan.Plan {
	for i := range roles {
		roles[i].Name = fmt.Sprint("role", i)
		roles[i].Nodes = max(1, roles[i].Nodes)
		roles[i].ProcsPerNode = 1
		roles[i].Command.Script = "train"
	}
	return &plan.Plan{ID: "r", Roles: roles, Limits: plan.DefaultLimits}
}

func TestGPUsAreDealtOut(t *testing.T) {
	wants := func(nodes, gpus int) plan.Role { return plan.Role{Nodes: nodes, Resources: plan.Resources{GPUs: gpus}} }
	four := shell.Environ{gpu.Visible: "0,1,2,3"}
	for name, c := range map[string]struct {
		plan   *plan.Plan
		traits plan.Traits
		env    shell.Environ
		want   string
	}{
		"each its own":             {planOf(wants(2, 2)), plan.Traits{}, four, "[0,1] [2,3]"},
		"too few are shared":       {planOf(wants(2, 3)), plan.Traits{}, four, "[0,1,2] [3,0,1]"},
		"none for those without":   {planOf(wants(1, 1), wants(1, 0)), plan.Traits{}, four, "[0] []"},
		"a run that asks for none": {planOf(wants(1, 0)), plan.Traits{}, nil, "all"},
		"GPUs that nobody counts":  {planOf(wants(1, 2)), plan.Traits{MayEvict: true}, nil, "all"},
		"a machine of its own":     {planOf(wants(1, 1)), plan.Traits{MachinePerNode: true}, four, "[0,1,2,3]"},
	} {
		c.plan.Target.Traits = c.traits
		var numbers []int
		for _, n := range c.plan.Nodes() {
			numbers = append(numbers, n.Number)
		}
		var seen []string
		for _, env := range (Launcher{Plan: c.plan, Env: c.env}).dealGPUs(numbers) {
			if visible, limited := env[gpu.Visible]; limited {
				seen = append(seen, "["+visible+"]")
			} else {
				seen = append(seen, "all")
			}
		}
		testenv.Equal(t, name, strings.Join(seen, " "), c.want)
	}
}

func TestInAContainerTheHostsSetupIsLeftOut(t *testing.T) {
	p := planOf(plan.Role{Setup: plan.Setup{Modules: []string{"cuda"}, Steps: []text.Raw{"make"}}})
	p.Target.Setup = plan.Setup{Envs: []plan.Env{{Name: "PROXY", Value: "p"}}, Steps: []text.Raw{"site"}}
	scripts := func(c Config) string {
		var all []string
		for _, step := range newNode(c).setupSteps() {
			all = append(all, strings.TrimSpace(step.Script))
		}
		return strings.Join(all, "; ")
	}
	testenv.Equal(t, "on a host", scripts(Config{Plan: p}), "export PROXY=p; site; module load cuda; make")
	testenv.Equal(t, "in a container", scripts(Config{Plan: p, Box: "/box"}), "export PROXY=p; make")
}

func TestAFailedSetupStepKeepsItsCodeAndSaysIfItWasRepeated(t *testing.T) {
	p := planOf(plan.Role{Nodes: 2, Setup: plan.Setup{Steps: []text.Raw{"mkdir d"}}})
	failure := &shell.StepError{Name: "mkdir d", Exit: process.Exit{Code: 4}}
	for number, isRepeated := range []bool{false, true} {
		o := newNode(Config{Plan: p, Number: number}).setupFailure(failure)
		testenv.Equal(t, "the exit code", o.ExitCode, 4)
		testenv.Equal(t, "the cause", *o.Cause, plan.Process{Role: "role0", Index: number})
		testenv.Equal(t, "whether it names the key", strings.Contains(o.Message, "workspace: per-node"), isRepeated)
	}

	o := newNode(Config{Plan: planOf(plan.Role{})}).setupFailure(errors.New("two\nlines"))
	testenv.Equal(t, "another error", fmt.Sprint(o.ExitCode, " ", o.Message), "125 two; lines")
}

func TestUsageIsToldAtOnceOnlyIfMemoryHasGrown(t *testing.T) {
	told := run.Usage{Memory: 1 << 30}
	for name, c := range map[string]struct {
		usage          run.Usage
		sinceTold, age time.Duration
		want           bool
	}{
		"much more memory":  {run.Usage{Memory: 2 << 30}, 0, time.Hour, true},
		"a little, at once": {run.Usage{Memory: 1<<30 + 1}, time.Second, time.Minute, false},
		"a little, later":   {run.Usage{Memory: 1<<30 + 1}, time.Minute, 2 * time.Minute, true},
		"in an old attempt": {run.Usage{Memory: 1<<30 + 1}, time.Minute, time.Hour, false},
		"no change":         {told, time.Hour, time.Hour, false},
	} {
		testenv.Equal(t, name, isWorthTelling(c.usage, told, c.sinceTold, c.age), c.want)
	}
}

func TestTheMeterKeepsTheFullestGPUAndTheMeanLoad(t *testing.T) {
	var m meter
	m.addGPUs([]gpu.Load{{Busy: 100, Used: 9, Total: 16}, {Busy: 20, Used: 3, Total: 80}, {Total: 80}}, 3)
	m.addGPUs([]gpu.Load{{Busy: 0, Used: 1, Total: 16}, {}, {}}, 3)
	testenv.Equal(t, "the usage", m.usage, run.Usage{GPUMemory: 9, GPUCapacity: 16, GPUBusy: 20, UnusedGPUs: 1})
}

func TestOnlyTheFirstSessionThatClaimsAnInteractiveRunEndsIt(t *testing.T) {
	owner := newOwnerSession()
	owner.begin(attach.Session{})(1)
	endFirst := owner.begin(attach.Session{Holds: true})
	owner.begin(attach.Session{Holds: true})(2)
	select {
	case <-owner.ended:
		t.Fatal("another session has ended the run")
	default:
	}
	endFirst(3)
	<-owner.ended
	testenv.Equal(t, "the exit code", owner.code, 3)
}

func TestTheLastSaveWaitsOnlyForWhatMayPass(t *testing.T) {
	testenv.Equal(t, "a local file", patienceAfter(&fs.PathError{Err: fs.ErrPermission}), 0)
	testenv.Equal(t, "an outage", patienceAfter(problem.Errorf(problem.CloudUnavailable, "503")), 5*time.Minute)
	testenv.Equal(t, "anything else", patienceAfter(errors.New("403")), 30*time.Second)
}
