//go:build e2e && linux

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/client/runnerbuild"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/test/testenv"
)

// Each folder of testdata/formats is a sortie home as the release of that format
// left it. None is ever edited: what users have stored must keep opening.
func TestStoredFormatsStillOpen(t *testing.T) {
	homes, _ := filepath.Glob("testdata/formats/*")
	equal(t, "stored formats", len(homes), store.Version)
	for _, home := range homes {
		t.Run(filepath.Base(home), func(t *testing.T) {
			u := newUser(t, "local")
			u.home = testenv.Dir(t, nil)
			testenv.Must(t, os.CopyFS(u.home, os.DirFS(home)))
			u.ok("target", "ls").says("cedar")
			equal(t, "the indexed run", u.list()[0].Name, "stored")

			v := u.ended("failed exited")
			equal(t, "attempts, exit code and roles", [3]int{v.Attempt, *v.ExitCode, len(v.Roles)}, [3]int{2, 3, 2})
			u.ok("logs", "--role", "learner").prints("learner/0 code 1\nlearner/0 code 2\n")
			u.ok("collect")
			equal(t, "its files", u.collected("work/ckpt")+u.collected("outputs/result"), "1\n2\nresult\n")
			u.ok("rerun", "--resume", "--", "cat code.txt ckpt").says("learner/0 code1\nlearner/0 2\n")
		})
	}
}

// A run of format 1 had a folder for each node. These were made by that release.
func TestFormatOnesFoldersForEachNode(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	u.home = testenv.Dir(t, nil)
	testenv.Must(t, os.CopyFS(u.home, os.DirFS("testdata/format-1-nodes")))
	for name, want := range map[string]string{
		"shards": "main/0 0 1\nmain/1 0 1\n",
		"own":    "main/0 0\nmain/1 1\n",
	} {
		u.ok("collect", name, "--to", name)
		equal(t, "node 1's files", len(files(t, filepath.Join(u.dir, name, "work.1", "ckpt"))), 1)
		equal(t, "what each node goes on from", sortedLines(u.ok("rerun", name, "--resume", "--name", "again", "--", "echo $(cat ckpt/*)").out()), want)
	}
}

// formatOne is the commit that was released with format 1.
const formatOne = "070fae3"

// buildRelease builds an earlier release from the repository's history, and returns the program.
func buildRelease(t testing.TB, commit string) string {
	source, program := t.TempDir(), filepath.Join(scratch, "sortie-"+commit)
	if _, err := tool("../..", nil, "git", "cat-file", "-e", commit+"^{commit}"); err != nil {
		t.Skipf("this test needs a clone that has commit %s: %v", commit, err)
	}
	mustTool(t, "../..", nil, "sh", "-ec", `git archive "$0" | tar -x -C "$1"`, commit, source)
	mustTool(t, source, []string{"CGO_ENABLED=0"}, "go", slices.Concat([]string{"build", "-ldflags=-w", "-o", program}, runnerbuild.BuildFlags, []string{"./cmd/sortie"})...)
	return program
}

func TestRunQueuedBeforeAnUpgradeIsFollowedAndCollected(t *testing.T) {
	t.Parallel()
	u := newUser(t, "login/slurm", "--sbatch-option=--hold")
	mustTool(t, "", nil, "install", "-m", "755", buildRelease(t, formatOne), u.hostPath(u.there+"/old-sortie"))
	u.job(`{num_nodes: 2, retries: 1, run: 'echo $SORTIE_ATTEMPT >> ckpt.$SORTIE_NODE_RANK; echo ran; [ $SORTIE_ATTEMPT = 2 ] || { sleep 1; exit 1; }'}`)
	submit := u.command("run", "-d")
	submit.cmd.Args[len(submit.cmd.Args)-1] = strings.Replace(submit.cmd.Args[len(submit.cmd.Args)-1], "/opt/bin/sortie", u.there+"/old-sortie", 1)
	submit.start().wait().exits(0)

	follower := u.start("logs", "-f")
	u.admin("login", "scontrol release "+u.status().NativeID)
	follower.wait().exits(0).says("main/1 ran")
	u.ended("succeeded exited")
	u.ok("collect")
	equal(t, "its files", u.collected("work/ckpt.0")+u.collected("work.1/ckpt.1"), "1\n2\n1\n2\n")
}
