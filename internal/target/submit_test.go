//go:build unix

package target_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/backend/backendtest"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/storetest"
	"github.com/sortie/sortie/test/testenv"
)

func TestSubmitQueuesOneJobWithAllThatItNeeds(t *testing.T) {
	onEach(t, allKinds, func(w *world) {
		w.fake.Notices = []string{"mind the quota"}
		sub := w.submission(id)
		before := *sub.Plan
		w.must(w.site.EnsureStore(w.ctx))
		receipt, err := w.site.Submit(w.ctx, sub)
		w.must(err)

		w.equal("the receipt", receipt, run.Receipt{Native: "1001", Notices: w.fake.Notices, Time: time.Now()})
		w.equal("the caller's plan", *sub.Plan, before)
		w.wantJobs(1)
		w.wantStored(folder.Plan(), folder.Receipt(), folder.Secrets(), packKey)
		w.equal("the list", w.listed(), map[string]run.State{id: run.Queued})
	})
}

func TestRefusedSubmitLeavesNothing(t *testing.T) {
	onEach(t, allKinds, func(w *world) {
		w.fake.Fail("Submit", errRefused)
		_, err := w.site.Submit(w.ctx, w.submission(id))
		w.wantError(err, errRefused)
		w.equal("is in doubt", errors.Is(err, backend.ErrUnknownOutcome), false)
		w.wantNoRuns()

		w.fake.Fail("Submit", nil)
		w.queue()
		w.wantJobs(1)
	})
}

func TestSubmitWithAMissingPackLeavesNothing(t *testing.T) {
	onEach(t, allKinds, func(w *world) {
		sub := w.submission(id)
		sub.Packs = nil
		_, err := w.site.Submit(w.ctx, sub)
		w.wantProblem(err, problem.SnapshotMissing)
		w.wantJobs(0)
		w.wantNoRuns()
	})
}

func TestSubmitNoticesThatTheRunnerHasLeftTheBucket(t *testing.T) {
	inBubble(t, onCloud, func(w *world) {
		w.must(w.fake.Store.Delete(w.ctx, runnerKey))
		_, err := w.site.Submit(w.ctx, w.submission(id))
		w.wantProblem(err, problem.SnapshotMissing)
		w.wantNoRuns()
	})
}

func TestSecretsNeverLieInABucketWithoutAVault(t *testing.T) {
	inBubble(t, onCloud, func(w *world) {
		_, err := w.openWith(w.fake.Store, w.fake).Submit(w.ctx, w.submission(id))
		w.wantProblem(err, problem.BadValue)
		w.wantNoRuns()
	})
}

// timesOut is a backend whose submits all arrive, and are never answered.
type timesOut struct{ *backendtest.Fake }

func (b timesOut) Submit(ctx context.Context, r backend.Request) (run.Receipt, error) {
	_, err := b.Fake.Submit(ctx, r)
	return run.Receipt{}, errors.Join(err, backend.ErrUnknownOutcome)
}

func TestSubmitThatTimedOutIsFoundAndNotSentAgain(t *testing.T) {
	inBubble(t, onHost, func(w *world) {
		receipt, err := w.openWith(w.fake.Store, timesOut{w.fake}).Submit(w.ctx, w.submission(id))
		w.must(err)
		w.equal("the native id", receipt.Native, "1001")
		w.wantJobs(1)
	})
}

// makesHalf is a backend whose first submit makes enough of a job to start it, and is never answered.
type makesHalf struct {
	*backendtest.Fake
	t *testing.T
}

func (b makesHalf) Submit(ctx context.Context, r backend.Request) (run.Receipt, error) {
	if jobs := b.Jobs(id); len(jobs) > 0 {
		b.SetStatus(id, run.Status{Phase: run.PhaseRunning})
		return run.Receipt{Native: jobs[0].Status.Native}, nil
	}
	_, err := b.Fake.Submit(ctx, r)
	b.Start(b.t, id)
	b.SetStatus(id, run.Status{Phase: run.PhaseQueued, IsIncomplete: true})
	return run.Receipt{}, errors.Join(err, backend.ErrUnknownOutcome)
}

func TestSubmitCompletesAJobThatHasStartedHalfMade(t *testing.T) {
	inBubble(t, onHost, func(w *world) {
		_, err := w.openWith(w.fake.Store, makesHalf{Fake: w.fake, t: w.t}).Submit(w.ctx, w.submission(id))
		w.must(err)
		w.wantJobs(1)
		w.equal("it is incomplete", w.fake.Jobs(id)[0].Status.IsIncomplete, false)
	})
}

func TestSubmitThatCannotBeLookedForStaysInDoubt(t *testing.T) {
	inBubble(t, onHost, func(w *world) {
		w.fake.Fail("Status", errRefused)
		_, err := w.openWith(w.fake.Store, timesOut{w.fake}).Submit(w.ctx, w.submission(id))
		w.wantError(err, backend.ErrUnknownOutcome)
		w.wantJobs(1)

		w.fake.Fail("Status", nil)
		w.equal("the list", w.listed(), map[string]run.State{id: run.Queued})
	})
}

