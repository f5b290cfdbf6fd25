//go:build e2e && linux

package e2e

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/fakegoogle"
	"github.com/sortie/sortie/test/testenv"
)

// The tests in this file are the suite that every kind of target passes.

func TestArgumentsArriveByteForByte(t *testing.T) {
	everywhere(t, func(_ *testing.T, u *user) {
		args := []string{"", "a b", `{"d": 4}`, "it's", "$HOME", "$(id)", "`id`", "*", "a\nb", "\t", `back\slash`, "é漢", "\xff\xfe", "--on", "%j", "-"}
		u.ok(append([]string{"run", "--", "printf", "[%s]"}, args...)...).prints("[" + strings.Join(args, "][") + "]")
	}, append(kinds, "login/slurm")...)
}

func TestOneWordWithSpacesGoesToTheShell(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		u.ok("run", "--", "echo hello > out.txt; echo err > /dev/stderr; echo out").prints("err\nout\n")
		equal(t, "out.txt", u.collected("work/out.txt"), "hello\n")
		u.try("run", "--", "false | cat; echo not reached").exits(1).prints("")
	})
}

func TestExitCodes(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		u.try("run", "--", "sh", "-c", "exit 3").exits(3)
		equal(t, "exit_code", *u.ended("failed exited").ExitCode, 3)
		u.try("wait").exits(3)
		u.try("run", "--", "kill -SEGV $$").exits(139).says("SIGSEGV")
		u.try("run", "--", "/no/such/program").exits(127).says("/no/such/program")
		u.ok("run", "--", "true")
		u.ended("succeeded exited")
	})
}

func TestTimeLimit(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		// Vertex AI's own timeout also covers the start, and sortie stops the job ahead of it.
		u.try("run", "--time", cmp.Or(map[string]string{"vertex": "30s"}[u.kind], "8s"), "--", "echo partial > kept; sleep 600").exits(124).says("time limit")
		u.leavesNoProcess(u.ended("failed time-limit").ID)
		equal(t, "kept", u.collected("work/kept"), "partial\n")
	})
}

func TestCancelEndsChildrenThatForkAndIgnoreTERM(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		id := u.submit("--", `echo saved > kept; trap '' TERM; (sleep 600 &); (setsid sh -c 'while :; do sleep 600; done' &); echo up; sleep 600`)
		u.awaitLog("up", 1)
		u.ok("cancel").says("cancelled")
		u.ended("cancelled cancelled")
		u.leavesNoProcess(id)
		u.try("wait").exits(130)
		u.ok("cancel")
		u.ok("collect")
		equal(t, "kept", u.collected("work/kept"), "saved\n")
	})
}

func TestStopFromOutside(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		// A job that answers TERM with exit 0 must not pass for a success.
		follower := u.start("run", "--", "echo saved > kept; trap 'exit 0' TERM; echo up; sleep 600 & wait").awaits("up\n")
		v := u.status()
		switch u.kind {
		case "slurm":
			u.admin("login", "scancel "+v.NativeID)
		case "vertex":
			u.cloud.CancelJob(v.NativeID)
		case "gce":
			u.cloud.DeleteMachine(v.NativeID + "-0")
		case onClaim, onS3:
			u.kubectl("delete", "job", v.NativeID)
		default:
			u.kill(v.ID, syscall.SIGTERM, "runner lead")
		}
		follower.wait().exits(130)
		u.ended("cancelled cancelled")
		u.leavesNoProcess(v.ID)
		equal(t, "kept", u.collected("work/kept"), "saved\n")
	})
}

func TestEditWhileQueuedDoesNotChangeTheRun(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		if u.kind == "local" {
			u.withGPUs()
		}
		wait, release := u.gate("release")
		all, one := "2", "1"
		if u.kind == "gce" { // only TPUs have a queue there
			all, one = "tpu-v2-8", "tpu-v2-8"
			u.cloud.Set(func(s *fakegoogle.Settings) { s.TPUs = 1 })
		}
		u.submit("--gpus", all, "--", "echo holding; "+wait)
		u.awaitLog("holding", 1)

		u.write(map[string]string{"train.sh": "echo original\n"})
		follower := u.start("run", "--gpus", one, "--", "sh", "train.sh").awaits("queued: ")
		if v := u.status(); v.State != run.Queued || v.Message == "" || v.Started != nil {
			t.Fatalf("want it queued with a reason, but %+v", v.Summary)
		}
		u.write(map[string]string{"train.sh": "echo edited\n"})
		release()
		follower.wait().exits(0).prints("original\n")
		if queued := u.status().Timeline[1]; queued.Name != "queued" || queued.Detail == "" {
			t.Fatalf("the timeline has lost why it waited: %+v", queued)
		}
	})
}

