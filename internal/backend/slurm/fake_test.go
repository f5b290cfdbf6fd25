//go:build unix

package slurm

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/test/testenv"
)

// These are ids of runs.
const (
	runID   = "1t6qtcwern5m"
	otherID = "1t6qtcwern5z"
)

// These are what the fake cluster says of itself.
const (
	siteConfig = `ClusterName             = tiger
DefMemPerCPU            = 256
KillWait                = 30 sec
MaxArraySize            = 100
SLURM_VERSION           = 23.11.4
SlurmctldHost[0]        = head(10.0.0.1)
SlurmctldPort           = 6817
`
	sitePartitions = `PartitionName=cpu Default=YES MaxTime=3-00:00:00 DefaultTime=01:00:00 State=UP
PartitionName=gpu Default=NO MaxTime=UNLIMITED DefMemPerNode=4096
`
	siteNodes = `cpu|100|48|192000|(null)|(null)
gpu|2|16|128000|gpu:nvidia_a100-sxm4-80gb:4(S:0-1),gpu:a10:2,mps:400|ib
gpu|5|8|64000|gpu:4(S:0,1)|ib,GPU_SKU:V100_SXM2
`
)

// A call is a command that the fake has been asked to run.
type call struct {
	// line is its name and its arguments.
	line  string
	stdin string
	dir   string
	env   shell.Environ
}

// A reply is what a command prints, and how it ends.
type reply struct {
	stdout, stderr string
	code           int
	// hangs keeps it from ending until it is killed.
	hangs bool
}

// refusal returns the reply of an sbatch that says no.
func refusal(why string) reply {
	return reply{stderr: "sbatch: error: Batch job submission failed: " + why, code: 1}
}

// fakeSlurm stands in for Slurm's commands. It keeps a queue, so that a test can see what they did.
type fakeSlurm struct {
	*Backend
	env shell.Environ

	mu    sync.Mutex
	calls []call
	queue []job
	// overrides answer in place of work, by the start of a call's line. The last that fits is taken.
	overrides []override
}

type override struct {
	prefix string
	answer func(call) reply
}

func newFakeSlurm(t *testing.T) *fakeSlurm {
	// The programs are only looked up, and never run.
	programs := map[string]string{}
	for _, name := range strings.Fields("sbatch squeue scancel scontrol sinfo sacct sacctmgr srun") {
		programs[name] = "#!/bin/sh\nexit 99\n"
	}

	f := &fakeSlurm{env: shell.Environ{"PATH": testenv.Dir(t, programs), "USER": "alice"}}
	toolEnv := func() (shell.Environ, error) { return f.env, nil }
	f.Backend = New(dir.Store(t.TempDir()), toolEnv, shell.Environ{"PATH": "/usr/bin", "USER": "alice"})
	f.tools.execute = f.execute
	return f
}

// on makes the calls whose lines start with prefix get a fixed reply.
func (f *fakeSlurm) on(prefix string, r reply) {
	f.onCall(prefix, func(call) reply { return r })
}

func (f *fakeSlurm) onCall(prefix string, answer func(call) reply) {
	f.overrides = append(f.overrides, override{prefix, answer})
}

// execute keeps to what process.Output does, which TestRealCommands holds it to.
func (f *fakeSlurm) execute(ctx context.Context, cmd *exec.Cmd) (stdout, stderr string, err error) {
	name := filepath.Base(cmd.Path)
	c := call{line: name + " " + strings.Join(cmd.Args[1:], " "), dir: cmd.Dir, env: shell.Parse(cmd.Env)}
	if cmd.Stdin != nil {
		stdin, _ := io.ReadAll(cmd.Stdin)
		c.stdin = string(stdin)
	}

	r := f.answer(c)
	switch {
	case r.hangs:
		<-ctx.Done()
		err = fmt.Errorf("%s did not answer in time", name)
	case r.code != 0:
		err = &process.Failure{Name: name, Exit: process.Exit{Code: r.code}, Stderr: r.stderr}
	}
	return r.stdout, r.stderr, err
}

func (f *fakeSlurm) answer(c call) reply {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.calls = append(f.calls, c)
	for _, o := range slices.Backward(f.overrides) {
		if strings.HasPrefix(c.line, o.prefix) {
			return o.answer(c)
		}
	}
	return f.work(c)
}

