//go:build unix

package save

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/test/testenv"
)

func alone(t *testing.T) (*attempt, *machine, *bucket) {
	b := newBucket()
	a := mustBegin(t, b, 1, 1)
	return a, a.nodes[0], b
}

func TestSaveStartsSoonAfterFilesSettle(t *testing.T) {
	a, m, _ := alone(t)
	m.write(map[string]string{"model": "1"})
	a.wait(1)
	a.restores("")
	a.wait(2)
	a.restores("model=1")
}

func TestCheckpointThatIsHalfWrittenKeepsItsLastWholeState(t *testing.T) {
	a, m, _ := alone(t)
	m.write(map[string]string{"ckpt/model": "1", "ckpt/optim": "1", "last.pt": "whole"})
	a.idle(115)
	m.write(map[string]string{"ckpt/model": "2"})
	a.wait(9)
	a.restores("ckpt/model=1 ckpt/optim=1 last.pt=whole")

	m.write(map[string]string{"ckpt/optim": "2"})
	m.overwrite("last.pt", "ha")
	m.open = []text.Raw{inWork("last.pt")}
	a.wait(9)
	a.restores("ckpt/model=1 ckpt/optim=1 last.pt=whole")

	m.overwrite("last.pt", "half and half")
	m.open = nil
	a.wait(3)
	a.restores("ckpt/model=2 ckpt/optim=2 last.pt=half and half")
}

func TestFileThatAloneChangesIsSavedAfterABoundedTime(t *testing.T) {
	a, m, _ := alone(t)
	m.write(map[string]string{"best.pt": "1", "last.pt": "1"})
	a.idle(100)
	m.write(map[string]string{"last.pt": "2"})
	a.wait(62)
	a.restores("best.pt=1 last.pt=2")
}

func TestFilesThatNeverSettleAreSavedAndHoldUpNoOthers(t *testing.T) {
	a, m, b := alone(t)
	play := func(from, to int) {
		for second := from; second < to; second++ {
			m.overwrite("log", large(strings.Repeat("x", second)))
			m.write(map[string]string{"last.pt": fmt.Sprint(second), fmt.Sprint("samples/", second): ""})
			a.wait(1)
		}
	}
	play(0, 130)
	files := restored(t, b)
	var second int
	_, err := fmt.Sscan(files["last.pt"], &second)
	lines := strings.Count(files["log"], "x")
	if err != nil || second < 130-60 || lines < 130-60 {
		t.Fatalf("after 130 s the save has last.pt of %d s, and %d lines of the log", second, lines)
	}
	m.write(map[string]string{"ckpt/model": "new"})
	play(130, 134)
	if restored(t, b)["ckpt/model"] != "new" {
		t.Error("the checkpoint waits for the log")
	}
}

func TestOldCheckpointIsKeptUntilTheNewOneIsSaved(t *testing.T) {
	a, m, b := alone(t)
	m.write(map[string]string{"ckpt1/model": large("one")})
	a.idle(100)
	m.remove("ckpt1")
	a.wait(20)
	m.open = []text.Raw{inWork("ckpt2/model")}
	for second := range 200 {
		m.overwrite("ckpt2/model", large(strings.Repeat(" ", second)))
		a.wait(1)
		if restored(t, b)["ckpt1/model"] == "" {
			t.Fatalf("it is dropped %d s into the writing of the next", second)
		}
	}
	m.overwrite("ckpt2/model", large("two"))
	m.open = nil
	a.wait(65)
	a.restores("ckpt2/model=two")
	if stored := len(b.values); stored > 4 {
		t.Errorf("the bucket still has %d values, for one file, one part and two commits", stored)
	}
}

func TestCheckpointOverACapDoesNotCostTheOneBefore(t *testing.T) {
	a, m, _ := alone(t)
	m.Limits.MirrorBytes = 5
	m.write(map[string]string{"ckpt1": "one"})
	a.wait(5)
	m.remove("ckpt1")
	m.write(map[string]string{"ckpt2": "far too large"})
	var err error
	for range 200 {
		err = errors.Join(err, a.tick())
	}
	if !errors.Is(err, ErrOverCap) {
		t.Errorf("the error is %v", err)
	}
	a.restores("ckpt1=one")
	testenv.Must(t, m.last())
	a.restores("ckpt2=far too large")
}