func TestFailedJobsFilesComeHome(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		u.write(map[string]string{"changed.txt": "old", "same.txt": "same", "train.sh": `
			mkdir -p ckpt/empty __pycache__ "$SORTIE_OUTPUT/plots"
			echo weights > 'ckpt/epoch 1.pt'; ln -s "$PWD/ckpt/epoch 1.pt" last.pt; ln -s /etc/passwd leak
			ln -s .. ckpt/up; ln -s ckpt/up/.. chained
			echo loss > "$SORTIE_OUTPUT/plots/loss.txt"; echo x > __pycache__/x.pyc
			printf new > changed.txt; echo true > tool; chmod +x tool
			echo "ValueError: the real cause"; exit 7`})
		u.try("run", "--", "sh", "train.sh").exits(7).says("leak -> /etc/passwd", "chained -> ckpt/up/..")
		for name, want := range map[string]string{
			"work/ckpt/epoch 1.pt": "weights\n", "work/last.pt": "weights\n", "work/changed.txt": "new",
			"outputs/plots/loss.txt": "loss\n", "logs/main.0.attempt1.log": "ValueError: the real cause\n",
		} {
			equal(t, name, u.collected(name), want)
		}
		work := filepath.Join(u.dir, "sortie-runs", u.status().ID, "work")
		var names []string
		entries, _ := os.ReadDir(work)
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		equal(t, "work/", fmt.Sprint(names), "[changed.txt ckpt last.pt tool]")
		if info, err := os.Stat(work + "/tool"); err != nil || info.Mode()&0o100 == 0 {
			t.Errorf("tool is not executable: %v", err)
		}
		if !strings.Contains(u.collected("run.json"), `"exit_code": 7`) {
			t.Errorf("run.json: %s", u.collected("run.json"))
		}
		u.ok("status").says("failed", "last lines of output", "ValueError: the real cause")
		u.ok("run", "--no-collect", "--", "ls", "-A").prints("changed.txt\nsame.txt\ntrain.sh\n")
	})
}

func TestFollowSurvivesADroppedConnection(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		wait, proceed := u.gate("proceed")
		u.submit("--", "seq 50000; "+wait+"; seq 50001 100000")
		follower := u.start("logs", "-f").awaits("\n50000\n")
		if u.link != nil && !u.savesToBucket() {
			u.link.down.Store(true)
			u.link.cut()
			follower.awaits("lost the connection")
			u.link.cutAfter.Store(100_000) // and once more, in the middle of the log
		} else { // the nearest that a local run has: the one who follows it goes away
			testenv.Must(t, follower.cmd.Process.Kill())
			follower = u.start("logs", "-f")
		}
		if proceed(); u.link != nil {
			u.link.down.Store(false)
		}
		var want strings.Builder
		for i := range 100000 {
			fmt.Fprintln(&want, i+1)
		}
		follower.wait().exits(0).prints(want.String())
		u.ok("logs", "--tail", "2").prints("99999\n100000\n")
	})
}

func TestRunOutlivesTheLaptop(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		wait, proceed := u.gate("proceed")
		follower := u.start("run", "--name", "long", "--", "echo up; "+wait+"; echo model > model.pt").awaits("up\n")
		testenv.Must(t, follower.cmd.Process.Kill())
		if u.link != nil {
			u.link.cut()
		}
		testenv.Must(t, os.RemoveAll(filepath.Join(u.home, "index")))
		proceed()
		equal(t, "the rebuilt list", u.list("--refresh", "--on", "there")[0].Name, "long")
		u.ok("wait", "long")
		u.ok("collect", "long")
		equal(t, "model.pt", u.collected("work/model.pt"), "model\n")
	})
}

func TestCtrlC(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		follower := u.start("run", "--", "echo up; sleep 600").awaits("up\n")
		testenv.Must(t, follower.cmd.Process.Signal(os.Interrupt))
		follower.wait().exits(130)
		if u.kind == "local" {
			u.ended("cancelled cancelled")
			return
		}
		follower.says("detached", "sortie cancel")
		equal(t, "state", u.status().State, run.Running)
		u.try("wait", "--timeout", "1s").exits(124)
	})
}

func TestStdin(t *testing.T) {
	everywhere(t, func(_ *testing.T, u *user) {
		s := u.command("run", "--", "cat")
		s.cmd.Stdin = strings.NewReader("typed\n")
		s.start().wait().exits(0).prints(map[string]string{"local": "typed\n"}[u.kind])
	})
}