func TestSubmitsAtOnceKeepTheRun(t *testing.T) {
	onEach(t, allKinds, func(w *world) {
		errs := make([]error, 2)
		var submits sync.WaitGroup
		for i := range errs {
			submits.Go(func() { _, errs[i] = w.site.Submit(w.ctx, w.submission(id)) })
		}
		submits.Wait()
		w.must(errors.Join(errs...))
		w.wantJobs(1)
		w.equal("the state", w.look().State, run.Queued)
	})
}

func TestFailedSubmitKeepsARunThatItsRepeatHasTakenOver(t *testing.T) {
	inBubble(t, onHost, func(w *world) {
		w.put(folder.Fate(), "repeated")
		w.fake.Fail("Submit", errRefused)
		_, err := w.site.Submit(w.ctx, w.submission(id))
		w.wantError(err, backend.ErrUnknownOutcome)
		w.wantStored(folder.Plan(), folder.Secrets())
	})
}

func TestRepeatStartsAfreshOnceTheFirstSubmitHasWithdrawn(t *testing.T) {
	inBubble(t, onCloud, func(w *world) {
		w.stage(w.submission(id))
		w.put(folder.Fate(), "withdrawn")
		defer w.later(time.Minute, func() {
			w.wantJobs(0)
			w.must(w.fake.Store.Delete(w.ctx, folder.Root()))
		})()
		w.queue()
		w.wantJobs(1)
		w.wantStored(folder.Plan(), folder.Secrets())
	})
}

func TestHostFinishesASubmitWhoseClientHasHungUp(t *testing.T) {
	inBubble(t, onHost, func(w *world) {
		ctx, hangUp := context.WithCancel(w.ctx)
		hangUp()
		_, err := w.site.Submit(ctx, w.submission(id))
		w.must(err)
		w.wantJobs(1)
	})
}

func TestCloudSubmitInterruptedBeforeItsPlanLeavesNothing(t *testing.T) {
	inBubble(t, onFleet, func(w *world) {
		ctx, interrupt := context.WithCancel(w.ctx)
		interrupt()
		_, err := w.site.Submit(ctx, w.submission(id))
		w.wantProblem(err, problem.SubmitInterrupted)
		w.wantNoRuns()
	})
}

func TestCloudSubmitInterruptedInDoubtCancelsTheRun(t *testing.T) {
	inBubble(t, onFleet, func(w *world) {
		w.fake.Fail("Submit", backend.ErrUnknownOutcome)
		ctx, interrupt := context.WithTimeout(w.ctx, time.Millisecond)
		defer interrupt()
		_, err := w.site.Submit(ctx, w.submission(id))
		w.wantProblem(err, problem.SubmitInterrupted)
		w.equal("releases", w.countCalls("Release"), 1)
		w.wantGone(folder.Secrets())
		w.equal("the state", w.look().State, run.Cancelled)
	})
}

func TestSubmitThatLeavesAMachineKeepsAFailedRun(t *testing.T) {
	inBubble(t, onFleet, func(w *world) {
		w.fake.Fail("Submit", problem.Errorf(problem.MachineLeft, "a VM is left"))
		_, err := w.site.Submit(w.ctx, w.submission(id))
		w.wantProblem(err, problem.MachineLeft)
		view := w.look()
		w.equal("the reason", view.Reason, run.ReasonSetupFailed)
		w.equal("the message", view.Message, "a VM is left")
	})
}

func TestMachinesOfARunThatEndedDuringItsSubmitAreReleased(t *testing.T) {
	inBubble(t, onFleet, func(w *world) {
		w.fake.OnSubmit = func(string) { w.put(folder.Result(), `{"reason":"cancelled"}`) }
		w.queue()
		w.equal("released", w.isReleased(), true)
	})
}

func TestSubmitGivesARunTheFilesThatItInherits(t *testing.T) {
	onEach(t, allKinds, func(w *world) {
		staged := folder.Staged() + "/0"
		w.put(staged, "weights")
		sub := w.submission(id)
		sub.Inherit.Entries = []mirror.Entry{{
			Path:    "outputs/model",
			Size:    int64(len("weights")),
			Mode:    0o644,
			Content: mirror.Content{Key: text.Raw(staged)},
		}}
		w.submit(sub)

		w.wantGone(staged)
		files, err := w.site.Files(w.ctx, id)
		w.must(err)
		content, err := store.Read(w.ctx, w.fake.Store, string(files.ByPath()["outputs/model"].Key))
		w.must(err)
		w.equal("the model", string(content), "weights")
	})
}

func TestClusterGetsTheRunnersThatItsPlanNames(t *testing.T) {
	w := newWorld(t, onHost)
	w.config.Traits = plan.Traits{HasLoginNode: true}
	w.fake.Store = dir.Store(testenv.Dir(t, map[string]string{runnerKey: ""})) // This program is too large for memory.
	w.site = w.open(&storetest.Injector{})
	sub := w.submission(id)
	sub.Plan.StaticRunner = runnerName
	w.submit(sub)

	stored, err := run.ReadPlan(w.ctx, w.fake.Store, id)
	w.must(err)
	root, cache := w.site.Dirs()
	w.equal("the cache", stored.Target.Cache, string(cache))
	w.contains("the runner", stored.Runner, "sortie-")
	for _, name := range []string{stored.Runner, stored.StaticRunner} {
		info, err := os.Stat(root.Path(run.RunnerDir + "/" + name))
		w.must(err)
		w.equal("the mode of "+name, info.Mode(), fs.FileMode(0o700))
	}
}
