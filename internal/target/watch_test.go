//go:build unix

package target_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/backend/backendtest"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/storetest"
	"github.com/sortie/sortie/internal/target"
)

// story tells a watch's updates in order, with each state once.
func story(updates []target.Update) []string {
	var told []string
	for _, update := range updates {
		switch {
		case update.View != nil:
			told = append(told, string(update.View.State))
		case update.Chunk != nil:
			told = append(told, string(update.Chunk.Data))
		default:
			told = append(told, string(update.Problem.Severity)+": "+update.Problem.Message)
		}
	}
	return slices.Compact(told)
}

var following = target.Query{Runs: []string{id}, Follow: true}

func TestFollowTellsTheStartThenTheOutputThenTheEnd(t *testing.T) {
	onEach(t, allKinds, func(w *world) {
		w.queue()
		defer w.later(5*time.Second,
			func() { w.fake.Start(w.t, id) },
			func() { w.fake.Print(w.t, id, "first\n") },
			func() {
				w.fake.Print(w.t, id, "last\n")
				w.fake.Finish(w.t, id, 0)
			},
		)()
		updates := w.watch(target.Query{Runs: []string{id}, Follow: true, Logs: &target.LogQuery{}})
		w.equal("the updates", story(updates), []string{"queued", "running", "first\n", "last\n", "succeeded"})
	})
}

func TestWatchAsksOnceForAllRuns(t *testing.T) {
	inBubble(t, onHost, func(w *world) {
		w.start()
		w.submit(w.submission(otherID))
		w.equal("the list", w.listed(), map[string]run.State{id: run.Running, otherID: run.Queued})
		w.equal("queries", w.countCalls("Status"), 1)
	})
}

func TestFailedQueriesWarnOnceAndEndNothing(t *testing.T) {
	inBubble(t, onCloud, func(w *world) {
		w.start()
		w.fake.Fail("Status", errRefused)
		defer w.later(10*time.Minute, func() { w.fake.Finish(w.t, id, 0) })()
		w.equal("the updates", story(w.watch(following)), []string{"running", "warning: the platform refuses", "succeeded"})
	})
}

// silent is a backend that never answers a query.
type silent struct{ *backendtest.Fake }

func (silent) Status(ctx context.Context, _ []run.Key) (map[run.Key]run.Status, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestLookGoesByTheFolderIfTheSchedulerIsSilent(t *testing.T) {
	inBubble(t, onHost, func(w *world) {
		w.start()
		w.site = w.openWith(w.fake.Store, silent{w.fake})
		began := time.Now()
		updates := w.watch(target.Query{Runs: []string{id}})
		w.equal("the updates", story(updates), []string{"warning: the scheduler does not answer", "running"})
		w.equal("the wait", time.Since(began), 20*time.Second)
	})
}

func TestWatchThatIsCancelledBlamesNoScheduler(t *testing.T) {
	// The answer and the cancel are both there, so which of them the watch sees first is left to chance.
	for range 20 {
		inBubble(t, onHost, func(w *world) {
			w.start()
			ctx, cancel := context.WithCancel(w.ctx)
			defer cancel()
			w.site = w.openWith(w.fake.Store, silent{w.fake})
			query := target.Query{Runs: []string{id}, Follow: true, Logs: &target.LogQuery{}}
			defer w.later(5*time.Second, func() { w.fake.Print(w.t, id, "last\n") })()

			var updates []target.Update
			for update, err := range w.site.Watch(ctx, query) {
				if err != nil {
					break
				}
				updates = append(updates, update)
				if update.Chunk != nil {
					cancel()
					synctest.Wait()
				}
			}
			w.equal("the updates", story(updates), []string{"running", "last\n"})
		})
	}
}

func TestListReportsWhatItCannotReadAndSkipsWhatIsNotItsOwn(t *testing.T) {
	inBubble(t, onHost, func(w *world) {
		w.put(folder.Plan(), "damaged")
		w.put(run.Folder("1t6qtcwern5p").Intent(), "{}")
		foreign := w.submission(otherID)
		foreign.Plan.Target.Kind = "slurm"
		w.stage(foreign)

		updates := w.watch(target.Query{All: true})
		w.equal("the number of updates", len(updates), 1)
		w.equal("the unreadable run", updates[0].Unreadable, id)
		w.equal("its problem", updates[0].Problem.ID, problem.DamagedFile)
	})
}

func TestObservingChangesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		arrange func(w *world)
		want    run.State
	}{
		"waiting": {
			func(w *world) { w.fake.SetStatus(id, run.Status{Phase: run.PhaseQueued, Detail: "Priority"}) },
			run.Queued,
		},
		"ended by the platform": {(*world).loseNode, run.Failed},
		"never queued": {
			func(w *world) {
				w.fake.Forget(id)
				w.must(w.fake.Store.Delete(w.ctx, folder.Receipt()))
				w.pass(time.Hour)
			},
			run.Preparing,
		},
	} {
		t.Run(name, func(t *testing.T) {
			onEach(t, allKinds, func(w *world) {
				w.queue()
				c.arrange(w)
				var in storetest.Injector
				view, err := w.open(&in).Observe(w.ctx, id)
				w.must(err)
				w.equal("the state", view.State, c.want)

				reads := []string{"Store.Get", "Store.List", "Bucket.Walk", "Backend.Status"}
				for _, call := range in.Calls() {
					w.equal(call.String()+" only reads", slices.Contains(reads, call.Method), true)
				}
			})
		})
	}
}

