//go:build unix

package target_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/cache"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/input"
	"github.com/sortie/sortie/internal/store/mem"
	"github.com/sortie/sortie/internal/store/snapshot"
	"github.com/sortie/sortie/internal/target"
)

var (
	unusedPack = snapshot.PackDir + "/" + hash("b")
	unusedBlob = input.BlobDir + "/" + hash("c")
	neededBlob = input.BlobDir + "/" + hash("d")
	neededTree = input.ManifestDir + "/" + hash("e")
)

// sendInput stores an input, and returns the submission of a run that needs it.
func (w *world) sendInput() target.Submission {
	manifest := input.Manifest{Entries: []input.Entry{{Path: "table", Size: 4, Chunks: []string{hash("d")}}}}
	w.must(store.PutJSON(w.ctx, w.fake.Store, neededTree, manifest))
	w.put(neededBlob, "rows")

	sub := w.submission(id)
	sub.Plan.Target.BuildInJob = true
	sub.Plan.Roles[0].Inputs = []plan.Input{{Name: "data", Data: plan.Data{Tree: hash("e")}}}
	sub.SentTrees = sub.Plan.Trees()
	return sub
}

// queueWithGarbage queues a run that has an input, beside a pack and a blob that nothing needs.
func (w *world) queueWithGarbage() {
	w.put(unusedPack, "12")
	w.put(unusedBlob, "345")
	w.submit(w.sendInput())
}

func (w *world) wantNeedsStored() {
	w.t.Helper()
	w.wantStored(folder.Plan(), folder.Secrets(), packKey, runnerKey, neededTree, neededBlob)
}

func TestGCFreesOnlyWhatIsUnusedOldAndSorties(t *testing.T) {
	onEach(t, allKinds, func(w *world) {
		w.queueWithGarbage()
		const usersOwn = run.RunnerDir + "/my-own-tool"
		w.put(usersOwn, "x")

		w.equal("while it is new", w.gc(time.Hour), target.Freed{TooNew: 5})
		w.pass(2 * time.Hour)
		w.equal("once it is old", w.gc(time.Hour), target.Freed{Files: 2, Bytes: 5})
		w.wantGone(unusedPack, unusedBlob)
		w.wantStored(usersOwn)
		w.wantNeedsStored()
	})
}

func TestGCKeepsTheCodeOfAnEndedRunUntilItIsRemoved(t *testing.T) {
	onEach(t, allKinds, func(w *world) {
		w.start()
		w.fake.Finish(w.t, id, 0)
		w.gc(0)
		w.wantStored(packKey)
		w.wantGone(runnerKey)

		w.must(w.site.Store().Delete(w.ctx, folder.Root()))
		w.gc(0)
		w.wantGone(packKey)
	})
}

func TestGCEndsARunThatDiedUnseen(t *testing.T) {
	onEach(t, allKinds, func(w *world) {
		w.start()
		w.loseNode()
		w.gc(time.Hour)
		w.wantStored(folder.Result())
		w.wantGone(folder.Secrets())
	})
}

func TestGCDeletesStrayMachinesAndOldLeftovers(t *testing.T) {
	inBubble(t, onFleet, func(w *world) {
		w.start()
		w.fake.Finish(w.t, id, 0)
		var deleted []int64
		for size, age := range map[int64]time.Duration{100: 2 * time.Hour, 1000: time.Minute} {
			w.fake.Hoard = append(w.fake.Hoard, backend.Leftover{
				Size:     size,
				Modified: time.Now().Add(-age),
				Delete: func(context.Context) error {
					deleted = append(deleted, size)
					return nil
				},
			})
		}
		w.equal("the machines", w.gc(time.Hour).Machines, []string{"vm-1001"})
		w.equal("the leftovers", deleted, []int64{100})
	})
}

