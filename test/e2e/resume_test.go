//go:build e2e && linux

package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/testenv"
)

// counter saves when it is signalled, from behind a pipe and above a child that the signal would kill.
const counter = `import os, signal, subprocess, sys, time
loader = subprocess.Popen(["sleep", "600"])
done = int(open("ckpt").read()) if os.path.exists("ckpt") else 0
def save(*_):
    assert loader.poll() is None
    open("ckpt", "w").write(str(done + 1))
    loader.kill()
    sys.exit(0)
signal.signal(signal.SIGUSR1, save)
print("attempt", os.environ["SORTIE_ATTEMPT"], "from", done)
if done < 2:
    time.sleep(600)
loader.kill()
`

func TestResumeAcrossTimeLimits(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		testenv.Program(t, "python3")
		u.write(map[string]string{"train.py": counter})
		u.job("{run: python3 train.py | tee log, resources: {time: 25s}, resume: {signal: USR1, grace: 10s}}")
		u.ok("run").prints("attempt 1 from 0\nattempt 2 from 1\nattempt 3 from 2\n").says("attempt 1 ended: reached its time limit")
		equal(t, "attempts", u.ended("succeeded exited").Attempt, 3)
		u.ok("logs", "--attempt", "2").prints("attempt 2 from 1\n")
		u.ok("logs", "--tail", "2").prints("attempt 2 from 1\nattempt 3 from 2\n")
	})
}

func TestResumeIsBoundedAndWarnsOfNoProgress(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	u.job("{run: sleep 600, resources: {time: 10s}, resume: {signal: USR1, max_attempts: 2}}")
	u.try("run").exits(124).says("changed no file", "no process catches USR1", "the last of 2 attempts")
	equal(t, "attempts", u.ended("failed time-limit").Attempt, 2)
}

func TestRetries(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		u.write(map[string]string{"data/.gitkeep": ""})
		u.job(`{retries: 1, setup: 'rm -rf data; ln -s /tmp data', run: 'echo x >> tries; echo y >> "$SORTIE_OUTPUT/tries"; cat tries; exit 6'}`)
		u.try("run").exits(6).prints("x\nx\nx\n").says("no retries are left")
		equal(t, "outputs", u.collected("outputs/tries"), "y\ny\n")
	})
}

func TestTwoNodesCrossATimeLimitAndARequeue(t *testing.T) {
	t.Parallel()
	u := withExample(t, "slurm", "pytorch-ddp", "torch")
	result := func() string {
		return regexp.MustCompile(`accuracy .* weights \w+`).FindString(u.ok("logs").out())
	}
	const job = "{framework: torch, num_nodes: 2, resources: {memory: 4GB, time: 1m}, resume: {signal: USR1, grace: 10s}, run: python train.py %s | tee log}"
	u.job(fmt.Sprintf(job, ""))
	u.ok("run", "--time", "10m")
	unbroken := result()

	// The first two attempts go slowly, so that neither can finish.
	u.job(fmt.Sprintf(job, "--pause $((SORTIE_ATTEMPT < 3))"))
	u.submit()
	u.awaitLog("rank 0 of 2", 2)
	u.admin("login", "scontrol requeue "+u.status().NativeID)
	u.ok("wait").says("succeeded")
	u.ok("status").says("[1] ended: reached its time limit of 1m", "[2] ended: stopped by the scheduler (preempted)")
	if logs := u.ok("logs", "--attempt", "3").out(); unbroken == "" || result() != unbroken || strings.Contains(logs, "from step 0") {
		t.Fatalf("the unbroken run ended with %q, and this one with:\n%s", unbroken, logs)
	}
}

// survivor waits in its first attempt, and finishes in any later one.
const survivor = `
roles:
  learner: {primary: true, run: 'echo up; [ $SORTIE_ATTEMPT != 1 ] || sleep 600'}
  actor: {run: echo up; exec sleep 600}
`

func TestKillingPartsOfARun(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, settings string
		marks          []string
		// want is for local and then for slurm.
		want [2]string
	}{
		{"an actor", "", []string{"SORTIE_ROLE=actor"}, [2]string{"failed exited", "failed exited"}},
		{"a runner", "", []string{"runner node --node 1"}, [2]string{"failed node-lost", "failed node-lost"}},
		{"a runner, with resume", "resume: true", []string{"runner node --node 1"}, [2]string{"succeeded exited", "succeeded exited"}},
		{"the leader", "", []string{"runner lead"}, [2]string{"lost node-lost", "failed node-lost"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, u *user) {
				u.job(survivor + c.settings)
				id := u.submit()
				u.awaitLog("up", 2)
				u.kill(id, syscall.SIGKILL, c.marks...)
				u.try("wait")
				v := u.ended(c.want[map[string]int{"slurm": 1}[u.kind]])
				equal(t, "whether it resumed", v.Attempt == 2, c.settings != "")
				u.leavesNoProcess(id)
			}, "local", "slurm")
		})
	}
}

