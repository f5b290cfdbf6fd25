//go:build unix

package gitrepo

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/snapshot"
	"github.com/sortie/sortie/test/testenv"
)

// These tests give a plan by hand. Those of project/files compare the answers with a real project's.

const commit = `tree 4b825dc642cb6eb9a060e54bf8d69288fbee4904
author Alice <alice@example.com> 1700000000 +0100
committer Alice <alice@example.com> 1700000060 +0100

Lower the learning rate
`

// commitID is what `git hash-object -t commit` gives for it.
const commitID = "962ac7231582ef86cea70d4275ad463866518767"

var code = []snapshot.Entry{
	{Path: "latest", Kind: snapshot.Link},
	{Path: "new [1].py"},
	{Path: "run.sh", Kind: snapshot.Executable},
	{Path: "src", Kind: snapshot.Folder},
	{Path: "src/model.py"},
	{Path: "src.py"},
}

func newPlan() *plan.Plan {
	return &plan.Plan{GitCommit: commitID, Git: &plan.Git{
		Commit:       commit,
		Branch:       "lab/main",
		Abbreviation: 9,
		Tags:         []plan.GitTag{{Name: "v1.0", Distance: 3, Annotated: true}, {Name: "nightly", Distance: 1}},
		Remotes:      map[string]string{"origin": "https://example.com/lab/a.git"},
		Changed:      []text.Raw{"gone.py", "src.py"},
		Untracked:    []text.Raw{"new [1].py"},
	}}
}

func git(t *testing.T, folder, args string) string {
	t.Helper()
	cmd := exec.Command(testenv.Program(t, "git"), strings.Fields(args)...)
	cmd.Dir = folder
	cmd.Env = []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1"}
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("git %s: %v\n%s", args, err, output)
	}
	return strings.TrimSuffix(string(output), "\n")
}

func TestGitAnswersWithThePlansFacts(t *testing.T) {
	folder := testenv.Dir(t, map[string]string{"new [1].py": "", "src.py": "edited", "out/model.pt": ""})
	testenv.Must(t, Write(folder, newPlan(), code))

	for question, want := range map[string]string{
		"rev-parse HEAD":              commitID,
		"branch --show-current":       "lab/main",
		"describe":                    "v1.0-3-g" + commitID[:9],
		"describe --tags --dirty":     "nightly-1-g" + commitID[:9] + "-dirty",
		"log -1 --format=%an,%at,%s":  "Alice,1700000000,Lower the learning rate",
		"remote get-url origin":       "https://example.com/lab/a.git",
		"status --porcelain":          " D gone.py\n M src.py\n?? \"new [1].py\"",
		"ls-tree -r --name-only HEAD": "gone.py\nlatest\nrun.sh\nsrc.py\nsrc/model.py",
	} {
		testenv.Equal(t, "git "+question, git(t, folder, question), want)
	}
	for name, mode := range map[string]string{"latest": "120000", "run.sh": "100755", "src/model.py": "100644"} {
		testenv.Equal(t, "the mode of "+name, git(t, folder, "ls-files --stage "+name)[:6], mode)
	}
}

// The header of an object grows by a byte at each of these sizes.
func TestGitVerifiesAPackOfObjectsOfAnySize(t *testing.T) {
	for _, format := range []objectFormat{sha1Format, sha256Format} {
		objects := newPack(2 * format.newHash().Size())
		contents := map[objectID]string{}
		for _, size := range []int{0, 15, 16, 2047, 2048, 1<<18 - 1, 1 << 18} {
			content := strings.Repeat("x", size)
			contents[objects.add(blobObject, []byte(content))] = content
		}
		name, file, index := objects.encode()

		folder := t.TempDir()
		git(t, folder, "init --quiet --bare --object-format="+format.name)
		path := "objects/pack/" + name
		testenv.Write(t, folder, map[string]string{path + ".pack": string(file), path + ".idx": string(index)})
		git(t, folder, "verify-pack "+path+".idx")
		for id, content := range contents {
			if git(t, folder, fmt.Sprint("cat-file blob ", id)) != content {
				t.Errorf("with %s, the object of %d bytes has changed", format.name, len(content))
			}
		}
	}
}

func readHead(t *testing.T, folder string) string {
	t.Helper()
	head, err := os.ReadFile(filepath.Join(folder, ".git", "HEAD"))
	testenv.Must(t, err)
	return string(head)
}

func TestWriteReplacesOnlyItsOwnRepository(t *testing.T) {
	const ours = "ref: refs/heads/lab/main\n"
	const theirs = "ref: refs/heads/results\n"

	own := testenv.Dir(t, map[string]string{".git/HEAD": theirs})
	testenv.Must(t, Write(own, newPlan(), code))
	testenv.Equal(t, "HEAD of a repository that the job made", readHead(t, own), theirs)

	given := testenv.Dir(t, map[string]string{".git/HEAD": theirs, ".git/" + mirror.RepositoryMark: ""})
	testenv.Must(t, Write(given, newPlan(), code))
	testenv.Equal(t, "HEAD of one that an earlier attempt was given", readHead(t, given), ours)

	cutOff := t.TempDir()
	testenv.Must(t, os.Mkdir(filepath.Join(cutOff, ".git"), 0o777))
	testenv.Must(t, Write(cutOff, newPlan(), code))
	testenv.Equal(t, "HEAD after a write that was cut off", readHead(t, cutOff), ours)
}

func TestDetachedHeadNamesTheCommit(t *testing.T) {
	p := newPlan()
	p.Git.Branch = ""
	folder := t.TempDir()
	testenv.Must(t, Write(folder, p, code))
	testenv.Equal(t, "HEAD", readHead(t, folder), commitID+"\n")
}

func TestProjectWithoutGitGetsNoRepository(t *testing.T) {
	folder := t.TempDir()
	testenv.Must(t, Write(folder, &plan.Plan{}, code))
	entries, err := os.ReadDir(folder)
	testenv.Must(t, err)
	testenv.Equal(t, "the number of entries", len(entries), 0)
}

func TestCommitThatDoesNotMatchItsIDIsRefused(t *testing.T) {
	p := newPlan()
	p.Git.Commit += "."
	if err := Write(t.TempDir(), p, code); err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Errorf("it gives %v", err)
	}
}