func TestTornCopyNeverReplacesAWholeOne(t *testing.T) {
	a, m, b := alone(t)
	m.write(map[string]string{"ckpt": large("one")})
	a.idle(100)
	m.write(map[string]string{"ckpt": large("two")})
	b.before = func(op, _ string) error {
		if op == "Put" {
			return os.WriteFile(filepath.Join(m.work, "ckpt"), []byte(large("thr")), 0o600)
		}
		return nil
	}
	a.wait(3)
	a.restores("ckpt=one")
}

func TestFilesAndFoldersTakeEachOthersPlace(t *testing.T) {
	a, m, _ := alone(t)
	m.write(map[string]string{"a": "file", "b/deep/x": "1", "c/x": "1"})
	a.wait(3)
	for _, name := range []string{"a", "b", "c"} {
		m.remove(name)
	}
	m.write(map[string]string{"a/x": "1", "b": "file", "c": "file"})
	a.wait(3)
	a.restores("a/x=1 b=file c=file")
	testenv.Must(t, m.last())
	a.restores("a/x=1 b=file c=file")
}

func TestDeletedTopFolderDropsNothing(t *testing.T) {
	a, m, _ := alone(t)
	m.write(map[string]string{"ckpt": "one"})
	a.wait(3)
	testenv.Must(t, os.RemoveAll(m.Dir))
	if m.last() == nil {
		t.Error("it passes for a save")
	}
	a.restores("ckpt=one")
}

func TestLastSaveTrustsNoTimeStamp(t *testing.T) {
	a, m, _ := alone(t)
	m.write(map[string]string{"counts": "1", "table": large("1")})
	a.wait(3)
	// A write through a memory map may leave all of the inode as it was, so the saver is shown the new one as old.
	m.overwrite("counts", "2")
	m.overwrite("table", large("2"))
	for _, e := range m.look().changed {
		was := m.saved[e.Path]
		was.Modified = e.Modified
		was.Changed = e.Changed
		m.saved[e.Path] = was
	}
	testenv.Must(t, m.last())
	a.restores("counts=2 table=2")
}

func TestLastSaveSendsTheNewestFirstAndCommitsAsItGoes(t *testing.T) {
	_, m, b := alone(t)
	samples := map[string]string{}
	for i := range 1500 {
		samples[fmt.Sprintf("samples/%d/%d", i/100, i)] = "x"
	}
	testenv.Write(t, m.work, samples)
	awaitTick(t)
	m.write(map[string]string{"weights.pt": large("final")})
	puts := 0
	b.before = func(op, _ string) error {
		if op == "Put" {
			puts++
		}
		if puts > 2 {
			return errors.New("the machine is gone")
		}
		return nil
	}
	if m.last() == nil {
		t.Error("it passes for a whole save")
	}
	if got := describeFiles(restored(t, b.copyOf())); got != "weights.pt=final" {
		t.Errorf("two requests have saved %.100q", got)
	}
}

func TestLastSaveKeepsTryingAndNamesWhatWasLost(t *testing.T) {
	for _, c := range []struct {
		patience   time.Duration
		err, files string
	}{
		{patience: 0, err: "could not save work/ckpt2: quota", files: "ckpt1=one log=text"},
		{patience: time.Minute, err: "<nil>", files: "ckpt2=two log=text"},
	} {
		synctest.Test(t, func(t *testing.T) {
			a, m, b := alone(t)
			m.write(map[string]string{"ckpt1": "one"})
			a.wait(3)
			m.remove("ckpt1")
			m.write(map[string]string{"ckpt2": large("two"), "log": "text"})
			refusals := 0
			b.after = func(op, key string) error {
				if op == "Put" && len(b.values[key]) > largestPacked && refusals < 3 {
					refusals++
					return errors.New("quota")
				}
				return nil
			}

			err := m.Last(t.Context(), Ending{Patience: func(error) time.Duration { return c.patience }})
			if fmt.Sprint(err) != c.err {
				t.Errorf("with a patience of %s: %v", c.patience, err)
			}
			a.restores(c.files)
		})
	}
}