func TestUnreadablePlanStopsAGC(t *testing.T) {
	onEach(t, allKinds, func(w *world) {
		w.put(packKey, "code")
		w.put(folder.Plan(), `{"version": 99}`)
		_, err := w.site.GC(w.ctx, 0)
		w.wantProblem(err, problem.NewerFormat)
		w.wantStored(packKey)
	})
}

func TestGCRemovesAFolderWithNoPlanOnlyIfItIsOldAndHasNoAttempts(t *testing.T) {
	onEach(t, allKinds, func(w *world) {
		purged := run.Folder(otherID).Attempt(1)
		w.put(purged, "{}")
		w.put(folder.Intent(), "{}")
		w.gc(0)
		w.wantStored(folder.Intent())

		w.pass(25 * time.Hour)
		w.gc(0)
		w.wantGone(folder.Intent())
		w.wantStored(purged)
	})
}

// beginUpload leaves an old blob that an upload, which has just shown that it lives, is going to need.
func (w *world) beginUpload() {
	w.put(unusedBlob, "345")
	w.pass(2 * time.Hour)
	w.put(input.BlobDir+"/"+input.Sending, "")
}

func TestGCSparesAnUploadUnderWay(t *testing.T) {
	onEach(t, allKinds, func(w *world) {
		w.beginUpload()
		w.gc(10 * time.Minute)
		w.wantStored(unusedBlob)

		w.pass(time.Hour)
		w.gc(10 * time.Minute)
		w.wantGone(unusedBlob)
	})
}

func TestGCFreesAnEnvironmentOnceItsRunsAreGone(t *testing.T) {
	onEach(t, allKinds, func(w *world) {
		w.queue()
		root, _ := w.site.Dirs()
		environment := cache.Environments + "/" + hash("f")
		w.put(environment+"/1/python", "binary")
		w.put(environment+"/users/"+id, root.Path(folder.Root()))
		w.gc(0)
		w.wantStored(environment + "/1/python")

		w.must(w.site.Store().Delete(w.ctx, folder.Root()))
		w.gc(0)
		w.wantGone(environment + "/1/python")
	})
}

func TestGCGivesBuildsAndUploadsADay(t *testing.T) {
	for kind, key := range map[string]string{
		onHost:  cache.Scratch + "/" + id + "-123/wheel",
		onCloud: store.PartDir + "/" + strings.Repeat("A", 26) + "/1",
	} {
		inBubble(t, kind, func(w *world) {
			w.put(key, "half")
			w.pass(23 * time.Hour)
			w.gc(0)
			w.wantStored(key)
			w.pass(2 * time.Hour)
			w.gc(0)
			w.wantGone(key)
		})
	}
}

func TestGCSparesAPackThatASubmitComesToNeed(t *testing.T) {
	onEach(t, allKinds, func(w *world) {
		w.put(packKey, "code")
		w.put(unusedPack, "12")
		sub := w.submission(id)
		sub.Packs = nil

		// By then the gc has found both packs unused, and has left its mark.
		wait := w.later(500*time.Millisecond, func() { w.submit(sub) })
		w.equal("what was freed", w.gc(0), target.Freed{Files: 1, Bytes: 2})
		wait()
		w.wantStored(packKey, runnerKey)
		w.wantJobs(1)
	})
}

func TestSubmitWaitsOutAGCAndSeesWhatItTook(t *testing.T) {
	onEach(t, allKinds, func(w *world) {
		mark := "sweeps/" + strings.Repeat("A", 26)
		w.put(mark, "")
		w.put(packKey, "code")
		defer w.later(10*time.Second, func() {
			w.must(w.fake.Store.Delete(w.ctx, packKey))
			w.must(w.fake.Store.Delete(w.ctx, mark))
		})()

		sub := w.submission(id)
		sub.Packs = nil
		_, err := w.site.Submit(w.ctx, sub)
		w.wantProblem(err, problem.SnapshotMissing)
		w.wantJobs(0)
	})
}

