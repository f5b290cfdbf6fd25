//go:build e2e && linux

package e2e

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/testenv"
)

// In the second attempt, this finishes just after the signal has come. Only the first node says so.
const finisher = `
import os, signal, time
told = []
signal.signal(signal.SIGUSR1, lambda *_: told.append(1))
while not told:
    time.sleep(0.05)
if os.environ["SORTIE_ATTEMPT"] == "2" and os.environ["SORTIE_INDEX"] == "0":
    time.sleep(1)
    open(os.environ["SORTIE_FINISHED"], "w").close()
`

func TestLaterLinesRunOnlyOnceTheJobHasFinished(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		testenv.Program(t, "python3")
		u.write(map[string]string{"train.py": finisher, "train.sh": "python3 train.py | tee log\necho evaluated $SORTIE_ATTEMPT\n"})
		u.job(`
num_nodes: 2
resources: {time: 20s}
resume: {signal: USR1, grace: 10s, max_attempts: 2}
run: |
  sh train.sh
  echo published $SORTIE_ATTEMPT
`)
		out := u.ok("run").out()
		if strings.Count(out, "evaluated 2") != 2 || strings.Count(out, "published 2") != 2 || strings.Contains(out, "ed 1") {
			t.Errorf("the job printed %s", out)
		}
		equal(t, "attempts", u.ended("succeeded exited").Attempt, 2)
	}, "local", "slurm")
}

func TestRerunNamesWhatHasBeenEdited(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	u.write(map[string]string{"eval.sh": "echo old\n", "same.yaml": "", "notes.md": ""})
	u.ok("run", "--", "true")
	u.write(map[string]string{"eval.sh": "echo new\n", "notes.md": "edited"})
	u.ok("rerun", "--resume", "--", "sh", "eval.sh", "--config=same.yaml").prints("old\n").says("whose frozen version is used: eval.sh\n")
}

func TestCancelTakesOnlyThisProjectsRun(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	a, own := u.dir, u.submit("--", "sleep", "600")
	u.dir = t.TempDir()
	u.try("cancel").exits(1).says("no run was started from", own)
	u.try("rm", "--force", "latest").exits(1)
	other := u.submit("--", "sleep", "600")
	u.dir = a
	u.ok("cancel").says(own + " cancelled")
	if v := u.status(other); v.State.Final() {
		t.Errorf("the other project's run is %s", v.State)
	}
	u.ok("cancel", other)
}

func TestCancelStopsAJobThatHasOutlivedItsRunners(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		id := u.submit("--", "env -i sleep 601 & echo up; sleep 600")
		u.awaitLog("up\n", 1)
		// Each is stopped first, or it would see the other go, and end the job.
		u.kill(id, syscall.SIGSTOP, " runner", "--run "+id)
		u.kill(id, syscall.SIGKILL, " runner", "--run "+id)
		u.eventually("the status says so", func() bool { return strings.Contains(u.status().Message, "its runner was killed") })
		equal(t, "the state", u.status().State, run.Running)
		u.ok("why").says("`sortie cancel " + id + "` stops it")
		u.ok("cancel")
		equal(t, "processes", len(u.processesOf(id)), 0)
		u.ended("cancelled cancelled")
	}, "local", "ssh")
}

func TestAnotherClusterLeavesARunAlone(t *testing.T) {
	t.Parallel()
	u := newUser(t, "login/slurm")
	// While the file is there, Slurm's commands lead to a cluster that has no jobs.
	const here = `[[ -e $notes.west ]] || exec $real "$@"; `
	notes := u.wrap(map[string]string{
		"scontrol": here + `$real "$@" | sed '/^ClusterName/s/=.*/= west/'`, "squeue": here + "true", "sacct": here + "true", "scancel": here + "echo scancel >>$notes",
	})
	wait, finish := u.gate("finish")
	u.job("{secrets: [USER], run: 'echo up; " + wait + "'}")
	id := u.submit()
	u.awaitLog("up\n", 1)

	west := u.hostPath(u.there + "/notes.west")
	testenv.Must(t, os.WriteFile(west, nil, 0o644))
	u.ok("gc")
	u.ok("ls", "--refresh")
	u.try("cancel").exits(1).says("belongs to the cluster rig")
	u.ok("status").says("running", "this is west")
	if _, err := os.Stat(u.hostPath(filepath.Join(u.root, "runs", id, "secrets"))); err != nil || notes() != "" {
		t.Errorf("its secrets: %v; the calls: %q", err, notes())
	}

	testenv.Must(t, os.Remove(west))
	finish()
	u.ok("wait")
}

func TestRelativeMountIsTheProject(t *testing.T) {
	inEachEngine(t, func(t *testing.T, u *user) {
		u.saveImage("image.tar", busybox(t, "one", runtime.GOARCH))
		u.write(map[string]string{"conf/a": "settings\n"})
		u.job("{image: 'docker-archive:image.tar', mounts: {/app: ., /conf: 'conf:ro'}, run: 'ls -A /app; cat /conf/a; echo x > /app/made'}")
		u.ok("run").prints("conf\nsortie.yaml\nsettings\n")
		equal(t, "the job's file", u.collected("work/made"), "x\n")
	})
}
