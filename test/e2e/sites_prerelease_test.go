//go:build e2e && prerelease && linux

package e2e

import (
	"strconv"
	"strings"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

func TestSiteLikeTheAlliance(t *testing.T) {
	site{
		name:     "alliance",
		refusal:  "name a GPU model",
		settings: []string{"gpu_type: h100", "root: $SCRATCH/sortie"},
		gpus:     "0,1",
		more: func(u *user) {
			u.ok("check", "--gpus", "H100-80GB").neverSays("warning").says("--gres=gpu:h100:1\n", "partition gpubase_b1")
			u.finds([]string{"/dev/null", "--", "true"}, "warning low-memory 256 MB")

			u.admin("login", "scontrol update NodeName=g[1-2] State=DRAIN Reason=test")
			u.finds(nil, "warning nodes-unavailable drained")
			u.finds([]string{"--gpus", "h100:3"}, "error slurm-request-invalid cannot be had")
			u.submit()
			u.admin("login", "scontrol update NodeName=g[1-2] State=RESUME")
			u.ok("wait")
		},
	}.test(t)
}

func TestSiteLikeTrillium(t *testing.T) {
	site{
		name:     "trillium",
		refusal:  "SBATCH ERROR: ask for GPUs with --gpus-per-node",
		settings: []string{"gpu_request: per-node", "memory_request: none", "root: $SCRATCH/sortie"},
		gpus:     "0,1",
		more:     func(u *user) { u.ok("run", "--env", "OWN=kept", "--", "srun", "printenv", "OWN").prints("kept\n") },
	}.test(t)
}

func TestSiteLikeLUMI(t *testing.T) {
	site{
		name:    "lumi",
		refusal: "AssocMaxSubmitJobLimit",
		settings: []string{
			"account: project_465000001", "partition: small", "gpu_partition: small-g",
			"root: /scratch/project_465000001/$USER/sortie",
		},
		gpus: "0,1",
	}.test(t)
}

// slowSaver takes longer to save than Slurm leaves between TERM and KILL.
const slowSaver = `import os, signal, sys, time
ckpt = "ckpt." + os.environ["SORTIE_INDEX"]
def save(*_):
    time.sleep(20)
    open(ckpt, "w").write("saved")
    sys.exit(0)
signal.signal(signal.SIGUSR1, save)
if os.path.exists(ckpt):
    sys.exit(print("resumed"))
print("up")
time.sleep(600)
`

func TestSiteLikeMila(t *testing.T) {
	testenv.Program(t, "python3")
	site{
		name:     "mila",
		settings: []string{"root: $SCRATCH/sortie"},
		gpus:     "0,1",
		more: func(u *user) {
			u.write(map[string]string{"train.py": slowSaver})
			u.job(`
resources: {accelerators: 1, memory: 2GB, partition: long-grace}
resume: {signal: USR1}
run: srun true && python3 train.py
`)
			u.savesInTheGraceTime(1)
			u.savesInTheGraceTime(2)
		},
	}.test(t)
}

func (u *user) savesInTheGraceTime(nodes int) {
	u.submit("--num-nodes", strconv.Itoa(nodes))
	u.awaitLog("up", nodes)
	u.eventually("the job watches for a preemption", func() bool {
		return strings.Contains(u.admin("login", "squeue -hs -o %j"), "sortie-watch")
	})
	u.admin("login", "sbatch -p unkillable -N2 -c8 --gres=gpu:2 -o /dev/null --wrap true")
	u.ok("wait")
	equal(u.t, "the processes that found their checkpoint", strings.Count(u.ok("logs").out(), "resumed\n"), nodes)
	u.ok("status").says("[1] ended: stopped by the scheduler (preempted)")
}
