//go:build unix

package target_test

import (
	"testing"
	"time"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

func TestCancelEndsAQueuedRun(t *testing.T) {
	onEach(t, allKinds, func(w *world) {
		w.queue()
		w.must(w.site.Cancel(w.ctx, id))
		w.equal("released", w.isReleased(), true)
		w.equal("the state", w.look().State, run.Cancelled)
		w.wantGone(folder.Secrets())
	})
}

func TestCancelLeavesAnEndedRunAlone(t *testing.T) {
	onEach(t, allKinds, func(w *world) {
		w.start()
		w.fake.Finish(w.t, id, 0)
		w.must(w.site.Cancel(w.ctx, id))
		w.wantGone(folder.Cancel())
		w.equal("releases", w.countCalls("Release"), 0)
		w.wantProblem(w.site.Cancel(w.ctx, otherID), problem.RunNotFound)
	})
}

func TestCancelOfATrialSparesItsSweepsJob(t *testing.T) {
	inBubble(t, onHost, func(w *world) {
		w.queue()
		trial := w.submission(plan.TrialID(id, 1)).Plan
		w.must(store.PutJSON(w.ctx, w.fake.Store, run.Folder(trial.ID).Plan(), trial))
		w.must(w.site.Cancel(w.ctx, trial.ID))
		w.wantStored(run.Folder(trial.ID).Cancel())
		w.equal("released", w.isReleased(), false)
	})
}

func TestCloudCancelGivesTheLeaderTimeToStop(t *testing.T) {
	inBubble(t, onFleet, func(w *world) {
		w.start()
		defer w.later(10*time.Second, func() {
			w.equal("released early", w.isReleased(), false)
			w.fake.Emit(w.t, id, run.Event{Kind: run.Ended})
		})()
		began := time.Now()
		w.must(w.site.Cancel(w.ctx, id))
		w.equal("released", w.isReleased(), true)
		w.equal("is prompt", time.Since(began) < 15*time.Second, true)
	})
}

func TestCloudCancelNeverCutsASaveShort(t *testing.T) {
	for step, wantReleased := range map[string]bool{run.StepRun: true, run.StepSave: false} {
		inBubble(t, onFleet, func(w *world) {
			w.start()
			w.fake.Emit(w.t, id, run.Event{Kind: run.Stepped, Text: step})
			w.must(w.site.Cancel(w.ctx, id))
			w.equal("released in the step "+step, w.isReleased(), wantReleased)
		})
	}
}

func TestReleaseAndWaitWaitsForMachinesThatMayStillWrite(t *testing.T) {
	inBubble(t, onCloud, func(w *world) {
		w.start()
		w.put(folder.Result(), `{"reason":"exited","exit_code":1}`)
		defer w.later(20*time.Second, func() { w.fake.Forget(id) })()

		waits := 0
		began := time.Now()
		w.must(w.site.ReleaseAndWait(w.ctx, id, func() { waits++ }))
		w.equal("announced waits", waits, 1)
		w.equal("the wait", time.Since(began).Truncate(10*time.Second), 20*time.Second)
		w.equal("released", w.isReleased(), false)
	})
}

func TestReleaseAndWaitReleasesMachinesThatLinger(t *testing.T) {
	onEach(t, allKinds, func(w *world) {
		w.start()
		w.fake.Finish(w.t, id, 0)
		w.must(w.site.ReleaseAndWait(w.ctx, id, func() { w.t.Error("it waits after a success") }))
		w.equal("released", w.isReleased(), w.config.Traits.MachinesLinger)
	})
}