func TestFileThatWasCutOffDoesNotReplaceTheWholeOne(t *testing.T) {
	a, m, b := alone(t)
	m.write(map[string]string{"ckpt/model": "model 1", "ckpt/optim": "optim 1"})
	a.wait(3)
	m.overwrite("ckpt/model", "model 2")
	m.overwrite("ckpt/optim", "op")
	m.write(map[string]string{"log": "text"})
	testenv.Must(t, m.last(inWork("ckpt/optim")))
	a.restores("ckpt/model=model 1 ckpt/optim=optim 1 log=text unfinished/work/ckpt/model=model 2 unfinished/work/ckpt/optim=op")

	a = mustBegin(t, b, 2, 1)
	a.nodes[0].write(map[string]string{"log": "more"})
	testenv.Must(t, a.nodes[0].last())
	a.restores("ckpt/model=model 1 ckpt/optim=optim 1 log=more")
}

func TestEveryNodeRestoresTheUnion(t *testing.T) {
	b := newBucket()
	a := mustBegin(t, b, 1, 2)
	a.nodes[1].write(map[string]string{"ckpt/1": "shard", "same": "x", "best": "early"})
	awaitTick(t)
	a.nodes[0].write(map[string]string{"ckpt/0": "shard", "same": "x", "best": "late"})
	testenv.Must(t, a.nodes[0].last())
	testenv.Must(t, a.nodes[1].last())
	a.restores("best=late ckpt/0=shard ckpt/1=shard same=x work.1/best=early")

	// What rank 0 replaces or deletes is so for all, although node 1 still has its old copies.
	a = mustBegin(t, b, 2, 2)
	a.nodes[0].write(map[string]string{"same": "replaced"})
	a.nodes[0].remove("ckpt")
	testenv.Must(t, a.nodes[0].last())
	testenv.Must(t, a.nodes[1].last())
	a.restores("best=late same=replaced work.1/best=early")
}

func TestLostNodeCostsOnlyTheTreesThatItWroteIn(t *testing.T) {
	a := mustBegin(t, newBucket(), 1, 2)
	a.nodes[0].write(map[string]string{"shards/0": "1", "own/model": "1"})
	a.nodes[1].write(map[string]string{"shards/1": "1"})
	a.wait(3)
	a.nodes[0].write(map[string]string{"shards/0": "2", "own/model": "2"})
	testenv.Must(t, a.nodes[0].last())
	a.restores("own/model=2 shards/0=1 shards/1=1 unfinished/work/shards/0=2")
}

func TestReplacedAttemptCannotCommit(t *testing.T) {
	old, m, b := alone(t)
	m.write(map[string]string{"ckpt": "1"})
	old.wait(3)

	current := mustBegin(t, b, 2, 1)
	for _, content := range []string{"2", "3", "4"} {
		current.nodes[0].write(map[string]string{"other": content})
		current.wait(3)
	}
	m.write(map[string]string{"ckpt": "stale"})
	if err := errors.Join(old.tick(), old.tick(), old.tick()); !errors.Is(err, ErrReplaced) {
		t.Errorf("the error is %v", err)
	}
	testenv.Must(t, m.last())
	if err := old.ledger.Close(t.Context()); !errors.Is(err, ErrReplaced) {
		t.Errorf("closing gives %v", err)
	}
	current.restores("ckpt=1 other=4")
}

func TestInheritedFilesOutliveTheRunThatTheyCameFrom(t *testing.T) {
	b := newBucket()
	b.values["earlier/ckpt"] = []byte("one")
	ckpt := mirror.Entry{Path: inWork("ckpt"), Size: 3, Content: mirror.Content{Key: "earlier/ckpt"}}
	files := mirror.Listing{Entries: []mirror.Entry{ckpt}}
	testenv.Must(t, Series{Store: b, Root: "saves"}.Inherit(t.Context(), files))
	testenv.Must(t, b.Delete(t.Context(), "earlier"))

	a := mustBegin(t, b, 1, 1)
	m := a.nodes[0]
	m.write(map[string]string{"log": "text"})
	testenv.Must(t, m.last())
	testenv.Must(t, a.ledger.Close(t.Context()))
	a.restores("ckpt=one log=text")
	if m.Changes() != 1 {
		t.Errorf("the node has saved %d files, and has changed one", m.Changes())
	}
}

// The folder is a bucket as the release of format 2 left it, with one commit and the last part of one node of two.
// It is never edited.
func TestFormatTwoStillOpens(t *testing.T) {
	got := describeFiles(restored(t, dir.Store("testdata/format-2")))
	if want := "ckpt/0=2 ckpt/1=2 first=1 log=end unfinished/work/ckpt/0=3"; got != want {
		t.Errorf("it has %q, want %q", got, want)
	}
}
