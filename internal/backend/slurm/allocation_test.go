//go:build unix

package slurm

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/testenv"
)

// allocation returns that of a job with this id.
func (f *fakeSlurm) allocation(id, placement string) *allocation {
	return &allocation{tools: f.tools, id: id, placement: placement, store: f.store, key: run.Key{Run: runID}}
}

func setEnv(t *testing.T, env shell.Environ) {
	for name, value := range env {
		t.Setenv(name, value)
	}
}

func TestJobDropsWhatItInheritsFromSbatch(t *testing.T) {
	f := newFakeSlurm(t)
	f.env["CONDA_PREFIX"] = "/opt/conda"
	f.env["LOADEDMODULES"] = "from-bashrc:from-profile"
	f.jobEnv["LOADEDMODULES"] = "from-bashrc"
	_, err := f.Submit(t.Context(), requestFor(leastPlan()))
	testenv.Must(t, err)

	setEnv(t, f.env)
	setEnv(t, shell.Environ{
		"SLURM_JOB_ID":           "70",
		"SLURM_ARRAY_JOB_ID":     "70",
		"SLURM_ARRAY_TASK_ID":    "3",
		"SLURM_ARRAY_TASK_COUNT": "4",
		"SLURM_RESTART_COUNT":    "2",
	})
	position, err := Kind.Join(t.Context(), backend.StartInfo{Plan: leastPlan(), Store: f.store, Placement: "0"})
	testenv.Must(t, err)

	equal(t, "the variables", position.Env.Only("CONDA_PREFIX", "LOADEDMODULES", "PATH", "USER", "SLURM_JOB_ID"),
		shell.Environ{"LOADEDMODULES": "from-bashrc", "PATH": "/usr/bin", "USER": "alice", "SLURM_JOB_ID": "70"})
	equal(t, "the worker", position.Worker, 3)
	equal(t, "the workers", position.Workers, 4)
	native, requeues := position.Allocation.Job()
	equal(t, "the native id", native, "70")
	equal(t, "the requeues", requeues, 2)

	// It still finds Slurm's commands, and they act on this one task.
	a := position.Allocation.(*allocation)
	a.tools.execute = f.execute
	testenv.Must(t, a.Requeue(t.Context()))
	equal(t, "the command", f.onlyCall(t, "scontrol").line, "scontrol requeue 70_3")
	equal(t, "this process's PATH", os.Getenv("PATH"), "/usr/bin")
}

func TestOnlyGPUsThatSlurmHandsToOthersAreHidden(t *testing.T) {
	uncounted := leastPlan()
	uncounted.Target = targetWith(targetOptions{GPURequest: notAtAll})
	for name, c := range map[string]struct {
		plan  *plan.Plan
		env   shell.Environ
		sinfo string
		want  bool
	}{
		"on nodes with GPUs":         {plan: leastPlan(), sinfo: "(null)\ngpu:a100:4(S:0-1)\n", want: true},
		"where Slurm counts none":    {plan: leastPlan(), sinfo: "(null)\n"},
		"the target says so":         {plan: uncounted, sinfo: "gpu:4\n"},
		"they came with whole nodes": {plan: leastPlan(), env: shell.Environ{"SLURM_JOB_GPUS": "0,1"}, sinfo: "gpu:2\n"},
	} {
		f := newFakeSlurm(t)
		f.on("sinfo --noheader --all --nodes=c1,g1 ", reply{stdout: c.sinfo})
		env := c.env.With(shell.Environ{"SLURM_JOB_NODELIST": "c1,g1"})
		equal(t, name, f.allocation("7", "0").seesOthersGPUs(t.Context(), c.plan, env), c.want)
	}
}

func TestOnlySeveralMachinesAreDistributed(t *testing.T) {
	for placement, want := range map[string]bool{"0": false, "0+1": false, "0,1": true, "0/1": true} {
		equal(t, placement, (&allocation{placement: placement}).Distributed(), want)
	}
}