func TestVerdictOutlastsThePlatformsMemory(t *testing.T) {
	onEach(t, allKinds, func(w *world) {
		w.start()
		w.fake.Print(w.t, id, "step 1\n")
		w.loseNode()
		w.look()
		w.wantGone(folder.Secrets())
		w.equal("released", w.isReleased(), w.config.Traits.MachinesLinger)

		w.fake.Forget(id)
		view := w.look()
		w.equal("the state", view.State, run.Failed)
		w.equal("the message", view.Message, "the node failed")
		w.equal("the last lines", view.LastLines, []string{"step 1"})
	})
}

func TestRunnerThatNeverStartedIsExplainedByThePlatformsLog(t *testing.T) {
	onEach(t, cloudKinds, func(w *world) {
		w.queue()
		w.loseNode()
		view := w.look()
		w.equal("the last lines", view.LastLines, []string{strings.TrimSpace(backendtest.PlatformLog)})
		w.equal("the console", view.Console, "https://console.invalid/1001")
	})
}

func TestReasonForWaitingIsRecorded(t *testing.T) {
	inBubble(t, onHost, func(w *world) {
		w.queue()
		w.fake.SetStatus(id, run.Status{Phase: run.PhaseQueued, Detail: "Priority"})
		w.look()
		record, err := run.Read(w.ctx, w.fake.Store, id)
		w.must(err)
		w.equal("the reason", record.Waited, "Priority")
	})
}

func TestMachinesThatCannotBeReleasedAreWarnedOf(t *testing.T) {
	inBubble(t, onFleet, func(w *world) {
		w.start()
		w.loseNode()
		w.fake.Fail("Release", errRefused)
		w.contains("the warnings", strings.Join(w.look().Warnings, "\n"), "its machines may still be billed")

		strays, err := w.site.Strays(w.ctx, "")
		w.must(err)
		w.wantProblem(strays, problem.MachineLeft)
		strays, err = w.site.Strays(w.ctx, otherID)
		w.must(err)
		w.equal("another run's strays", len(strays), 0)
	})
}

func TestSubmitUnderWayIsJudgedByTheStoresClock(t *testing.T) {
	for _, c := range []struct {
		skew, age time.Duration
		want      run.State
	}{
		{skew: -50 * time.Hour, age: 0, want: run.Preparing},
		{skew: 50 * time.Hour, age: time.Hour, want: run.Lost},
	} {
		onEach(t, allKinds, func(w *world) {
			w.stage(w.submission(id))
			w.must(store.PutJSON(w.ctx, w.fake.Store, folder.Intent(), run.Intent{Time: time.Now().Add(c.skew)}))
			w.pass(c.age)
			w.equal("the state", w.look().State, c.want)
		})
	}
}

// otherCluster shares its store with the cluster that has the runs, and knows none of their jobs.
type otherCluster struct{ *backendtest.Fake }

func (otherCluster) CheckPlace(context.Context, *run.Record) error {
	return problem.Errorf(problem.WrongHost, "it is on another cluster")
}

func TestRunOfAnotherClusterIsLeftAlone(t *testing.T) {
	inBubble(t, onHost, func(w *world) {
		w.start()
		w.config.Traits.HasLoginNode = true
		other := otherCluster{&backendtest.Fake{}}
		var counted storetest.Injector
		w.site = w.openWith(storetest.Faulty(w.fake.Store, &counted), other)

		view := w.look()
		calls := len(counted.Calls())
		w.equal("the state", view.State, run.Running)
		w.equal("the message", view.Message, "it is on another cluster, so its state comes from its own records")
		w.equal("the list", w.listed(), map[string]run.State{})
		w.wantProblem(w.site.Cancel(w.ctx, id), problem.WrongHost)
		w.wantGone(folder.Cancel())

		// No failed read makes it this cluster's.
		for n := 1; n <= calls; n++ {
			faulty := storetest.Faulty(w.fake.Store, &storetest.Injector{At: n, Fault: storetest.FailBefore})
			_, _ = collect(w.ctx, w.openWith(faulty, other), target.Query{Runs: []string{id}})
			w.wantGone(folder.Result())
		}
	})
}
