//go:build e2e && linux

package e2e

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/testenv"
)

// wrap puts scripts in front of Slurm's own commands, for a user on the login node.
// Each can call the real one as $real, and keep notes in $notes.
func (u *user) wrap(scripts map[string]string) (notes func() string) {
	for name, body := range scripts {
		testenv.Write(u.t, u.hostPath(u.there+"/bin"), map[string]string{
			name: "#!/bin/bash\nreal=/usr/bin/" + name + " notes=" + u.there + "/notes\n[[ $1 != --test-only ]] || exec $real \"$@\"\n" + body,
		})
	}
	u.env = append(u.env, "PATH="+u.there+"/bin:/usr/bin:/bin")
	return func() string {
		data, _ := os.ReadFile(u.hostPath(u.there + "/notes"))
		return string(data)
	}
}

func TestClusterNameIsPassedOn(t *testing.T) {
	t.Parallel()
	u := newUser(t, "login/slurm")
	const needsCluster = `[[ "$1 $2" == "-M east" ]] || exit 1; shift 2; echo $real >>$notes; echo "CLUSTER: east"; exec $real "$@"`
	notes := u.wrap(map[string]string{"sbatch": `echo "Submitted batch job $($real "$@") on cluster east"`, "squeue": needsCluster, "scancel": needsCluster})
	u.submit("--", "echo up; sleep 600")
	u.awaitLog("up", 1)
	u.ok("cancel")
	if v := u.ended("cancelled cancelled"); strings.Trim(v.NativeID, "0123456789") != "" || !strings.Contains(notes(), "scancel") {
		t.Errorf("the native id is %q, and the calls were %q", v.NativeID, notes())
	}
}

func TestSbatchNoticesAreWarnings(t *testing.T) {
	t.Parallel()
	u := newUser(t, "login/slurm")
	u.wrap(map[string]string{"sbatch": `echo "sbatch: error: no such feature 42, ignoring" >&2; exec $real "$@"`})
	u.ok("run", "--", "echo", "ran").prints("ran\n").says("warning: sbatch: no such feature 42, ignoring")
}

const timedOut = `echo "sbatch: error: Batch job submission failed: Socket timed out on send/recv operation" >&2; exit 1`

func TestSubmitThatTimesOutRunsOnce(t *testing.T) {
	t.Parallel()
	for name, sbatch := range map[string]string{
		"yet was queued": `$real "$@" >/dev/null; ` + timedOut,
		"and was not":    `[[ ! -e $notes ]] || exec $real "$@"; touch $notes; ` + timedOut,
		"and runs twice": `script=$(cat); $real "$@" <<<"$script" >/dev/null; $real "$@" <<<"$script"`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := newUser(t, "login/slurm")
			u.wrap(map[string]string{"sbatch": sbatch})
			u.ok("run", "--", "echo ran >> "+u.there+"/count; sleep 3; cat "+u.there+"/count").prints("ran\n")
			equal(t, "attempts", u.ended("succeeded exited").Attempt, 1)
		})
	}
}

func TestRefusedSubmitLeavesNothing(t *testing.T) {
	t.Parallel()
	u := newUser(t, "login/slurm")
	u.wrap(map[string]string{"sbatch": `echo "sbatch: error: QOSMaxSubmitJobPerUserLimit" >&2; exit 1`})
	u.try("run", "--", "true").exits(125).says("QOSMaxSubmitJobPerUserLimit")
	equal(t, "runs", len(u.list("--refresh")), 0)
}

func TestSubmitFromInsideAnAllocation(t *testing.T) {
	t.Parallel()
	u := newUser(t, "login/slurm")
	u.env = append(u.env, "SLURM_JOB_ID=999", "SLURM_CPU_BIND=mask_cpu:0x8000", "SLURM_CPUS_PER_TASK=7", "SLURM_MEM_PER_NODE=99999", "PMIX_RANK=3",
		"SLURM_CONF=/etc/slurm/../slurm/slurm.conf", "SBATCH_PARTITION=nowhere", "SQUEUE_PARTITION=long", "SQUEUE_STATES=PD")
	notes := u.wrap(map[string]string{"sbatch": `env | grep -E '^(SLURM|PMIX)' >$notes; exec $real "$@"`})
	u.ok("run", "--partition", "short", "--num-nodes", "2", "--cpus", "2", "--", `echo "${PMIX_RANK-none} $SLURM_CPUS_PER_TASK $SLURM_CPUS_ON_NODE"`).
		says("main/0 none 2 2\n", "main/1 none 2 2\n")
	equal(t, "what sbatch inherits", notes(), "SLURM_CONF=/etc/slurm/../slurm/slurm.conf\n")
	u.ok("run", "--partition", "short", "--", "srun", "echo", "its own srun works").prints("its own srun works\n")
}

