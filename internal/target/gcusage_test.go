//go:build unix

package target_test

import (
	"os"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/cache"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/input"
	"github.com/sortie/sortie/internal/target"
)

func (w *world) usage(olderThan time.Duration) target.Usage {
	w.t.Helper()
	usage, err := w.site.Usage(w.ctx, olderThan)
	w.must(err)
	return usage
}

func bytesOf(usage target.Usage, kind string) int64 {
	for _, share := range usage.Shares {
		if share.Kind == kind {
			return share.Bytes
		}
	}
	return 0
}

func TestDryRunFreesNothingAndSaysWhatAGCWill(t *testing.T) {
	onEach(t, allKinds, func(w *world) {
		w.queueWithGarbage()
		// On a host these go only because others do: the blob with its tree, and the downloads with the last environment.
		tree := hash("f")
		manifest := input.Manifest{Entries: []input.Entry{{Path: "table", Chunks: []string{hash("c")}}}}
		w.must(store.PutJSON(w.ctx, w.fake.Store, input.ManifestDir+"/"+tree, manifest))
		kept := []string{cache.Inputs + "/" + tree + "/1/table", cache.Environments + "/" + tree + "/1/python", cache.Downloads + "/wheel"}
		for _, key := range kept {
			w.put(key, "1234567")
		}
		w.pass(2 * time.Hour)

		usage := w.usage(time.Hour)
		w.wantStored(append(kept, unusedPack, unusedBlob)...)
		w.equal("the environments", bytesOf(usage, "environments"), int64(14))
		w.equal("the runs", []any{len(usage.Runs), usage.Runs[0].ID, usage.Runs[0].Bytes}, []any{1, id, bytesOf(usage, "runs")})

		w.equal("what it would free", usage.Freed, w.gc(time.Hour))
		w.wantGone(unusedPack, unusedBlob)
	})
}

func TestDryRunEndsNoRunAndDeletesNoMachine(t *testing.T) {
	inBubble(t, onFleet, func(w *world) {
		w.start()
		w.fake.Finish(w.t, id, 0)
		w.equal("the machines", w.usage(time.Hour).Machines, []string{"vm-1001"})
		w.equal("those that a gc then deletes", w.gc(time.Hour).Machines, []string{"vm-1001"})
	})
	onEach(t, allKinds, func(w *world) {
		w.start()
		w.loseNode()
		w.usage(0)
		w.wantGone(folder.Result())
	})
}

func TestFolderCountsWhatRemovingItWouldFree(t *testing.T) {
	onEach(t, allKinds, func(w *world) {
		w.queue()
		measure := func() target.Size {
			folders, err := w.site.Measure(w.ctx, target.MeasureRequest{Runs: []string{id, "zzzzzzzzzzzz"}})
			w.must(err)
			w.equal("the runs found", len(folders), 1)
			return folders[id].Size
		}
		want := measure()
		want.Files++
		want.Bytes += int64(len("weights"))
		w.put(folder.Key("outputs/model"), "weights")

		if root, isFolder := w.fake.Store.(dir.Store); isFolder {
			w.put(neededBlob, "an input")
			w.must(os.Link(root.Path(neededBlob), root.Path(folder.Key("outputs/input"))))
			w.must(os.Link(root.Path(folder.Key("outputs/model")), root.Path(folder.Key("outputs/best"))))
		}
		w.equal("the size", measure(), want)
	})
}
