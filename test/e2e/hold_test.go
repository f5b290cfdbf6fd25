//go:build e2e && linux

package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/testenv"
)

// hold gets a hold called dev, and returns its id.
func (u *user) hold(flags ...string) string {
	u.t.Helper()
	return strings.TrimSpace(u.ok(append([]string{"hold", "--name", "dev"}, flags...)...).out())
}

func TestEditLoopInAHold(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		u.write(map[string]string{"train.sh": "echo first $MOOD; exit 3", "old/gone.py": ""})
		hold := u.hold("--env", "MOOD=calm")
		u.try("run", "--in", "dev", "--", "sh", "train.sh").exits(3).prints("first calm\n")
		first := u.ended("failed exited")
		equal(t, "its hold", first.In, hold)
		equal(t, "its job", first.NativeID, u.status(hold).NativeID)

		u.write(map[string]string{"train.sh": "ls; read -r word; echo $word >model; cat"})
		testenv.Must(t, os.RemoveAll(u.dir+"/old"))
		piped := u.command("run", "--in", "dev", "--", "sh", "train.sh")
		piped.cmd.Stdin = strings.NewReader("weights\nthe rest\n")
		piped.start().wait().exits(0).prints("train.sh\nthe rest\n")
		equal(t, "its file", u.collected("work/model"), "weights\n")

		slow := u.submit("--in", "dev", "--", "sleep", "600")
		second := u.start("run", "--in", "dev", "--", "echo up; sleep 600").awaits("up\n")
		second.says("the hold dev also has " + slow)
		testenv.Must(t, second.cmd.Process.Signal(os.Interrupt))
		second.wait().exits(130)
		u.ended("cancelled cancelled")
		equal(t, "the other run", u.status(slow).State, run.Running)

		u.ok("shell", "dev", "--", "echo edited >>train.sh")
		u.ok("cancel", "dev")
		u.try("wait", slow).exits(130).says("its hold was cancelled")
		u.try("run", "--in", "dev", "--", "true").exits(125).says("has ended", "`sortie hold --on there --name dev`")

		u.ok("collect", "dev")
		edited, err := os.ReadFile(u.dir + "/sortie-runs/" + hold + "/work/train.sh")
		testenv.Must(t, err)
		equal(t, "the file that was edited in the hold", string(edited), "echo first $MOOD; exit 3edited\n")
	}, "local", "slurm")
}

func TestRunsWaitForAQueuedHoldOnSeveralNodes(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm", "--sbatch-option=--hold")
	hold := u.hold("--num-nodes", "3")
	u.try("run", "--in", "dev", "--num-nodes", "4", "--", "true").exits(125).says("the hold dev has 3 nodes")

	const report = "echo $SORTIE_NODE_RANK of $SORTIE_NUM_NODES; hostname >>$SORTIE_OUTPUT/hosts"
	waiting := u.start("run", "--in", "dev", "--num-nodes", "2", "--", report)
	waiting.awaits("waiting for the hold dev, which is queued")
	u.admin("login", "scontrol release "+u.status(hold).NativeID)
	waiting.wait().exits(0).says("0 of 2", "1 of 2")

	hosts := strings.Fields(u.collected("outputs/hosts"))
	if len(hosts) != 2 || hosts[0] == hosts[1] {
		t.Errorf("it ran on %q", hosts)
	}
}

func TestDebuggerInAHold(t *testing.T) {
	t.Parallel()
	u := newUser(t, "ssh")
	u.write(map[string]string{"train.py": "loss = 6\nbreakpoint()\nprint('loss is', loss)\n"})
	u.hold()
	term := u.openTerminal("run", "--in", "dev", "--", "python3", "train.py")
	term.shows("(Pdb)")
	term.enter("loss *= 7")
	term.enter("continue")
	term.shows("loss is 42")
	term.shows("left with 0")
}

func TestHoldEndsOnceItIsIdle(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	// The hold's setup waits, so that however slow this machine is, it is not idle before it has a guest.
	wait, open := u.gate("setup")
	u.job("setup: '" + wait + "'")
	hold := u.hold("--idle", "3s")
	wait, finish := u.gate("guest")
	u.submit("--in", "dev", "--", "echo up; "+wait)
	open()
	u.awaitLog("up", 1)

	session := u.start("shell", "dev", "--", "echo inside; sleep 7").awaits("inside")
	finish()
	session.wait().exits(0)
	u.ok("wait", hold).says("it was idle for 3s")
}
