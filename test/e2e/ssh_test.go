//go:build e2e && linux

package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/test/testenv"
)

func TestOneEditInALargeProjectSendsLittle(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm")
	files := map[string]string{}
	for i := range 20_000 {
		files[fmt.Sprintf("pkg%d/module%d/file%d.py", i%20, i%400, i)] = strings.Repeat(rand.Text(), 8)
	}
	u.write(files)
	u.submit("--", "true")

	u.write(map[string]string{"pkg7/module7/file7.py": "edited"})
	before := u.link.sent.Load()
	u.submit("--", "cat pkg7/module7/file7.py; echo; find . -type f | wc -l")
	sent := u.link.sent.Load() - before
	if t.Logf("the submit sent %d bytes over ssh", sent); sent >= 100_000 {
		t.Errorf("that is not under 100 kB")
	}
	u.ok("logs", "-f").prints("edited\n20000\n")
}

func TestCommandsShareOneLoginAndLeaveDotfilesAlone(t *testing.T) {
	t.Parallel()
	u := newUser(t, "ssh")
	u.home = filepath.Join(u.home, strings.Repeat("a-very-long-folder-name/", 6)) // would overflow a socket's path
	u.addTarget(strings.Repeat("t", 60), "--default")
	dotfiles := "cat /home/alice/.{bashrc,profile,ssh/authorized_keys}"
	before := u.admin("login", dotfiles)
	u.ok("run", "--", "echo", "clean").prints("clean\n")
	u.ok("status")
	u.ok("logs").prints("clean\n")
	equal(t, "logins", u.link.logins.Load(), 1)
	equal(t, "dotfiles", u.admin("login", dotfiles), before)
}

func TestTransfersSurviveADroppedConnection(t *testing.T) {
	t.Parallel()
	u := newUser(t, "ssh")
	u.ok("check", "--", "true") // delivers the runner
	data := make([]byte, 3<<20)
	_, _ = rand.Read(data)
	u.write(map[string]string{"data": string(data)})

	u.link.cutAfter.Store(1 << 20)
	u.ok("run", "--no-collect", "--", "cp", "data", "copy").says("lost the connection")
	u.link.cutAfter.Store(1 << 20)
	u.ok("collect").says("lost the connection")
	if u.collected("work/copy") != string(data) || len(u.list()) != 1 {
		t.Error("the file did not make the round trip in one run")
	}
}

// configuresSSHD gives the sshd of the user's own rig more settings, for the logins that follow.
func (u *user) configuresSSHD(settings string) {
	config := u.hostPath("ssh/sshd_config")
	usual, err := os.ReadFile(config)
	testenv.Must(u.t, err)
	testenv.Must(u.t, os.WriteFile(config, append([]byte(settings), usual...), 0o644))
	u.admin("login", "sshd=$(cat /run/sshd.pid); rm /run/sshd.pid; kill -HUP $sshd; until [ -s /run/sshd.pid ]; do sleep 0.1; done")
}

func TestFarTransferTakesMoreChannelsButNoMoreLogins(t *testing.T) {
	t.Parallel()
	u := newUserOf(t, ownRig(t), "ssh")
	u.ok("run", "--no-collect", "--", "head -c 24M /dev/urandom >model; cksum model >sum")
	u.link.far.Store(true)
	// Bash reads this at the start of every channel.
	u.admin("login", "echo 'echo channel >>~/channels' >>/home/alice/.bashrc")
	channels := func(to string) int {
		u.link.cut()
		logins := u.link.logins.Load()
		u.ok("collect", "--to", to)
		mustTool(t, u.dir+"/"+to+"/work", nil, "sh", "-ec", "cksum model | cmp - sum")
		equal(t, "logins", u.link.logins.Load()-logins, 1)
		return strings.Count(u.admin("login", "cat /home/alice/channels; rm /home/alice/channels"), "channel")
	}
	if n := channels("wide"); n < 2 {
		t.Errorf("it used %d channel", n)
	}
	u.configuresSSHD("MaxSessions 1\n")
	equal(t, "channels where the server allows one", channels("narrow"), 1)
}

// Wherever a submit is cut short, a job that was queued is one that ls shows.
func TestKilledSubmitLeavesNothingUnseen(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm", "--sbatch-option=--hold")
	u.ok("check", "--", "true")
	began := time.Now()
	u.submit("--", "true")
	took := time.Since(began)
	for i := range 12 {
		s := u.start("run", "-d", "--", "true")
		time.Sleep(took * time.Duration(i) / 10)
		_ = s.cmd.Process.Signal([]os.Signal{os.Kill, os.Interrupt}[i%2])
		s.wait()
	}
	listed := fmt.Sprint(u.list("--all"))
	for line := range strings.Lines(u.admin("login", "squeue -h -o '%j %Z'")) {
		name, dir, _ := strings.Cut(line, " ")
		id := name[strings.LastIndex(name, ".")+1:]
		if strings.HasPrefix(dir, u.root+"/") && !strings.Contains(listed, id) {
			t.Errorf("%s is queued, and ls does not show it", id)
		}
	}
}

func TestDamagedRunnerIsDeliveredAgain(t *testing.T) {
	t.Parallel()
	u := newUserOf(t, ownRig(t), "ssh")
	u.ok("check", "--", "true")
	runners, _ := filepath.Glob(u.hostPath(u.root + "/bin/runner-*"))
	equal(t, "runners", len(runners), 1)
	u.eventually("it is no longer running", func() bool { return os.Truncate(runners[0], 1000) == nil })
	u.ok("run", "--", "echo", "fine").prints("fine\n")
}

func TestRootFromALoginVariable(t *testing.T) {
	t.Parallel()
	u := newUserOf(t, ownRig(t), "slurm", "--root", "$SCRATCH/sortie")
	u.ok("run", "--", "echo $SORTIE_OUTPUT").says("/home/alice/scratch/sortie/runs/")
	u.addTarget("there", "--root", "$NOWHERE/sortie")
	u.try("check", "--", "true").exits(1).says("$NOWHERE")
}

func TestUnknownHostKeyIsRefused(t *testing.T) {
	t.Parallel()
	u := newUser(t, "ssh")
	empty := testenv.Dir(t, map[string]string{"known_hosts": ""}) + "/known_hosts"
	u.addTarget("there", "--ssh-arg=-oUserKnownHostsFile="+empty)
	u.try("run", "--", "true").exits(125).says("does not trust the key")
}

func TestRunsOutliveTheirTargetAndItsAbsence(t *testing.T) {
	t.Parallel()
	u := newUser(t, "ssh")
	u.submit("--", "echo up; sleep 600")
	u.awaitLog("up", 1)
	u.ok("target", "rm", "there")
	equal(t, "state", u.status().State, "running")

	u.link.down.Store(true)
	u.link.cut()
	u.ok("ls").says("running", "as they were last seen")
	u.try("status").exits(1).says("cannot reach login")
	u.link.down.Store(false)
}