func TestKilledActorIsRestarted(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		u.job(survivor + "on_failure: restart")
		id := u.submit()
		u.awaitLog("up", 2)
		u.kill(id, syscall.SIGKILL, "SORTIE_ROLE=actor")
		u.awaitLog("up", 3)
		u.eventually("the leader has heard of it", func() bool { return u.status().Roles[1].Restarts > 0 })
		v := u.status()
		equal(t, "state and restarts", fmt.Sprint(v.State, " ", v.Roles[1].Restarts), "running 1")
	}, "local", "slurm")
}

func TestCuttingANodesLink(t *testing.T) {
	t.Parallel()
	u := newUserOf(t, ownRig(t), "slurm", "--partition", "long")
	for settings, want := range map[string]string{"": "failed node-lost", "resume: true": "succeeded exited"} {
		u.job(survivor + "limits: {silence: 8s}\n" + settings)
		id := u.submit()
		u.awaitLog("up", 2)
		u.admin("c2", "ip link set eth0 down")
		u.eventually("the attempt has ended", func() bool { return u.status().State != run.Running })
		u.ok("status").says("lost node 0 of actor on c2: it stopped answering")
		u.admin("c2", "ip link set eth0 up")
		u.try("wait")
		u.ended(want)
		u.leavesNoProcess(id)
	}
}

func TestSlurmLosesANodeOrPreempts(t *testing.T) {
	t.Parallel()
	const settings = "RIG_SLURM_CONF=PreemptType=preempt/partition_prio\nPreemptMode=REQUEUE\nPartitionName=urgent Nodes=ALL PriorityTier=9"
	for name, strike := range map[string]string{
		"preempted with notice": "scontrol update PartitionName=long GraceTime=20; sbatch -p urgent -N3 -c8 -o /dev/null --wrap 'sleep 1'",
		"node-lost":             "scontrol update NodeName=c1 State=DOWN Reason=test; sleep 1; scontrol update NodeName=c1 State=RESUME || true", // it may be back by itself
		"preempted":             "sbatch -p urgent -N3 -c8 -o /dev/null --wrap 'sleep 1'",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			reason := strings.Fields(name)[0]
			u := newUserOf(t, ownRig(t, settings), "slurm", "--partition", "long")
			for settings, want := range map[string]string{"": "failed " + reason, "resume: true": "succeeded exited"} {
				u.job(survivor + settings)
				u.submit()
				u.awaitLog("up", 2)
				u.admin("login", strike)
				u.try("wait")
				u.ended(want)
			}
		})
	}
}

func TestCancelBeatsResume(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		u.job(survivor + "resume: true\nretries: 3")
		id := u.submit()
		u.awaitLog("up", 2)
		if u.kind == "slurm" {
			u.admin("login", "scancel "+u.status().NativeID)
		} else {
			u.ok("cancel")
		}
		u.try("wait").exits(130)
		equal(t, "attempts", u.ended("cancelled cancelled").Attempt, 1)
		u.leavesNoProcess(id)
	})
}

func TestRerun(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		u.write(map[string]string{"train.sh": `echo "frozen $LR"; echo x >> ckpt; echo y >> "$SORTIE_OUTPUT/out"; ln -sf out "$SORTIE_OUTPUT/last"`})
		u.ok("run", "--name", "first", "--env", "LR=1", "--", "sh", "train.sh")
		first := u.status()
		u.write(map[string]string{"train.sh": "echo edited"})

		u.ok("rerun", "--name", "again", "--env", "LR=2", "--cpus", "2").prints("frozen 2\n")
		equal(t, "files of a plain rerun", u.collected("work/ckpt"), "x\n")
		equal(t, "snapshot", u.status().Snapshot, first.Snapshot)

		u.ok("rerun", "first", "--resume", "--name", "resumed").prints("frozen 1\n")
		equal(t, "files of a resumed run", u.collected("work/ckpt")+u.collected("outputs/last"), "x\nx\ny\ny\n")

		u.ok("rerun", "resumed", "--resume", "--on", "local", "--", `cat ckpt "$SORTIE_OUTPUT/last"; sh train.sh`).prints("x\nx\ny\ny\nfrozen 1\n")
		equal(t, "target", u.status().Target, "local")
		u.ok("collect", first.ID).says("collected 3 files, 4 B")
	})
}