func TestGCSparesAnInputThatASubmitComesToNeed(t *testing.T) {
	onEach(t, allKinds, func(w *world) {
		sub := w.sendInput()
		w.put(unusedBlob, "345")
		w.pass(time.Hour)

		wait := w.later(500*time.Millisecond, func() { w.submit(sub) })
		w.equal("what was freed", w.gc(time.Minute), target.Freed{Files: 1, Bytes: 3})
		wait()
		w.wantNeedsStored()
	})
}

func TestSubmitSeesThatAGCHasTakenItsInput(t *testing.T) {
	for _, taken := range []string{neededBlob, neededTree} {
		onEach(t, allKinds, func(w *world) {
			sub := w.sendInput()
			w.must(w.fake.Store.Delete(w.ctx, taken))
			_, err := w.site.Submit(w.ctx, sub)
			w.wantProblem(err, problem.SnapshotMissing)
			w.wantNoRuns()
		})
	}
}

// otherWithSameCache returns a target that has its own root, and this one's cache.
func (w *world) otherWithSameCache() *world {
	_, shared := w.site.Dirs()
	other := newWorld(w.t, onHost)
	other.site.UseCache(shared)
	return other
}

func TestGCSparesTheInputOfAnotherTargetWithTheSameCache(t *testing.T) {
	inBubble(t, onHost, func(w *world) {
		w.submit(w.sendInput())
		other := w.otherWithSameCache()

		other.gc(0)
		w.wantNeedsStored()

		w.must(w.site.Store().Delete(w.ctx, folder.Root()))
		other.gc(0)
		w.wantGone(neededTree, neededBlob)
	})
}

func TestSubmitWaitsOutTheGCOfAnotherTargetWithTheSameCache(t *testing.T) {
	inBubble(t, onHost, func(w *world) {
		sub := w.sendInput()
		other := w.otherWithSameCache()
		w.must(other.fake.Store.Delete(w.ctx, runnerKey)) // Its gc then begins in the cache.

		began := time.Now()
		var ended time.Duration
		wait := w.later(500*time.Millisecond, func() {
			w.submit(sub)
			ended = time.Since(began)
		})
		other.gc(0)
		wait()
		w.wantNeedsStored()
		w.equal("whether the submit has waited for the gc's second", ended >= time.Second, true)
	})
}

func TestGCFreesTheRootWhereverTheCacheLeads(t *testing.T) {
	for name, isAlias := range map[string]bool{"to the root": true, "nowhere": false} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, onHost, func(w *world) {
				w.put(unusedPack, "12")
				w.put(unusedBlob, "345")
				root, _ := w.site.Dirs()
				leadsTo := root.Path("unmounted")
				if isAlias {
					leadsTo = string(root)
				}
				link := filepath.Join(w.t.TempDir(), "cache")
				w.must(os.Symlink(leadsTo, link))
				w.site.UseCache(dir.Store(link))

				w.gc(0)
				w.wantGone(unusedPack)
				w.equal("whether the blob is gone", !w.has(unusedBlob), isAlias)
			})
		})
	}
}

func TestGCFreesTheMarksOfDeadGCsInACacheApart(t *testing.T) {
	inBubble(t, onHost, func(w *world) {
		mark := "sweeps/" + strings.Repeat("A", 26)
		w.put(mark, "")
		other := w.otherWithSameCache()

		other.gc(0)
		w.wantStored(mark)
		w.pass(2 * time.Hour)
		other.gc(0)
		w.wantGone(mark)
	})
}

// oneKept is a bucket that refuses to delete one key.
type oneKept struct {
	*mem.Store
	key string
}

func (s oneKept) Delete(ctx context.Context, key string) error {
	if key == s.key {
		return errRefused
	}
	return s.Store.Delete(ctx, key)
}

