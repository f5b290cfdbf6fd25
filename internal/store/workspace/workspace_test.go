//go:build unix

package workspace

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/snapshot"
	"github.com/sortie/sortie/test/testenv"
)

// A testRun is a run in place, of a small project.
type testRun struct {
	*testing.T
	InPlace
	inputs map[string]text.Raw
}

func newRun(t *testing.T, project map[string]string) *testRun {
	s := dir.Store(testenv.Dir(t, nil))
	source := testenv.Dir(t, project)
	t.Cleanup(func() { _ = dir.RemoveAll(string(s)) }) // It may have read-only folders.
	upload := snapshot.Upload{Dir: source, Store: s, CacheDir: t.TempDir()}
	for name := range project {
		info, err := os.Stat(filepath.Join(source, name))
		testenv.Must(t, err)
		upload.Files = append(upload.Files, snapshot.File{Path: name, Kind: snapshot.Regular, Stamp: snapshot.StampOf(info)})
	}
	uploaded, err := upload.Run(t.Context())
	testenv.Must(t, err)
	p := &plan.Plan{Snapshot: uploaded.Snapshot, Workspace: plan.Shared, Roles: []plan.Role{{Nodes: 2}}}
	return &testRun{T: t, InPlace: InPlace{Store: s, Root: "runs/1", Plan: p}}
}

func (r *testRun) prepare() {
	testenv.Must(r, r.Prepare(r.Context(), func(plan.Node) map[string]text.Raw { return r.inputs }))
}

func (r *testRun) tidy() {
	_, err := r.Tidy(r.Context())
	testenv.Must(r, err)
}

// job runs a script in node 0's working folder, and returns its words.
func (r *testRun) job(script string) string {
	r.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = filepath.Join(r.Dir(), WorkingFolder(r.Plan, 0))
	output, err := cmd.CombinedOutput()
	if err != nil {
		r.Fatalf("%s: %v: %s", script, err, output)
	}
	return strings.Join(strings.Fields(string(output)), " ")
}

// touch sets the modification time of a path in node 0's working folder, and returns the change time that this gives it.
func (r *testRun) touch(name string, modified time.Time) time.Time {
	path := filepath.Join(r.Dir(), WorkingFolder(r.Plan, 0), name)
	testenv.Must(r, os.Chtimes(path, modified, modified))
	info, err := os.Stat(path)
	testenv.Must(r, err)
	return mirror.EntryOf("", info).Changed
}

// These are the arguments of Files and of Inherit.
const (
	whileLive = true
	onceEnded = false
	merging   = true
	asTheyAre = false
)

func (r *testRun) shown(isLive bool) mirror.Listing {
	files, err := r.Files(r.Context(), isLive)
	testenv.Must(r, err)
	testenv.Must(r, files.Unreadable)
	return Show(files.Listing)
}

func filesIn(l mirror.Listing) string {
	var names []string
	for _, e := range l.Entries {
		if !e.IsDir {
			names = append(names, string(e.Path))
		}
	}
	return strings.Join(names, " ")
}

// has checks the run's files while it is live, once it has ended, and after it has been tidied.
func (r *testRun) has(want string) {
	r.Helper()
	live := filesIn(r.shown(whileLive))
	ended := filesIn(r.shown(onceEnded))
	r.tidy()
	if tidied := filesIn(r.shown(onceEnded)); live != want || ended != want || tidied != want {
		r.Errorf("want %q, but it has %q live, %q ended and %q tidied", want, live, ended, tidied)
	}
}

