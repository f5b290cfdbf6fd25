package slurm

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/dir"
)

// Allocation implements backend.Allocation inside a batch job.
type Allocation struct {
	tools tools
	// id is of this very job, and native of the array that it may be a task of.
	id, native string
	placement  string
	store      dir.Store
	key        run.Key
}

// Enter returns the allocation that this process is the batch script of.
// placement comes from the script.
func Enter(ctx context.Context, s dir.Store, k run.Key, placement string) *Allocation {
	fmt.Fprintln(os.Stderr, startMark)
	inheritedPath := os.Getenv("PATH")
	disinherit(ctx, s, k)
	env := sync.OnceValues(func() (shell.Environ, error) {
		if scontrol, err := process.LookPath("scontrol", inheritedPath, ""); err == nil {
			return shell.Current().With(shell.Environ{"PATH": filepath.Dir(scontrol) + ":" + os.Getenv("PATH")}), nil
		}
		return shell.LoginEnviron(ctx, shell.Current())
	})
	a := &Allocation{tools: env, id: os.Getenv("SLURM_JOB_ID"), placement: placement, store: s, key: k}
	// An array's last task has the array's own number, by which scontrol would act on them all.
	if a.native = a.id; os.Getenv("SLURM_ARRAY_JOB_ID") != "" {
		a.native = os.Getenv("SLURM_ARRAY_JOB_ID")
		a.id = a.native + "_" + os.Getenv("SLURM_ARRAY_TASK_ID")
	}
	return a
}

// Task returns this job's number in its array, and the array's size.
func (*Allocation) Task() (number, of int) {
	return atoi(os.Getenv("SLURM_ARRAY_TASK_ID")), atoi(os.Getenv("SLURM_ARRAY_TASK_COUNT"))
}

// Job implements backend.Allocation.
func (a *Allocation) Job() (string, int) { return a.native, atoi(os.Getenv("SLURM_RESTART_COUNT")) }

// Distributed implements backend.Allocation. A job on one machine uses no srun,
// which leaves the allocation free for the program's own.
func (a *Allocation) Distributed() bool { return strings.ContainsAny(a.placement, ",/") }

// Spread implements backend.Allocation.
func (a *Allocation) Spread(argv []string) ([]*exec.Cmd, error) {
	var commands []*exec.Cmd
	components := strings.Split(a.placement, "/")
	for i, machines := range components {
		cpus := os.Getenv("SLURM_CPUS_PER_TASK")
		if len(components) > 1 {
			cpus = os.Getenv("SLURM_CPUS_PER_TASK_HET_GROUP_" + strconv.Itoa(i))
		}
		n := strconv.Itoa(strings.Count(machines, ",") + 1)
		// The leader decides what a failure means, so Slurm must not act on one first.
		args := []string{"--nodes=" + n, "--ntasks=" + n, "--export=ALL", "--mpi=none", "--kill-on-bad-exit=0", "--wait=0", "--input=none"}
		if cpus != "" {
			args = append(args, "--cpus-per-task="+cpus) // 22.05 and 23.02 do not pass sbatch's on
		}
		if len(components) > 1 {
			args = append(args, "--het-group="+strconv.Itoa(i))
		}
		cmd, err := a.tools.command("srun", append(append(args, argv...), machines)...)
		if err != nil {
			return nil, err
		}
		if len(components) > 1 { // these describe the first component, and srun would apply them to each
			cmd.Env = shell.Parse(cmd.Env).Without("SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_MEM_PER_GPU",
				"SLURM_CPUS_PER_TASK", "SLURM_TRES_PER_TASK", "CUDA_VISIBLE_DEVICES").List()
		}
		// The job's own srun must not wait for what this step holds. A Slurm too old for --overlap ignores the variable.
		cmd.Env = append(cmd.Env, "SLURM_OVERLAP=1")
		commands = append(commands, cmd)
	}
	return commands, nil
}

// OwnNodes picks, from the machines that Spread appended, the nodes of the one that this is.
func OwnNodes(machines string) (nodes []int, err error) {
	all := strings.Split(machines, ",")
	rank, err := strconv.Atoi(os.Getenv("SLURM_PROCID"))
	if err != nil || rank < 0 || rank >= len(all) {
		return nil, fmt.Errorf("SLURM_PROCID is %q in a step of %d tasks", os.Getenv("SLURM_PROCID"), len(all))
	}
	for number := range strings.SplitSeq(all[rank], "+") {
		nodes = append(nodes, atoi(number))
	}
	return nodes, nil
}

// End implements backend.Allocation. Slurm says how long is left, so no clocks are compared.
func (a *Allocation) End(ctx context.Context) (time.Time, error) {
	asked := time.Now()
	out, err := a.tools.output(ctx, "squeue", "--noheader", "--jobs="+a.id, "--format=%L")
	first, _, _ := strings.Cut(strings.TrimSpace(out), "\n")
	switch {
	case err != nil:
		return time.Time{}, err
	case first == "UNLIMITED":
		return time.Time{}, nil
	case !timeForm().MatchString(first):
		return time.Time{}, fmt.Errorf("squeue gives %q as the time left to job %s", first, a.id)
	}
	return asked.Add(parseTime(first)), nil
}

// Requeue implements backend.Allocation.
func (a *Allocation) Requeue(ctx context.Context) error {
	_, err := a.tools.output(ctx, "scontrol", "requeue", a.id)
	return err
}

// Verdict implements backend.Allocation.
func (a *Allocation) Verdict(ctx context.Context) run.Reason {
	log := run.Folder(a.key.Run).RunnerLog()
	if _, task, ok := strings.Cut(a.id, "_"); ok {
		log += "." + task
	}
	if reason := reasonInLog(a.store.Tail(log, 64<<10)); reason != "" {
		return reason
	}
	// A preemption with a grace time starts by signalling the steps alone, and logs nothing.
	if out, _ := a.tools.output(ctx, "squeue", "--noheader", "--jobs="+a.id, "--Format=PreemptTime"); strings.ContainsAny(out, "123456789") {
		return run.ReasonPreempted
	}
	return ""
}
