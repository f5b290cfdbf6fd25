//go:build unix

package workspace

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store/snapshot"
	"github.com/sortie/sortie/test/testenv"
)

// withSpare gives the run a spare of another project's code, and returns that code.
func (r *testRun) withSpare(project map[string]string) plan.Snapshot {
	other := newRun(r.T, project)
	testenv.Must(r, snapshot.Copy(r.Context(), r.Store, nil, other.Store, other.Plan.Snapshot))
	r.Spare = "runs/0/spare"
	testenv.Must(r, Spare{Store: r.Store, Root: r.Spare}.Make(r.Context(), other.Plan.Snapshot))
	testenv.Must(r, os.MkdirAll(r.Dir(), 0o700))
	return other.Plan.Snapshot
}

func (r *testRun) statSpare(name string) os.FileInfo {
	info, err := os.Stat(r.Store.Path(r.Spare + spareReady + spareCode + "/" + name))
	testenv.Must(r, err)
	return info
}

// hasVeryFile reports whether a path in the working folder is the file that info describes, and no copy.
func (r *testRun) hasVeryFile(name string, info os.FileInfo) bool {
	own, err := os.Stat(filepath.Join(r.Dir(), WorkingFolder(r.Plan, 0), name))
	testenv.Must(r, err)
	return os.SameFile(own, info)
}

const listAll = `find . -type d | sort; for f in $(find . -type f | sort); do echo "$f=$(cat "$f")"; done`

func TestSpareBecomesTheRunsCode(t *testing.T) {
	r := newRun(t, map[string]string{
		"same.py": "same", "edited.py": "new", "added/a.py": "a", "was-folder": "file", "was-file/b.py": "b",
	})
	r.withSpare(map[string]string{
		"same.py": "same", "edited.py": "old and longer", "gone/deep/c.py": "c", "was-folder/d.py": "d", "was-file": "file",
	})
	unchanged := r.statSpare("same.py")
	r.prepare()

	const want = ". ./added ./was-file " +
		"./added/a.py=a ./edited.py=new ./same.py=same ./was-file/b.py=b ./was-folder=file"
	if got := r.job(listAll); got != want {
		t.Errorf("the folder holds %q", got)
	}
	if !r.hasVeryFile("same.py", unchanged) {
		t.Error("an unchanged file was unpacked again")
	}

	r.job("echo more >>same.py; echo weights >model")
	r.has("work/model work/same.py")
}

func TestSpareWithAnotherNumberOfPages(t *testing.T) {
	small := map[string]string{"kept.py": "kept"}
	large := maps.Clone(small)
	for i := range 300 {
		large[fmt.Sprintf("pkg/%d.py", i)] = ""
	}
	r := newRun(t, small)
	r.withSpare(large)
	unchanged := r.statSpare("kept.py")
	r.prepare()

	if got := r.job(listAll); got != ". ./kept.py=kept" || !r.hasVeryFile("kept.py", unchanged) {
		t.Errorf("the folder holds %q", got)
	}
}

func TestRunDoesWithoutASpareWhoseSnapshotIsGone(t *testing.T) {
	r := newRun(t, map[string]string{"train.py": "new"})
	for _, pack := range r.withSpare(map[string]string{"train.py": "old", "stale.py": "old"}).Packs {
		testenv.Must(t, r.Store.Delete(t.Context(), snapshot.PackDir+"/"+pack))
	}
	r.prepare()

	if got := r.job(listAll); got != ". ./train.py=new" {
		t.Errorf("the folder holds %q", got)
	}
	if _, err := os.Stat(filepath.Join(r.Dir(), takenName)); err == nil {
		t.Error("the spare is left in the run's folder")
	}
	r.has("")
}