func check(t testing.TB, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

func TestFilesAreWhatDiffersFromTheSnapshot(t *testing.T) {
	r := newRun(t, map[string]string{
		"config.yaml": "lr: 0.1", "best.yaml": "lr: 0.5", "result.txt": "0.9", "tool": "", "gone": "",
		"pkg/deep/a.py": "a", "pkg/b.py": "b",
	})
	r.prepare()
	check(t, "the folders above", r.job("ls -A ..; ls -A ../.."), "work files")
	r.job(`cp -p best.yaml config.yaml; printf 0.9 > result.txt; chmod +x tool; rm gone
		mkdir pkg/deep/__pycache__ ../models; touch pkg/deep/__pycache__/a.pyc pkg/new ../models/m ../../log ../../../outputs/o`)
	r.has("grandparent/log outputs/o parent/models/m work/config.yaml work/pkg/new work/result.txt work/tool")
	check(t, "what is left", r.job("find . | sort"), ". ./config.yaml ./pkg ./pkg/new ./result.txt ./tool")
}

func TestLaterAttemptFindsTheFolderAsItWasLeft(t *testing.T) {
	r := newRun(t, map[string]string{"a": "1", "todo": ""})
	r.prepare()
	r.job("rm todo; printf 2 > a")
	r.prepare()
	check(t, "the second attempt", r.job("ls; cat a"), "a 2")
}

func TestRunThatIsRequeuedAfterItsTidyingGetsItsCodeBack(t *testing.T) {
	r := newRun(t, map[string]string{"a": "1", "b": "code"})
	r.prepare()
	r.job("printf 2 > a; touch ckpt")
	r.tidy()
	r.prepare()
	check(t, "the next attempt", r.job("ls; cat a b"), "a b ckpt 2code")
	r.has("work/a work/ckpt")
}

func TestFilesOutliveAPurgeOfTheSnapshot(t *testing.T) {
	r := newRun(t, map[string]string{"code": "1"})
	r.prepare()
	r.job("touch model")
	testenv.Must(t, os.RemoveAll(r.Store.Path(snapshot.PackDir)))
	r.has("work/code work/model")
}

func TestInheritedFilesBeatTheCodeAndAreNewer(t *testing.T) {
	earlier := newRun(t, map[string]string{"ckpt/z-init": "", "config": "given", "data/file": ""})
	earlier.prepare()
	earlier.job("mkdir ckpt/a ckpt/b; printf own > config; rm -r data; ln -s ../elsewhere data")
	older := earlier.touch("ckpt/b", time.Now().Add(-24*time.Hour))
	backoff.Until(t.Context(), time.Minute, func() bool {
		return earlier.touch("ckpt/a", time.Now().Add(-time.Hour)).After(older)
	})

	r := &testRun{T: t, InPlace: InPlace{Store: earlier.Store, Root: "runs/2", Plan: earlier.Plan}}
	testenv.Must(t, r.Inherit(t.Context(), Inherit(r.Plan, earlier.shown(onceEnded), asTheyAre)))
	check(t, "the files while it is queued", filesIn(r.shown(whileLive)), "work/config work/data")
	r.prepare()
	check(t, "the newest first, by either time", r.job("ls -t ckpt; ls -tc ckpt; cat config"), "a b z-init a b z-init own")
	r.has("work/config work/data")
}

func TestFormatOnesFoldersBecomeOneUnlessTheyClash(t *testing.T) {
	listing := func(names ...text.Raw) (l mirror.Listing) {
		for _, name := range names {
			l.Entries = append(l.Entries, mirror.Entry{Path: name, Content: mirror.Content{Key: name}})
		}
		return l
	}
	origins := func(workspace string, l mirror.Listing) (got string) {
		p := &plan.Plan{Workspace: workspace, Roles: []plan.Role{{Nodes: 2}}}
		for _, e := range Show(Inherit(p, l, merging)).Where(mirror.Entry.IsFile).Entries {
			got += fmt.Sprintf("%s<%s ", e.Path, e.Key)
		}
		return got
	}
	shards := listing("outputs/o", "work/ckpt/0", "work.1/ckpt/1")
	check(t, "clashes of shards", fmt.Sprint(Clashes(shards)), "[]")
	check(t, "shards", origins(plan.Shared, shards),
		"outputs/o<outputs/o work/ckpt/0<work/ckpt/0 work/ckpt/1<work.1/ckpt/1 ")
	own := listing("work/model", "work/state", "work.1/state")
	check(t, "clashes", fmt.Sprint(Clashes(own)), "[work/state]")
	check(t, "own files", origins(plan.PerNode, own),
		"work.1/model<work/model work.1/state<work.1/state work/model<work/model work/state<work/state ")
}

func TestEachNodeCanHaveItsOwnFolder(t *testing.T) {
	r := newRun(t, map[string]string{"code": "1"})
	r.Plan.Workspace = plan.PerNode
	r.prepare()
	r.job("touch a; cd " + r.Dir() + "/" + WorkingFolder(r.Plan, 1) + "; cp code b; touch ../c")
	r.has("parent.1/c work.1/b work/a")
}

// cachedInput returns a folder whose files are older than the run. Any user but root gets hard links
// to them, and only their time then shows that the job has not written to them.
func cachedInput(t *testing.T, files map[string]string) string {
	folder := testenv.Dir(t, files)
	stored := time.Now().Add(-time.Hour)
	for name := range files {
		testenv.Must(t, os.Chtimes(filepath.Join(folder, name), stored, stored))
	}
	return folder
}

func TestInputIsARealFolderWhoseTopBelongsToTheRun(t *testing.T) {
	r := newRun(t, map[string]string{"train.py": ""})
	cached := cachedInput(t, map[string]string{
		"data/train.zip":    "zip",
		"data/images/1.png": "one",
		"data/images/2.png": "two",
		"labels.csv":        "labels",
	})
	r.inputs = map[string]text.Raw{
		"data":   text.Raw(cached + "/data"),
		"images": text.Raw(cached + "/data/images"),
		"labels": text.Raw(cached + "/labels.csv"),
	}
	r.Plan.Roles[0].Inputs = []plan.Input{
		{Name: "data", At: "sets/data"},
		{Name: "images", At: "sets/data/images"},
		{Name: "labels"},
	}
	r.prepare()
	check(t, "what a walk finds", r.job("find sets -type f | sort; cat ../../../inputs/labels/labels.csv"),
		"sets/data/images/1.png sets/data/images/2.png sets/data/train.zip labels")
	info, err := os.Stat(r.Dir() + "/job/files/work/sets/data/images")
	if err != nil || info.Mode().Perm() != fs.FileMode(0o555) {
		t.Errorf("a deeper folder is %v (%v)", info, err)
	}
	r.job("cd sets/data; touch train.zip.lock; mkdir processed; cp -p images/1.png processed/")
	r.job("touch ../../../inputs/labels/labels.csv.lock")
	r.has("inputs/labels/labels.csv.lock work/sets/data/processed/1.png work/sets/data/train.zip.lock")
	check(t, "what is left", r.job("find sets -type f | sort"), "sets/data/processed/1.png sets/data/train.zip.lock")
	check(t, "the cache", r.job("cd "+cached+"; find data -type f | sort"), "data/images/1.png data/images/2.png data/train.zip")
}

func TestInputOnTheTargetIsALinkAndNeverTheJobs(t *testing.T) {
	r := newRun(t, map[string]string{"train.py": ""})
	shared := testenv.Dir(t, map[string]string{"1.png": "one"})
	r.inputs = map[string]text.Raw{"set": text.Raw(shared)}
	r.Plan.Roles[0].Inputs = []plan.Input{{Name: "set", At: "data/set", Data: plan.Data{There: "$SCRATCH/set"}}}
	r.prepare()
	check(t, "the input", r.job("readlink data/set; cat data/set/1.png; touch data/set/index data/made"), shared+" one")
	r.has("work/data/made")
	check(t, "what is left", r.job("ls data; ls "+shared), "made 1.png index")
}

func TestAttemptThatWritesNothingIsKnown(t *testing.T) {
	r := newRun(t, map[string]string{"code": ""})
	began := time.Now().Add(-time.Second) // The code is given an older time than this.
	r.prepare()
	r.job("mkdir __pycache__; touch __pycache__/code.pyc")
	if !IsUntouched(t.Context(), r.Dir(), began) {
		t.Error("the code or a cache passes for a change")
	}
	r.job("touch ../ckpt")
	if IsUntouched(t.Context(), r.Dir(), began) {
		t.Error("the checkpoint is missed")
	}

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if IsUntouched(cancelled, r.Dir(), time.Now().Add(time.Hour)) {
		t.Error("a folder that was not looked through passes for untouched")
	}
}

func TestCodeThatIsHalfUnpackedIsNotTheJobs(t *testing.T) {
	r := newRun(t, map[string]string{"code": "whole"})
	r.prepare()
	var was record
	_, err := r.read(t.Context(), givenName, &was)
	testenv.Must(t, err)
	was.Stage = unpacking
	testenv.Must(t, r.write(t.Context(), givenName, was))
	r.job("printf wh > code")
	check(t, "the files", filesIn(r.shown(onceEnded)), "")

	r.prepare()
	check(t, "the code in the next attempt", r.job("cat code"), "whole")
}

func TestAnInputThatWasBuiltAnewTakesTheOldOnesPlace(t *testing.T) {
	r := newRun(t, map[string]string{"code": ""})
	r.Plan.Roles[0].Inputs = []plan.Input{{Name: "data", At: "data"}}
	r.inputs = map[string]text.Raw{"data": text.Raw(cachedInput(t, map[string]string{"x": "old"}))}
	r.prepare()
	r.job("printf own > data/processed")

	r.inputs = map[string]text.Raw{"data": text.Raw(cachedInput(t, map[string]string{"x": "new"}))}
	r.prepare()
	check(t, "the next attempt", r.job("cat data/x data/processed"), "newown")
	r.has("work/data/processed")
	final, err := r.Final(t.Context())
	testenv.Must(t, err)
	check(t, "the final listing", filesIn(Show(final)), "work/data/processed")
}

func TestAnotherNodesVersionOfAFileIsShownApart(t *testing.T) {
	const best = "job/files/work/best"
	shown := Show(mirror.Listing{Entries: []mirror.Entry{
		{Path: best},
		{Path: Aside(best, 2)},
		{Path: Aside("outputs/o", 1)},
		{Path: Unfinished + "/" + best},
	}})
	check(t, "the files", filesIn(shown), "outputs.1/o unfinished/work/best work.2/best work/best")

	versions := func(workspace string) string {
		return strings.Join(Versions(&plan.Plan{Workspace: workspace}, shown), "; ")
	}
	check(t, "in one folder", versions(plan.Shared), "outputs/o (node 1's is in outputs.1); work/best (node 2's is in work.2)")
	check(t, "in a folder for each node", versions(plan.PerNode), "outputs/o (node 1's is in outputs.1)")
}
