package slurm

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/env/gpu"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/dir"
)

// allocation implements backend.Allocation inside a batch job.
type allocation struct {
	tools tools
	// id is that of this very job. native is that of the array, if the job is a task of one.
	id, native string
	// placement is what formatPlacement has put into the script.
	placement string
	store     dir.Store
	key       run.Key
	// hidesGPUs is set if the GPUs in the job's machines are other jobs'.
	hidesGPUs bool
}

// batchOnlyVariables hold options of the batch job that the job's own srun must not take over.
var batchOnlyVariables = []string{
	// This is meant for the runner's log, and would make `srun --output` append too.
	"SLURM_OPEN_MODE",
	// Some sites force --export=NONE, and srun would then start programs without the job's PATH and envs.
	"SLURM_EXPORT_ENV",
}

// newAllocation returns the allocation that this process is the batch script of.
// It marks the start in the job's log, and drops the variables that came from sbatch.
func newAllocation(ctx context.Context, s dir.Store, k run.Key, placement string) *allocation {
	fmt.Fprintln(os.Stderr, startMark)
	sbatchPath := os.Getenv("PATH")
	dropInherited(ctx, s, k)
	for _, name := range batchOnlyVariables {
		_ = os.Unsetenv(name) // The names are valid ones.
	}
	toolEnv := sync.OnceValues(func() (shell.Environ, error) { return toolEnvInJob(ctx, sbatchPath) })

	id := os.Getenv("SLURM_JOB_ID")
	a := &allocation{
		tools:     newTools(toolEnv),
		id:        id,
		native:    id,
		placement: placement,
		store:     s,
		key:       k,
	}
	// An array's last task has the array's own number, by which scontrol would act on them all.
	if array := os.Getenv("SLURM_ARRAY_JOB_ID"); array != "" {
		a.native = array
		a.id = array + "_" + os.Getenv("SLURM_ARRAY_TASK_ID")
	}
	return a
}

// toolEnvInJob returns variables whose PATH leads to Slurm's commands.
// It looks where sbatch did, and pays for a login only if they are not there.
func toolEnvInJob(ctx context.Context, sbatchPath string) (shell.Environ, error) {
	env := shell.Current()
	scontrol, err := process.LookPath("scontrol", sbatchPath, "")
	if err != nil {
		return shell.LoginEnviron(ctx, env)
	}
	env["PATH"] = filepath.Dir(scontrol) + ":" + env["PATH"]
	return env, nil
}

// seesOthersGPUs reports whether the job has been given no GPUs, on machines whose GPUs Slurm hands out.
// Not every cluster fences those off. GPUs that Slurm does not count come with the machine, as they do under sbatch.
func (a *allocation) seesOthersGPUs(ctx context.Context, p *plan.Plan, env shell.Environ) bool {
	hasOwn := len(env.Only(gpuVariables...)) > 0 || env["SLURM_JOB_GPUS"] != ""
	if hasOwn || p.WantsGPUs() || optionsOf(p.Target).GPURequest == notAtAll {
		return false
	}

	// The job need not wait long for a controller that is down. Without an answer it sees what sbatch would show it.
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	machines := slices.Sorted(maps.Values(env.Only("SLURM_JOB_NODELIST*")))
	gres, _ := a.tools.output(ctx, "sinfo", "--noheader", "--all", "--nodes="+strings.Join(machines, ","), "--format=%G")
	return len(parseGres(strings.Join(strings.Fields(gres), ","))) > 0
}

// Job implements backend.Allocation.
func (a *allocation) Job() (native string, requeues int) {
	return a.native, atoi(os.Getenv("SLURM_RESTART_COUNT"))
}

// Distributed implements backend.Allocation. A job on one machine uses no srun,
// which leaves the allocation free for the program's own.
func (a *allocation) Distributed() bool { return strings.ContainsAny(a.placement, ",/") }

// firstComponentVariables describe a heterogeneous job's first component, and srun would apply them to each.
var firstComponentVariables = []string{
	"SLURM_MEM_PER_NODE",
	"SLURM_MEM_PER_CPU",
	"SLURM_MEM_PER_GPU",
	"SLURM_CPUS_PER_TASK",
	"SLURM_TRES_PER_TASK",
}

// overlap keeps the job's own srun from waiting for what a step of sortie's holds.
// A Slurm that is too old for --overlap ignores the variable.
const overlap = "SLURM_OVERLAP=1"