// work does what a healthy cluster without accounting would.
func (f *fakeSlurm) work(c call) reply {
	is := func(prefix string) bool { return strings.HasPrefix(c.line, prefix) }
	switch {
	case is("scontrol show config"):
		return reply{stdout: siteConfig}
	case is("scontrol --oneliner show partition"):
		return reply{stdout: sitePartitions}
	case is("sinfo --states="):
		return reply{}
	case is("sinfo "):
		return reply{stdout: siteNodes}
	case is("sbatch --test-only"), is("scontrol requeue "):
		return reply{}
	case is("sbatch --parsable"):
		return f.enqueue(c.stdin)
	case is("squeue "):
		return f.listJobs()
	case is("scancel "):
		return f.cancel(strings.Fields(c.line))
	case is("sacct"):
		return reply{stderr: "Slurm accounting storage is disabled", code: 1}
	}
	return reply{stderr: "the fake does not know " + c.line, code: 2}
}

func (f *fakeSlurm) enqueue(script string) reply {
	_, rest, _ := strings.Cut(script, "--job-name=")
	name, _, _ := strings.Cut(rest, "\n")
	id := strconv.Itoa(101 + len(f.queue))
	f.queue = append(f.queue, job{id: id, name: name, state: "PENDING"})
	return reply{stdout: id + "\n"}
}

func (f *fakeSlurm) listJobs() reply {
	var lines strings.Builder
	for _, j := range f.queue {
		fmt.Fprintf(&lines, "%s|%s|0|0|None|%s\n", j.id, j.state, j.name)
	}
	return reply{stdout: lines.String()}
}

func (f *fakeSlurm) cancel(ids []string) reply {
	for i, j := range f.queue {
		if slices.Contains(ids, j.id) {
			f.queue[i].state = "CANCELLED"
		}
	}
	return reply{}
}

// liveJobs counts the jobs that have not been cancelled.
func (f *fakeSlurm) liveJobs() int {
	live := 0
	for _, j := range f.queue {
		if j.state != "CANCELLED" {
			live++
		}
	}
	return live
}

// callsOf returns the calls whose lines start with prefix.
func (f *fakeSlurm) callsOf(prefix string) []call {
	var calls []call
	for _, c := range f.calls {
		if strings.HasPrefix(c.line, prefix) {
			calls = append(calls, c)
		}
	}
	return calls
}

// onlyCall returns the one call whose line starts with prefix.
func (f *fakeSlurm) onlyCall(t *testing.T, prefix string) call {
	t.Helper()
	calls := f.callsOf(prefix)
	if len(calls) != 1 {
		t.Fatalf("%q was called %d times", prefix, len(calls))
	}
	return calls[0]
}

func (f *fakeSlurm) prepare(t *testing.T, p *plan.Plan) (backend.Request, problem.List) {
	return f.Prepare(t.Context(), p, run.Key{Run: p.ID})
}

// planOf returns a plan with these roles.
func planOf(roles ...plan.Role) *plan.Plan {
	return &plan.Plan{ID: runID, Runner: "runner", Roles: roles}
}

func nodesOf(count int, r plan.Resources) plan.Role { return plan.Role{Nodes: count, Resources: r} }

func leastPlan() *plan.Plan { return planOf(plan.Role{Nodes: 1}) }

func sweepPlan(trials int) *plan.Plan {
	p := leastPlan()
	p.Sweep = &plan.Sweep{Trials: trials, Parallel: 4}
	return p
}

func targetWith(options targetOptions) plan.Target {
	return plan.Target{Options: plan.Options{}.With(options)}
}

// requestFor returns a plan's request on the fake cluster, for a store in "/my root".
func requestFor(p *plan.Plan) backend.Request {
	batch, _ := parseCluster(siteConfig, sitePartitions, siteNodes).buildJob("/my root", p, run.Key{Run: p.ID})
	return batch.request
}

// equal compares two values as they print.
func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if fmt.Sprintf("%+v", got) != fmt.Sprintf("%+v", want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// spelledOut returns each problem as "severity id: message | fix".
func spelledOut(problems problem.List) string {
	var lines []string
	for _, p := range problems {
		lines = append(lines, fmt.Sprintf("%s %s: %s | %s", p.Severity, p.ID, p.Message, p.Fix))
	}
	return strings.Join(lines, "\n")
}
