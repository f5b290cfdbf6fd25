//go:build unix

package target_test

import (
	"testing"
	"time"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/target"
)

func (w *world) files() target.Files {
	files, err := w.site.Files(w.ctx, id)
	w.must(err)
	return files
}

func TestFilesNameEachAttemptsLogs(t *testing.T) {
	onEach(t, allKinds, func(w *world) {
		w.start()
		w.fake.Print(w.t, id, "one\n")
		w.fake.Start(w.t, id)
		w.fake.Print(w.t, id, "second\n")

		sizes := map[text.Raw]int64{}
		for _, entry := range w.files().Logs.Entries {
			sizes[entry.Path] = entry.Size
		}
		w.equal("the logs", sizes, map[text.Raw]int64{"logs/main.0.attempt1.log": 4, "logs/main.0.attempt2.log": 7})
	})
}

func TestFilesWarnOfWhatTheJobWroteAmongTheRecords(t *testing.T) {
	inBubble(t, onHost, func(w *world) {
		w.start()
		w.put(folder.Key("outputs/model"), "weights")
		w.put(folder.Packages("main"), "{}")
		w.put(folder.Key("notes.txt"), "misplaced")
		w.fake.Finish(w.t, id, 0)

		files := w.files()
		w.equal("the model's size", files.ByPath()["outputs/model"].Size, int64(7))
		w.equal("unchecked", files.Unchecked, true)
		w.equal("the number of warnings", len(files.Warnings), 1)
		w.contains("the warning", files.Warnings[0], "the job wrote notes.txt three folders up")
	})
}

// endWithHalfVisibleModel ends a run of format 1 whose runner saw 5 bytes of a model, of which this host sees 2.
func (w *world) endWithHalfVisibleModel() {
	sub := w.submission(id)
	sub.Plan.Workspace = ""
	w.submit(sub)
	w.fake.Start(w.t, id)
	w.put(folder.Key("outputs.json"), `{"version":1,"entries":[{"path":"model","size":5}]}`)
	w.put(folder.Key("outputs/model"), "wh")
	w.fake.Finish(w.t, id, 0)
}

func TestFilesWaitForOutputsToBecomeVisible(t *testing.T) {
	inBubble(t, onHost, func(w *world) {
		w.endWithHalfVisibleModel()
		defer w.later(10*time.Second, func() { w.put(folder.Key("outputs/model"), "whole") })()
		files := w.files()
		w.equal("the model's size", files.ByPath()["outputs/model"].Size, int64(5))
		w.equal("the warnings", files.Warnings, []string(nil))
	})
}

func TestFilesThatHaveShrunkLongAfterTheEndAreWarnedOf(t *testing.T) {
	inBubble(t, onHost, func(w *world) {
		w.endWithHalfVisibleModel()
		w.pass(time.Hour)
		began := time.Now()
		want := []string{"these files are no longer as the job left them: outputs/model"}
		w.equal("the warnings", w.files().Warnings, want)
		w.equal("is prompt", time.Since(began) < time.Second, true)
	})
}
