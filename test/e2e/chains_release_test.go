//go:build e2e && prerelease && linux

package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/testenv"
)

// slowTraining saves at the signal that comes ahead of its first time limit, and finishes in its second attempt.
const slowTraining = `import os, signal, sys, time
rows = open(os.environ["SORTIE_INPUT_DATA"] + "/table").read()
if os.path.exists("ckpt"):
    open("ckpt", "a").write(", finished in attempt " + os.environ["SORTIE_ATTEMPT"])
    sys.exit(0)
def save(*_):
    open("ckpt", "w").write("model of " + rows)
    sys.exit(0)
signal.signal(signal.SIGUSR1, save)
time.sleep(600)
`

func TestChainCrossesATimeLimit(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "python3")
	u := newUser(t, "slurm")
	wait, open := u.gate("go")
	u.job("{setup: '" + wait + "', resources: {time: 1m}, resume: {signal: USR1, grace: 30s}}")
	u.write(map[string]string{
		"prepare.py": "import os; os.mkdir('data'); open('data/table', 'w').write('rows')",
		"train.py":   slowTraining,
		"eval.py":    "print(open('ckpt').read())",
	})

	prep := u.submit("--name", "prep", "--", "python3", "prepare.py")
	train := u.submit("--name", "train", "--input", "data=run:prep/data", "--gpus", "2", "--", "python3", "train.py")
	eval := u.submit("--from", "train", "--", "python3", "eval.py")
	open()
	u.awaitAgents(prep, train, eval)
	u.ok("logs", eval).prints("model of rows, finished in attempt 2\n")
	u.ok("status", train).says("ended: reached its time limit")
}

// submitChain submits three runs, of which the first runs until open is called.
func (u *user) submitChain(on ...string) (ids []string, open func()) {
	wait, open := u.gate("go")
	ids = []string{
		u.submit("--on", on[0], "--name", "prep", "--", wait+"; mkdir data; echo rows > data/table"),
		u.submit("--on", on[1], "--name", "train", "--input", "data=run:prep/data", "--", "cp $SORTIE_INPUT_DATA/table ckpt"),
		u.submit("--on", on[2], "--name", "eval", "--from", "train", "--", "cat", "ckpt"),
	}
	return ids, open
}

func TestChainOutlivesItsAgents(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		ids, open := u.submitChain("there", "there", "there")
		for _, id := range ids[1:] {
			u.kill(id, syscall.SIGKILL, "runner agent")
			u.leavesNoProcess(id)
		}
		open()
		u.awaitAgents(ids[0])
		equal(t, "the state", u.status("eval").State, run.Queued)
		u.awaitAgents(ids...)
		u.ok("logs", "eval").prints("rows\n")

		// The input is not among the files of the run that read it.
		u.ok("collect", "train")
		entries, err := os.ReadDir(u.dir + "/sortie-runs/" + ids[1] + "/inputs")
		if err == nil {
			t.Errorf("these inputs have come home: %v", entries)
		}

		// A run that has ended can be taken to another target, and back.
		u.ok("run", "--on", "local", "--name", "here", "--input", "model=run:train/ckpt", "--", "cp $SORTIE_INPUT_MODEL copy")
		u.ok("run", "--from", "here", "--", "cat", "copy").prints("rows\n")
	}, "local", "ssh")
}

func TestChainOnComputeEngineHoldsOnlyKeepers(t *testing.T) {
	t.Parallel()
	u := newUser(t, "gce")
	ids, open := u.submitChain("there", "there", "there")
	equal(t, "machines", len(u.cloud.Exist()), 3)
	equal(t, "the message", u.status("train").Message, "waiting for run "+ids[0]+" (prep)")
	open()
	u.eventually("no machine is left", func() bool { return u.cloud.Exist() == nil })
	u.ok("logs", "eval").says("rows\n")
}

func TestWaitStartsWhatNoTargetCan(t *testing.T) {
	everywhere(t, func(_ *testing.T, u *user) {
		on := []string{"there", "there", "there"}
		if u.kind == "local" { // That makes two targets on this machine.
			on[0] = "local"
		}
		ids, open := u.submitChain(on...)
		u.ok("check", "--after", "eval", "--", "true").says("starts only while `sortie wait` is running")
		u.try("rm", "--force", "prep").exits(1).says("is still needed by " + ids[1])
		open()
		u.ok("wait", "prep")
		u.ok("status", "train").says("queued", "it starts only while `sortie wait` runs")
		u.ok("wait", "eval")
		u.ok("logs", "eval").says("rows\n")

		// A run that has ended needs no wait.
		u.ok("run", "--on", "local", "--from", "train", "--", "cat", "ckpt").prints("rows\n")
	}, "vertex", "local")
}

// The simulator's machines reach no webhook, so the failure that the leader records shows that it has tried.
func TestLeaderInTheCloudTriesTheWebhook(t *testing.T) {
	t.Parallel()
	u := newUser(t, "vertex")
	id := u.submit("--notify", "http://127.0.0.1:9/s3cret-topic", "--", "true")
	u.eventually("the leader has tried", func() bool { return len(u.cloud.Objects(u.root+"/"+run.Folder(id).NoticeError())) > 0 })
	u.ok("status").says("succeeded", "its notice was not sent: the webhook cannot be reached")
}

func TestNoticeAndMailWhenANodeGoesDown(t *testing.T) {
	t.Parallel()
	rig := ownRig(t, "RIG_SLURM_CONF=MailProg=/opt/mail")
	u := newUserOf(t, rig, "slurm")
	u.putRunnerOnRig()
	mailbox := u.there + "/mailbox"
	u.admin("login", fmt.Sprintf(`printf '#!/bin/sh\necho "$*" >> %s\n' > /opt/mail; chmod 755 /opt/mail`, mailbox))
	hook := u.newWebhook()

	u.job("{run: 'echo $SORTIE_PARAM_X', sweep: {params: {x: [1, 2, 3]}}, notify: me@lab.example}")
	u.ok("run")
	u.job("run: echo up; exec sleep 600")
	id := u.submit("--name", "doomed", "--notify", hook.url)
	u.awaitLog("up", 1)
	u.admin("login", "scontrol update state=down reason=test nodename="+u.status().Roles[0].Hosts[0])
	u.awaitAgents(id)
	hook.wantMessages(t, map[string][]string{"doomed": {"cause: node-failure"}})

	mail, err := os.ReadFile(u.hostPath(mailbox))
	testenv.Must(t, err)
	equal(t, "mails for the sweep in "+string(mail), strings.Count(string(mail), "me@lab.example"), 1)
}