func TestGCGoesOnPastWhatItCannotDelete(t *testing.T) {
	environment := cache.Environments + "/" + hash("f")
	for _, kept := range []string{environment, unusedPack} {
		inBubble(t, onCloud, func(w *world) {
			w.queueWithGarbage()
			w.put(environment+"/1/python", "binary")
			site := w.openWith(oneKept{Store: w.fake.Store.(*mem.Store), key: kept}, w.fake)

			_, err := site.GC(w.ctx, 0)
			w.wantError(err, errRefused)
			w.wantGone(unusedBlob)
			w.wantNeedsStored()
		})
	}
}

// slowDeletes is a bucket that takes ten seconds to delete a blob.
type slowDeletes struct{ *mem.Store }

func (s slowDeletes) Delete(ctx context.Context, key string) error {
	if strings.HasPrefix(key, input.BlobDir) {
		time.Sleep(10 * time.Second)
	}
	return s.Store.Delete(ctx, key)
}

func TestLongGCFinishesAndHoldsUpASubmitForOneRound(t *testing.T) {
	inBubble(t, onCloud, func(w *world) {
		const unused = 100
		for i := range unused {
			w.put(fmt.Sprintf("%s/%040d", input.BlobDir, i), "x")
		}
		sub := w.sendInput() // Its names come last, so the first round does not reach it.
		w.pass(time.Hour)
		w.put(runnerKey, "a runner")
		w.site = w.openWith(slowDeletes{w.fake.Store.(*mem.Store)}, w.fake)
		sub.Secrets = nil

		var waited time.Duration
		wait := w.later(5*time.Second, func() {
			began := time.Now()
			w.submit(sub)
			waited = time.Since(began)
		})
		w.equal("what was freed", w.gc(time.Minute).Files, unused)
		wait()
		w.wantStored(neededTree, neededBlob)
		if waited < 50*time.Second || waited > 65*time.Second {
			t.Errorf("the submit has waited for %s", waited)
		}
	})
}

func TestLongGCSparesTheRestOfAnInputWhileItIsSentAgain(t *testing.T) {
	inBubble(t, onCloud, func(w *world) {
		sub := w.sendInput()
		sub.Secrets = nil
		var manifest input.Manifest
		for i := range 20 {
			blob := fmt.Sprintf("%040d", i)
			w.put(input.BlobDir+"/"+blob, "x")
			manifest.Entries = append(manifest.Entries, input.Entry{Size: 1, Chunks: []string{blob}})
		}
		w.must(store.PutJSON(w.ctx, w.fake.Store, neededTree, manifest))
		w.site = w.openWith(slowDeletes{w.fake.Store.(*mem.Store)}, w.fake)

		wait := w.later(5*time.Second, func() {
			_, err := w.site.Submit(w.ctx, sub)
			w.wantProblem(err, problem.SnapshotMissing)
		})
		w.gc(0)
		wait()
		w.wantNoRuns()
		w.wantStored(neededTree, input.BlobDir+"/"+manifest.Entries[19].Blob())
	})
}

func TestSubmitIgnoresTheMarkOfADeadGC(t *testing.T) {
	onEach(t, allKinds, func(w *world) {
		w.put("sweeps/"+strings.Repeat("A", 26), "")
		w.pass(3 * time.Minute)
		began := time.Now()
		w.queue()
		w.equal("the wait", time.Since(began), time.Duration(0))
	})
}

// fullDisk is a folder in which nothing can be made.
type fullDisk struct{ store.Store }

func (f fullDisk) Unwrap() store.Store { return f.Store }

func (fullDisk) Create(context.Context, string, []byte) error { return syscall.ENOSPC }

func TestGCAndCancelWorkOnAFullDisk(t *testing.T) {
	w := newWorld(t, onHost) // With no room to read the store's clock, the host's must agree with it.
	w.queueWithGarbage()
	w.site = w.openWith(fullDisk{w.fake.Store}, w.fake)

	w.gc(-time.Minute)
	w.wantGone(unusedPack, unusedBlob)
	w.wantNeedsStored()

	w.must(w.site.Cancel(w.ctx, id))
	w.equal("released", w.isReleased(), true)
}