func TestSrunIsToldTheCPUsThatTheJobGot(t *testing.T) {
	t.Parallel()
	u := newUser(t, "login/slurm", "--sbatch-option=--cpus-per-task=3")
	notes := u.wrap(map[string]string{"srun": `echo "$@" >$notes; exec $real "$@"`, "scontrol": `exec $real "$@"`})
	u.ok("run", "--num-nodes", "2", "--cpus", "4", "--", "true")
	if !strings.Contains(notes(), " --cpus-per-task=3 ") {
		t.Errorf("srun got %q", notes())
	}
}

func TestOneQueryForManyRunsAndNoneOnceTheyHaveEnded(t *testing.T) {
	t.Parallel()
	u := newUser(t, "login/slurm", "--sbatch-option=--hold")
	ids := []string{u.submit("--", "true"), u.submit("--", "true"), u.submit("--", "true")}
	notes := u.wrap(map[string]string{"squeue": `echo q >>$notes; exec $real "$@"`, "sacct": `echo a >>$notes; exec $real "$@"`})
	u.ok("ls").says("JobHeldUser")
	equal(t, "queries for one ls", notes(), "q\n")

	u.try(append([]string{"wait", "--timeout", "10s"}, ids...)...).exits(124)
	if n := strings.Count(notes(), "q") - 1; n > 4 { // at 0, 1, 3 and 7 seconds at the earliest
		t.Errorf("%d queries in 10 seconds", n)
	}
	u.ok(append([]string{"cancel"}, ids...)...)
	before := notes()
	u.ok("ls", "--refresh")
	equal(t, "queries for finished runs", notes(), before)
}

func TestFailedQueryNeverEndsARun(t *testing.T) {
	t.Parallel()
	u := newUser(t, "login/slurm", "--sbatch-option=--hold")
	u.submit("--", "echo ran")
	job := u.status().NativeID
	u.wrap(map[string]string{"squeue": `[[ -e $notes ]] && exec $real "$@"; echo "slurm_load_jobs error: Socket timed out" >&2; exit 1`})
	u.ok("status").says("queued", "Slurm does not answer")

	u.admin("login", "touch "+u.there+"/notes; scontrol update JobId="+job+" Partition=long JobName=renamed")
	equal(t, "state once moved and renamed", u.status().State, run.Queued)
	u.admin("login", "scontrol release "+job)
	if s := u.ok("logs", "-f").prints("ran\n"); strings.Contains(s.stderr.String(), "warning") { // the rig has no sacct
		t.Error(s)
	}
}

func TestVerdictOutlastsSlurmsMemory(t *testing.T) {
	t.Parallel()
	u := newUserOf(t, ownRig(t, "RIG_SLURM_CONF=MinJobAge=2"), "slurm")
	// Nobody watches either run: one reaches Slurm's own time limit, and the other's runner is killed.
	overTime := u.submit("--time", "1m", "--", "echo partial > kept; sleep 600")
	killed := u.submit("--", "echo up; sleep 600")
	u.awaitLog("up", 1)
	u.kill(killed, syscall.SIGKILL, "runner lead")
	u.eventually("Slurm has forgotten both", func() bool { return u.admin("login", "squeue -h -t all") == "" })

	u.ended("lost node-lost")
	u.try("wait", overTime).exits(124)
	equal(t, "reason", u.status(overTime).Reason, "time-limit")
	u.ok("collect", overTime).says("collected 1 file")
}

func TestOutOfMemory(t *testing.T) {
	for _, nodes := range []string{"1", "2"} {
		t.Run(nodes, func(t *testing.T) {
			t.Parallel()
			u := newUser(t, "slurm")
			u.try("run", "--mem", "200MB", "--num-nodes", nodes, "--", "python3", "-c", "import time; x = b'x' * (500 << 20); time.sleep(600)").exits(137)
			u.ended("failed out-of-memory")
		})
	}
}

func TestRootThatComputeNodesCannotSee(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm", "--root", "/tmp/only-on-login")
	u.try("run", "--", "true").exits(125).says("compute nodes must be able")
	u.ended("failed setup-failed")
}
