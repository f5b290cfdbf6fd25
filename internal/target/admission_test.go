//go:build unix

package target_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/storetest"
	"github.com/sortie/sortie/internal/target"
)

func numberedID(n int) string { return fmt.Sprintf("1t6qtcwe%04d", n) }

// withGPUs returns the submission of a run that asks for some GPUs, under a limit of 8.
func (w *world) withGPUs(id string, gpus int) target.Submission {
	sub := w.submission(id)
	sub.Plan.Roles[0].Resources.GPUs = gpus
	sub.Plan.Target.Limits.GPUs = new(8)
	return sub
}

func (w *world) wantRefused(sub target.Submission) {
	w.t.Helper()
	_, err := w.site.Submit(w.ctx, sub)
	w.wantProblem(err, problem.OverLimit)
	w.wantGone(run.Folder(sub.Plan.ID).Plan(), run.Folder(sub.Plan.ID).Secrets())
}

func TestSubmitsThatComeAtOnceFillALimitExactly(t *testing.T) {
	onEach(t, allKinds, func(w *world) {
		var admitted, refused atomic.Int64
		var submits sync.WaitGroup
		for n := range 40 {
			site := w.open(&storetest.Injector{})
			sub := w.withGPUs(numberedID(n), 1)
			sub.Plan.Target.Limits.GPUs = new(25)
			submits.Go(func() {
				_, err := site.Submit(w.ctx, sub)
				if err == nil {
					admitted.Add(1)
				} else if problem.Has(err, problem.OverLimit) {
					refused.Add(1)
				}
			})
		}
		submits.Wait()

		w.equal("admitted and refused", []int64{admitted.Load(), refused.Load()}, []int64{25, 15})
		w.equal("the jobs", w.countCalls("Submit"), 25)
		w.equal("the runs", len(w.listed()), 25)
		versions, err := store.Entries(w.ctx, w.fake.Store, "admitted")
		w.must(err)
		w.equal("the versions of the ledger that are kept", len(versions), 8)
	})
}

func TestARunGivesItsRoomBackHoweverItEnds(t *testing.T) {
	for name, end := range map[string]func(w *world){
		"finished":    func(w *world) { w.fake.Finish(w.t, id, 0) },
		"died unseen": (*world).loseNode,
		"removed":     func(w *world) { w.must(w.fake.Store.Delete(w.ctx, folder.Root())) },
	} {
		t.Run(name, func(t *testing.T) {
			onEach(t, allKinds, func(w *world) {
				w.submit(w.withGPUs(id, 6))
				w.fake.Start(w.t, id)
				w.wantRefused(w.withGPUs(otherID, 3))
				end(w)
				w.submit(w.withGPUs(otherID, 8))
				w.wantRefused(w.withGPUs(numberedID(1), 1))
			})
		})
	}
}

func TestWhatCountsAgainstALimit(t *testing.T) {
	onEach(t, []string{onHost, onCloud}, func(w *world) {
		beforeTheLimit := w.withGPUs(id, 5)
		beforeTheLimit.Plan.Target.Limits = plan.TargetLimits{}
		w.submit(beforeTheLimit)
		w.wantRefused(w.withGPUs(otherID, 4))

		ofAnotherKind := w.withGPUs(numberedID(1), 8)
		ofAnotherKind.Plan.Target = plan.Target{Kind: "slurm"}
		w.stage(ofAnotherKind)
		w.submit(w.withGPUs(otherID, 3))
		w.submit(w.withGPUs(otherID, 3)) // A repeat does not count twice.
		w.submit(w.withGPUs(numberedID(2), 0))

		fourth := w.withGPUs(numberedID(3), 0)
		fourth.Plan.Target.Limits.Runs = 3
		w.wantRefused(fourth)
	})
}
