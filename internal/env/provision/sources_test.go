//go:build linux || darwin

package provision

import (
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store/snapshot"
	"github.com/sortie/sortie/test/testenv"
)

type files = map[string]string

func entriesOf(t *testing.T, project string) (entries []snapshot.Entry) {
	testenv.Must(t, walk(project, func(name string, entry fs.DirEntry) error {
		if link, err := os.Readlink(filepath.Join(project, name)); err == nil {
			entries = append(entries, snapshot.Entry{Path: text.Raw(name), Kind: snapshot.Link, Link: text.Raw(link)})
		} else if !entry.IsDir() {
			data := readSmall(filepath.Join(project, name))
			chunk := plan.Blob{Hash: snapshot.Hash(data), Size: int64(len(data))}
			entries = append(entries, snapshot.Entry{Path: text.Raw(name), Kind: snapshot.Regular, Chunks: []plan.Blob{chunk}})
		}
		return nil
	}))
	return entries
}

// watched runs a script in a project, and returns the files that it opened.
func watched(t *testing.T, project, script string) (map[string]bool, bool) {
	w := startWatch(project)
	defer w.close()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = project
	testenv.Must(t, cmd.Run())
	return w.opened()
}

func TestWatchSeesWhatIsReadOrSaysThatItCannot(t *testing.T) {
	project := testenv.Dir(t, files{probeFile: "x", "a b/ü.txt": "x", "a b/unread": "x"})
	opened, complete := watched(t, project, "cat .sortie-probe 'a b/ü.txt'; ls 'a b'")
	if got := slices.Sorted(maps.Keys(opened)); !complete || !slices.Equal(got, []string{probeFile, "a b/ü.txt"}) {
		t.Errorf("it saw %q, complete: %v", got, complete)
	}
	if _, complete := watched(t, project, "true"); complete {
		t.Error("a watch that has not seen the probe calls itself complete")
	}
}

func TestOnlyAChangeToWhatTheBuildUsedBuildsAgain(t *testing.T) {
	type change struct {
		write, outside files
		vars           shell.Environ
		link           string
		builds         bool
	}
	for name, c := range map[string]change{
		"code":                            {write: files{"train.py": "edited", "new.py": "", "lib/lib/__init__.py": "edited", "lib/lib/new.py": ""}},
		"the description":                 {write: files{"README.md": "edited"}},
		"data":                            {write: files{"data/new.txt": "", "data.zip": ""}},
		"a variable of the job":           {vars: shell.Environ{"LR": "2"}},
		"a variable of a copy's code":     {vars: shell.Environ{"AT_RUN_TIME": "2"}},
		"a file that was read":            {write: files{"pins/a.txt": "alpha==2"}, builds: true},
		"a list beside one that was read": {write: files{"pins/new.txt": ""}, builds: true},
		"a new file in a copy":            {write: files{"copy/copy/new.json": ""}, builds: true},
		"a new package of an editable":    {write: files{"lib/other/__init__.py": ""}, builds: true},
		"a new wheel":                     {write: files{"wheels/beta-2-py3-none-any.whl": ""}, builds: true},
		"a new uv.toml":                   {write: files{"uv.toml": ""}, builds: true},
		"a variable in a list":            {vars: shell.Environ{"BETA": "2"}, builds: true},
		"a variable that was not set":     {vars: shell.Environ{"with_cuda": "1"}, builds: true},
		"an installer's setting":          {vars: shell.Environ{"PIP_PRE": "1"}, builds: true},
		"a list outside":                  {outside: files{"site.txt": "edited"}, builds: true},
		"a list that a setting names":     {outside: files{"constraints.txt": "edited"}, builds: true},
		"a link that leads elsewhere":     {link: "pins/b.txt", builds: true},
	} {
		outside := testenv.Dir(t, files{"site.txt": "1", "constraints.txt": "1"})
		project := testenv.Dir(t, files{
			probeFile: "x", "r.txt": "beta==${BETA}\n-c " + outside + "/site.txt", "setup.py": `os.environ.get("with_cuda")`,
			"README.md": "x", "train.py": "x", "pins/a.txt": "alpha==1", "pins/b.txt": "alpha==3",
			"lib/pyproject.toml": "x", "lib/lib/__init__.py": "x", "copy/setup.py": "x", "copy/copy/__init__.py": "AT_RUN_TIME",
		})
		testenv.Must(t, os.Symlink("pins/a.txt", project+"/link.txt"))
		vars := shell.Environ{"BETA": "1", "LR": "1", "PIP_CONSTRAINT": outside + "/constraints.txt"}
		opened, _ := watched(t, project, "cat r.txt setup.py README.md link.txt lib/pyproject.toml copy/setup.py copy/copy/*")
		entries := entriesOf(t, project)
		made := sourcesOf(project, entries, opened, []text.Raw{"copy"}, vars)
		before := made.digest(entries, vars)

		testenv.Write(t, project, c.write)
		testenv.Write(t, outside, c.outside)
		if c.link != "" {
			testenv.Must(t, os.Remove(project+"/link.txt"))
			testenv.Must(t, os.Symlink(c.link, project+"/link.txt"))
		}
		if builds := made.digest(entriesOf(t, project), vars.With(c.vars)) != before; builds != c.builds {
			t.Errorf("%s: builds again: %v, want %v", name, builds, c.builds)
		}
	}
}

func TestOwnLinesLeaveListsAndNotData(t *testing.T) {
	project := testenv.Dir(t, files{"r.txt": "alpha\r\n.[a] # own\r\n-e ./lib\r\n", "more.txt": "-e.\n--editable=.[b]\n", "vocab.txt": "the\n.\n"})
	root, err := os.OpenRoot(project)
	testenv.Must(t, err)
	defer root.Close()
	own, err := takeOwnLines(root, plan.Environment{Requirements: "r.txt"}, entriesOf(t, project), time.Now())
	testenv.Must(t, err)
	if got := joinExtras(slices.Concat(own["r.txt"], own["more.txt"], own["vocab.txt"])); got != ".[a,b]" {
		t.Errorf("the project is required as %q", got)
	}
	for name, want := range (files{"r.txt": "alpha\n\n-e ./lib\n", "more.txt": "\n\n", "vocab.txt": "the\n.\n"}) {
		if got := string(readSmall(filepath.Join(project, name))); got != want {
			t.Errorf("%s holds %q, want %q", name, got, want)
		}
	}
}