// hideGPUs runs the command that follows it with no GPU in sight. Slurm would drop that variable from srun's.
var hideGPUs = []string{"/bin/sh", "-c", "export " + gpu.Visible + `=; exec "$@"`, "sh"}

// Spread implements backend.Allocation, with one srun for each component.
func (a *allocation) Spread(argv []string) ([]*exec.Cmd, error) {
	components := strings.Split(a.placement, "/")
	var commands []*exec.Cmd
	for i, machines := range components {
		args := srunArgs(components, i)
		if a.hidesGPUs {
			args = append(args, hideGPUs...)
		}
		args = append(args, argv...)
		args = append(args, machines)
		cmd, err := a.tools.command("srun", args...)
		if err != nil {
			return nil, err
		}

		if len(components) > 1 {
			cmd.Env = shell.Parse(cmd.Env).Without(firstComponentVariables...).Without(gpuVariables...).List()
		}
		cmd.Env = append(cmd.Env, overlap)

		// The leader runs it for as long as the attempt lasts, so this line can have no exit status.
		beginTrace(cmd).End(nil, "exit", "pending")
		commands = append(commands, cmd)
	}
	return commands, nil
}

// srunArgs returns the options that start one task on each machine of the component with that index.
func srunArgs(components []string, index int) []string {
	machines := strconv.Itoa(strings.Count(components[index], ",") + 1)
	args := []string{
		"--nodes=" + machines,
		"--ntasks=" + machines,
		"--export=ALL",
		"--mpi=none",
		// The task starts all of its machine's processes, so a site's default must not bind it to one core.
		"--cpu-bind=none",
		// The leader decides what a failure means, so Slurm must not act on one first.
		"--kill-on-bad-exit=0",
		"--wait=0",
		"--input=none",
	}

	isHeterogeneous := len(components) > 1
	cpusVariable := "SLURM_CPUS_PER_TASK"
	if isHeterogeneous {
		cpusVariable += "_HET_GROUP_" + strconv.Itoa(index)
	}
	if cpus := os.Getenv(cpusVariable); cpus != "" { // Slurm 22.05 and 23.02 do not pass sbatch's on.
		args = append(args, "--cpus-per-task="+cpus)
	}
	if isHeterogeneous {
		args = append(args, "--het-group="+strconv.Itoa(index))
	}
	return args
}

// ownNodes picks this machine's nodes from the list of machines that Spread has appended.
func ownNodes(machines string) ([]int, error) {
	all := strings.Split(machines, ",")
	procID := os.Getenv("SLURM_PROCID")
	rank, err := strconv.Atoi(procID)
	if err != nil || rank < 0 || rank >= len(all) {
		return nil, fmt.Errorf("SLURM_PROCID is %q in a step of %d tasks", procID, len(all))
	}

	var nodes []int
	for number := range strings.SplitSeq(all[rank], "+") {
		nodes = append(nodes, atoi(number))
	}
	return nodes, nil
}

// End implements backend.Allocation. Slurm says how long is left, so no clocks are compared.
func (a *allocation) End(ctx context.Context) (time.Time, error) {
	asked := time.Now()
	output, err := a.tools.output(ctx, "squeue", "--noheader", "--jobs="+a.id, "--format=%L")
	if err != nil {
		return time.Time{}, err
	}

	left, _, _ := strings.Cut(strings.TrimSpace(output), "\n")
	if left == "UNLIMITED" {
		return time.Time{}, nil
	}
	if !timeForm().MatchString(left) {
		return time.Time{}, fmt.Errorf("squeue gives %q as the time left to job %s", left, a.id)
	}
	return asked.Add(parseTime(left)), nil
}

// Requeue implements backend.Allocation.
func (a *allocation) Requeue(ctx context.Context) error {
	_, err := a.tools.output(ctx, "scontrol", "requeue", a.id)
	return err
}

// Verdict implements backend.Allocation.
func (a *allocation) Verdict(ctx context.Context) run.Reason {
	log := run.Folder(a.key.Run).RunnerLog()
	if _, task, isTask := strings.Cut(a.id, "_"); isTask {
		log += "." + task
	}
	if reason := reasonInLog(a.store.Tail(log, logTailSize)); reason != "" {
		return reason
	}

	// A preemption with a grace time starts by signalling the steps alone, and logs nothing.
	if a.isPreempted(ctx) {
		return run.ReasonPreempted
	}
	return ""
}
