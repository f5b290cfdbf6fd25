//go:build e2e && prerelease && linux

package e2e

import (
	"strings"
	"testing"
)

// formatTwo is the commit that was released with format 2.
const formatTwo = "41d39b3"

func TestRunQueuedBeforeAnUpgradeIsFollowedAndCollected(t *testing.T) {
	t.Parallel()
	t.Run("format 1", func(t *testing.T) { followRunOf(t, formatOne, "work.1/ckpt.1") })
	// That release stored no traits.
	t.Run("format 2", func(t *testing.T) { followRunOf(t, formatTwo, "work/ckpt.1") })
}

// followRunOf queues a run with an earlier release. secondNodes is where the second node's file should come home.
func followRunOf(t *testing.T, commit, secondNodes string) {
	u := newUser(t, "login/slurm", "--sbatch-option=--hold")
	mustTool(t, "", nil, "install", "-m", "755", buildRelease(t, commit), u.hostPath(u.there+"/old-sortie"))
	u.job(`{num_nodes: 2, retries: 1, run: 'echo $SORTIE_ATTEMPT >> ckpt.$SORTIE_NODE_RANK; echo ran; [ $SORTIE_ATTEMPT = 2 ] || { sleep 1; exit 1; }'}`)
	submit := u.command("run", "-d")
	submit.cmd.Args[len(submit.cmd.Args)-1] = strings.Replace(submit.cmd.Args[len(submit.cmd.Args)-1], "/opt/bin/sortie", u.there+"/old-sortie", 1)
	submit.start().wait().exits(0)

	follower := u.start("logs", "-f")
	u.admin("login", "scontrol release "+u.status().NativeID)
	follower.wait().exits(0).says("main/1 ran")
	u.ended("succeeded exited")
	u.ok("collect")
	equal(t, "its files", u.collected("work/ckpt.0")+u.collected(secondNodes), "1\n2\n1\n2\n")
}