func TestLogIsRawAndLive(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		testenv.Program(t, "python3")
		u.submit("--", "python3", "-c", `import sys, time
print("buffered", end="")
sys.stdout.buffer.write(b"\r10%\r20%\xff\x00")
time.sleep(600)`)
		u.awaitLog("buffered\r10%\r20%\xff\x00", 1)
	})
}

func TestWhatAJobSees(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		u.env = append(u.env, "LAPTOP_ONLY=laptop")
		u.addTarget("there", "--setup", "export ORDER=target", "--env", "SITE=site", "--env", "BEATEN=site")
		u.write(map[string]string{"pyproject.toml": "", "src/pkg/__init__.py": "", "vars.env": "\ufeffexport FROM_FILE='a b' # note\r\n", "sortie.yaml": `
envs: {PY: 3.10, LR: 1.0e-5, FLAG: no, AT: 12:00:00, BEATEN: job, GIVEN: null, MIXED: "${SITE}/$$x/$(id)'"}
setup:
  - export ORDER=$ORDER,first; cd /; exit 0
  - |
    helper() { echo "$ORDER,second"; }
    export LINES2=$'a\nb'
  - export ORDER=$(helper)
run: |
  echo "$PY $LR $FLAG $AT $BEATEN $MIXED $GIVEN $FROM_FILE $ORDER $LINES2"
  echo "$SORTIE_ROLE $SORTIE_INDEX $SORTIE_COUNT $SORTIE_ATTEMPT $SORTIE_NODE_RANK $SORTIE_NUM_NODES ${#SORTIE_RUN_ID}"
  [ "${PYTHONPATH%%:*}" = "$PWD/src" ] && [ -d "$SORTIE_OUTPUT" ] && [ -z "${SORTIE_LINK_KEY-}" ]
  echo "${LAPTOP_ONLY-} ${FROM_PROFILE-} ${SSH_CONNECTION:+ssh}$HOME"
`})
		inherited := cmp.Or(map[string]string{"vertex": "  /root", "gce": "  /home/sortie"}[u.kind], " yes /home/alice")
		if u.isOnKubernetes() {
			inherited = "  /home/sortie"
		}
		if u.kind == "local" {
			u.env = append(u.env, "SSH_CONNECTION=")
			inherited = "laptop  " + os.Getenv("HOME")
		}
		u.ok("run", "--env", "GIVEN=${SITE}$$", "--env-file", "vars.env").
			prints("3.10 1.0e-5 no 12:00:00 job site/$x/$(id)' ${SITE}$$ a b target,first,second a\nb\nmain 0 1 1 0 1 12\n" + inherited + "\n")

		var steps []string
		for _, step := range u.status().Timeline {
			steps = append(steps, strings.Fields(step.Name)[0])
		}
		want := "submitted queued unpack target setup: run"
		if u.savesToBucket() {
			want += " save"
		}
		equal(t, "the timeline", strings.Join(slices.Compact(steps), " "), want)
	}, append(kinds, "login/slurm")...)
}

func TestSetupActivatesAPython(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		venv := u.there + "/venv"
		testenv.Write(t, u.hostPath(venv), map[string]string{"bin/activate": "export PATH=" + venv + "/bin:$PATH", "bin/python": "#!/bin/sh\necho venv python"})
		u.job("setup: source " + venv + "/bin/activate\nrun: [python, -V]")
		if !u.isInCloud() && !u.isOnKubernetes() { // where there is no machine to look at yet
			u.ok("check").says("python is " + venv + "/bin/python\n")
		}
		u.ok("run").prints("venv python\n")
	})
}

func TestSetupCanSetLimitsAndThePATH(t *testing.T) {
	everywhere(t, func(_ *testing.T, u *user) {
		u.write(map[string]string{"bin/tool": "#!/bin/sh\nulimit -n; umask; echo \"[$PYTHONUNBUFFERED]\""})
		u.job("{envs: {PATH: '${PWD}/bin:${PATH}', PYTHONUNBUFFERED: ''}, setup: [ulimit -n 777, umask 027], run: [tool]}")
		u.ok("run").prints("777\n0027\n[]\n")
		u.job("{envs: {PATH: '${PWD}/bin:${PATH}'}, run: [tool]}")
		if s := u.ok("check"); strings.Contains(s.stderr.String(), "not on the job's PATH") {
			u.t.Error(s)
		}
	})
}

func TestFailedSetupIsNamed(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		u.job("setup: [echo fine, echo broken; exit 9, echo never]\nrun: echo never")
		u.try("run").exits(9).prints("fine\nbroken\n").says("echo broken; exit 9")
		equal(t, "last lines", fmt.Sprint(u.ended("failed setup-failed").LastLines), "[fine broken]")
	})
}

