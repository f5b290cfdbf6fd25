//go:build unix

package files

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store/gitrepo"
	"github.com/sortie/sortie/internal/store/mem"
	"github.com/sortie/sortie/internal/store/snapshot"
	"github.com/sortie/sortie/test/testenv"
)

// inShell runs a script in a folder, and returns all that it prints.
func inShell(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	for _, person := range []string{"AUTHOR", "COMMITTER"} {
		cmd.Env = append(cmd.Environ(), "GIT_"+person+"_NAME=t", "GIT_"+person+"_EMAIL=t@example.com")
	}
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

// jobFolder returns a folder as a job of a project would find it.
func jobFolder(t *testing.T, project string) string {
	tree := scanDir(t, project)
	s := &mem.Store{}
	uploaded, err := snapshot.Upload{Dir: project, Files: tree.Files, Store: s, CacheDir: t.TempDir()}.Run(t.Context())
	testenv.Must(t, err)
	code, err := snapshot.Manifest(t.Context(), s, uploaded.Snapshot)
	testenv.Must(t, err)

	folder := t.TempDir()
	root, err := os.OpenRoot(folder)
	testenv.Must(t, err)
	defer root.Close()
	testenv.Must(t, snapshot.Unpack(t.Context(), s, code, root, time.Now()))
	p := &plan.Plan{GitCommit: tree.Commit, Git: tree.AskGit(t.Context())}
	for range 2 { // It may be repeated.
		testenv.Must(t, gitrepo.Write(folder, p, code))
	}
	return folder
}

const history = `
mkdir src src/lab; echo FORMER-VERSION > train.py; touch src/lab/a src/lab.py src-old 'x [1]'; ln -s train.py link
git add .; git commit -qm FORMER-MESSAGE; git tag -a v1.0 -m release
echo COMMITTED-VERSION > train.py; git commit -qam second; git tag nightly
git commit -q --allow-empty -m 'The subject' -m 'The body'
`

// questions are what scripts ask of git. Some fail, and must then fail in the job too.
const questions = `
git rev-parse HEAD; git rev-parse --short HEAD; git rev-parse --abbrev-ref HEAD; git branch --show-current
for flags in '' --tags --always --long --abbrev=0 --dirty '--tags --exact-match'; do git describe $flags 2>/dev/null || echo none; done
git log -1 --format='%H %an %ae %ad %cd %s %b'
git status --porcelain; git diff --name-only HEAD; git ls-files
git diff-index --quiet HEAD || echo dirty
`

func TestGitGivesAJobTheSameAnswers(t *testing.T) {
	withGit(t)
	for name, script := range map[string]string{
		"clean":      "git init -qb lab/main" + history,
		"at a tag":   "git init -q" + history + "git tag -a v2.0 -m release; git checkout -q --detach",
		"changed":    "git init -q" + history + "echo new > train.py; rm src/lab/a; mkdir new; touch new/a 'src/y [2]'",
		"one commit": "git init -q; touch a; git add a; git commit -qm first",
		"SHA-256":    "git init -q --object-format=sha256" + history + "echo new > train.py",
	} {
		t.Run(name, func(t *testing.T) {
			project := testenv.Dir(t, nil)
			inShell(t, project, script)
			job := jobFolder(t, project)
			testenv.Write(t, job, map[string]string{"out/model.pt": "a result is no change to the project"})
			testenv.Equal(t, "the answers", inShell(t, job, questions), inShell(t, project, questions))
		})
	}
}

func TestAProjectBelowItsRepositorysTopHasItsOwnChanges(t *testing.T) {
	withGit(t)
	top := testenv.Dir(t, nil)
	inShell(t, top, "git init -q"+history+"echo new | tee train.py > src/lab.py; mkdir fresh; touch fresh/a")
	testenv.Equal(t, "src", inShell(t, jobFolder(t, top+"/src"), "git status --porcelain"), " M lab.py\n")
	testenv.Equal(t, "fresh", inShell(t, jobFolder(t, top+"/fresh"), "git status --porcelain"), "?? a\n")
}

func TestAJobGetsNoHistoryAndNoCredential(t *testing.T) {
	withGit(t)
	project := testenv.Dir(t, nil)
	inShell(t, project, "git init -q"+history+`echo new > train.py
git remote add origin https://lab:PASSWORD@example.com/lab/project.git
git config http.extraheader 'Authorization: PASSWORD'`)
	job := jobFolder(t, project)
	testenv.Equal(t, "the remote", inShell(t, job, "git remote get-url origin"), "https://example.com/lab/project.git\n")
	if diff := inShell(t, job, "git diff"); !strings.HasSuffix(diff, "of this file\n+new\n") {
		t.Errorf("the diff is:\n%s", diff)
	}

	all := []byte(inShell(t, job, "git cat-file --batch-all-objects --batch"))
	testenv.Must(t, filepath.WalkDir(job, func(path string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path) // A folder has none.
		all = append(all, content...)
		return err
	}))
	for _, private := range []string{"FORMER-VERSION", "FORMER-MESSAGE", "COMMITTED-VERSION", "PASSWORD"} {
		if bytes.Contains(all, []byte(private)) {
			t.Errorf("the job has %s", private)
		}
	}
}

func TestPublicAddress(t *testing.T) {
	for address, want := range map[string]string{
		"https://example.com/lab/a.git":              "https://example.com/lab/a.git",
		"https://token@example.com:8443/lab/a.git":   "https://example.com:8443/lab/a.git",
		"https://example.com/a.git?private_token=x":  "https://example.com/a.git",
		"ssh://git:password@example.com/lab/a.git":   "ssh://git@example.com/lab/a.git",
		"git@example.com:lab/a.git":                  "git@example.com:lab/a.git",
		"https://lab:123/word@example.com/lab/a.git": "",
		"https://lab:12#word@example.com/lab/a.git":  "",
		"lab:password@example.com:lab/a.git":         "",
		"helper::https://token@example.com/a.git":    "",
		"ext::sshpass -p password ssh host":          "",
		"/home/me/a.git":                             "",
		`C:/projects/a`:                              "",
	} {
		testenv.Equal(t, address, publicAddress(address), want)
	}
}
