//go:build e2e && linux

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sortie/sortie/internal/client/runnerbuild"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/test/testenv"
)

// Each folder of testdata/formats is a sortie home as the release of that format
// left it. None is ever edited: what users have stored must keep opening.
func TestStoredFormatsStillOpen(t *testing.T) {
	t.Parallel()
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

// sourceOf returns a folder with the source of a commit in the repository's history.
func sourceOf(t testing.TB, commit string) string {
	if _, err := tool("../..", nil, "git", "cat-file", "-e", commit+"^{commit}"); err != nil {
		t.Skipf("this test needs a clone that has commit %s: %v", commit, err)
	}
	source := t.TempDir()
	mustTool(t, "../..", nil, "sh", "-ec", `git archive "$0" | tar -x -C "$1"`, commit, source)
	return source
}

// buildRelease builds an earlier release, and returns the program.
func buildRelease(t testing.TB, commit string) string {
	program := filepath.Join(scratch, "sortie-"+commit)
	// Those releases have Google's generated clients, which take minutes to optimise.
	rest := []string{"-gcflags=google.golang.org/...=-N -l -dwarf=false", "-ldflags=-w", "-o", program, "./cmd/sortie"}
	args := slices.Concat([]string{"build"}, runnerbuild.BuildFlags, rest)
	mustTool(t, sourceOf(t, commit), []string{"CGO_ENABLED=0"}, "go", args...)
	return program
}