func TestAwkwardRoot(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		switch {
		case u.isInCloud():
			u.cloud.AddBucket("ours.lab", fakegoogle.Number, nil)
			u.addTarget("there", "--bucket", "gs://ours.lab/a.b/c_d/")
			u.root = "ours.lab/a.b/c_d"
		case u.kind == onS3:
			u.root += "/a.b/c_d"
			u.addTarget("there")
		default:
			u.root += `/my "work" 100%j it's #1`
			u.addTarget("there")
		}
		u.ok("run", "--name", "a; b $(c) <d>", "--", "echo ok | tee $SORTIE_ATTEMPT").prints("ok\n")
		equal(t, "name", u.status("a; b $(c) <d>").State, run.Succeeded)
		if u.isInCloud() {
			equal(t, "objects outside the root", len(u.cloud.Objects("")), u.stored(""))
		} else if u.kind == onS3 {
			equal(t, "seats below the root", u.stored(run.Folder(u.status().ID).Launch()+"/seats"), 1)
		} else if _, err := os.Stat(u.hostPath(u.root + "/" + run.Folder(u.status().ID).RunnerLog())); err != nil {
			t.Errorf("the runner's log has landed elsewhere: %v", err)
		}
	})
}

func TestRemoveAndSweep(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		packs := func() int { return u.stored("packs") }
		u.write(map[string]string{"a": "first"})
		u.ok("run", "--name", "first", "--", "true")
		u.write(map[string]string{"a": "second"})
		live := u.submit("--", "cat a; sleep 600")
		both := packs()

		u.try("rm", live).exits(1).says("cancel")
		u.ok("rm", "first")
		u.ok("gc", "--on", "there").says("too new")
		equal(t, "packs after a careful gc", packs(), both)
		u.ok("gc", "--on", "there", "--older-than", "0s")
		equal(t, "packs after gc", packs(), both/2)
		u.awaitLog("second", 1)

		u.ok("rm", "--force", live)
		u.leavesNoProcess(live)
		equal(t, "runs", len(u.list("--refresh", "--on", "there")), 0)

		// As after a scratch purge: the laptop's cache must not be believed.
		switch {
		case u.isInCloud():
			u.cloud.DeleteObjects(u.root + "/packs")
		case u.kind == onS3:
			testenv.Must(t, u.s3Store().Delete(t.Context(), "packs"))
		default:
			testenv.Must(t, os.RemoveAll(u.hostPath(u.root+"/packs")))
		}
		u.ok("run", "--", "cat", "a").prints("second")
	})
}

func TestRunningJobsFilesComeHome(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		wait, proceed := u.gate("proceed")
		u.job("limits: {mirror_interval: 3s}\nrun: echo 1 > best-1.pt; while sleep 0.2; do echo x >> busy; done & " + wait + "; mv best-1.pt best-2.pt")
		id := u.submit()
		atHome := func() string {
			names, _ := filepath.Glob(filepath.Join(u.dir, strings.TrimSpace(u.ok("collect", id).out()), "work", "*"))
			for i, name := range names {
				names[i] = filepath.Base(name)
			}
			return fmt.Sprint(names)
		}
		u.eventually("the checkpoint and the file that never settles are home", func() bool { return atHome() == "[best-1.pt busy]" })
		proceed()
		u.ok("wait")
		equal(t, "what is at home at the end", atHome(), "[best-2.pt busy]")
	})
}

func TestCapOnSavingLosesNothing(t *testing.T) {
	t.Parallel()
	u := newUser(t, "vertex")
	// Both appear at once, or the first might be saved while it is still within the cap.
	u.job("limits: {mirror_interval: 1s, mirror_files: 1}\nrun: cd $SORTIE_SCRATCH; mkdir d; echo old > d/a; sleep 0.1; echo newest > d/ckpt; mv d $OLDPWD; sleep 600")
	id := u.submit()
	u.eventually("status names the cap", func() bool { return strings.Contains(u.ok("status").stderr.String(), "limits.mirror_files") })
	u.ok("cancel", id)
	u.ok("collect")
	equal(t, "what was over the cap", u.collected("work/d/a"), "old\n")
}

// Elsewhere the job may be root, who can read anything.
func TestUnreadableFileIsNamedAndCostsNoOther(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		s := u.try("run", "--", "echo secret > unreadable; chmod 0 unreadable; echo fine > other").exits(125)
		equal(t, "the other file", u.collected("work/other"), "fine\n")
		if u.isInCloud() {
			s.says("could not save work/unreadable")
			u.ended("failed exited")
			return
		}
		// It is still in the run's folder, and only its way home is barred.
		s.says("work/unreadable: permission denied")
		u.try("rm", "latest").exits(1).says("never collected")
	}, "ssh", "slurm", "gce")
}