func TestSpreadStartsOneTaskOnEachMachine(t *testing.T) {
	setEnv(t, shell.Environ{
		"SLURM_CPUS_PER_TASK":             "4",
		"SLURM_CPUS_PER_TASK_HET_GROUP_0": "",
		"SLURM_CPUS_PER_TASK_HET_GROUP_1": "6",
	})
	f := newFakeSlurm(t)
	const common = "--export=ALL --mpi=none --cpu-bind=none --kill-on-bad-exit=0 --wait=0 --input=none"

	for _, c := range []struct {
		placement   string
		want        []string
		keepsMemory bool
	}{
		{
			placement:   "0+2,1",
			want:        []string{"--nodes=2 --ntasks=2 " + common + " --cpus-per-task=4 runner machine 0+2,1"},
			keepsMemory: true,
		},
		{
			placement: "0/1,2,3",
			want: []string{
				"--nodes=1 --ntasks=1 " + common + " --het-group=0 runner machine 0",
				"--nodes=3 --ntasks=3 " + common + " --cpus-per-task=6 --het-group=1 runner machine 1,2,3",
			},
		},
	} {
		a := f.allocation("7", c.placement)
		a.tools.env = func() (shell.Environ, error) { return f.env.With(shell.Environ{"SLURM_MEM_PER_NODE": "9"}), nil }
		commands, err := a.Spread([]string{"runner", "machine"})
		testenv.Must(t, err)

		var got []string
		for _, cmd := range commands {
			got = append(got, strings.Join(cmd.Args[1:], " "))
			equal(t, "whether it overlaps", slices.Contains(cmd.Env, "SLURM_OVERLAP=1"), true)
			equal(t, "whether it keeps the memory", slices.Contains(cmd.Env, "SLURM_MEM_PER_NODE=9"), c.keepsMemory)
		}
		equal(t, "srun's arguments", got, c.want)
	}
}

func TestMachinePicksItsOwnNodes(t *testing.T) {
	for rank, want := range map[string]string{
		"0": "[0 2] <nil>",
		"1": "[1] <nil>",
		"2": `[] SLURM_PROCID is "2" in a step of 2 tasks`,
		"":  `[] SLURM_PROCID is "" in a step of 2 tasks`,
	} {
		t.Setenv("SLURM_PROCID", rank)
		equal(t, "rank "+rank, fmt.Sprint(ownNodes("0+2,1")), want)
	}
}

func TestEndFollowsFromTheTimeLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFakeSlurm(t)
		a := f.allocation("7", "0")
		for left, want := range map[string]time.Time{
			"1-02:03:04\n":   time.Now().Add(26*time.Hour + 3*time.Minute + 4*time.Second),
			"59:30\n59:31\n": time.Now().Add(59*time.Minute + 30*time.Second),
			"UNLIMITED\n":    {},
		} {
			f.on("squeue --noheader --jobs=7 --format=%L", reply{stdout: left})
			end, err := a.End(t.Context())
			testenv.Must(t, err)
			equal(t, "the end after "+left, end, want)
		}

		f.on("squeue", reply{stdout: "INVALID\n"})
		_, err := a.End(t.Context())
		equal(t, "the error", err, `squeue gives "INVALID" as the time left to job 7`)
	})
}

func TestVerdict(t *testing.T) {
	f := newFakeSlurm(t)
	testenv.Write(t, string(f.store), map[string]string{
		run.Folder(runID).RunnerLog() + ".1": "*** JOB 8 ON c1 CANCELLED AT 1 DUE TO TIME LIMIT ***\n",
	})
	f.on("squeue", reply{stdout: "N/A\n"})
	f.on("squeue --noheader --jobs=7_2 ", reply{stdout: "2026-01-02T03:04:05\n"})

	for id, want := range map[string]run.Reason{"7_0": "", "7_1": run.ReasonTimeLimit, "7_2": run.ReasonPreempted} {
		equal(t, "the verdict on "+id, f.allocation(id, "0").Verdict(t.Context()), want)
	}
}
