//go:build unix

package target_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/storetest"
	"github.com/sortie/sortie/internal/target"
)

// A scenario is one operation, with what must hold after it whichever of its calls has failed.
type scenario struct {
	name  string
	kinds []string
	// arrange, if set, and judge use the world's own site, which never fails.
	arrange func(w *world)
	act     func(ctx context.Context, w *world, site *target.Site) error
	judge   func(w *world, err error)
}

var scenarios = []scenario{
	{name: "submit and repeat", kinds: allKinds, act: checkAndSubmit, judge: judgeRepeatedSubmit},
	{name: "submit and leave", kinds: hostAndFleet, act: checkAndSubmit, judge: judgeLeftSubmit},
	{name: "refused submit", kinds: hostAndFleet, arrange: refuseSubmits, act: checkAndSubmit, judge: judgeLeftSubmit},
	{name: "second submit", kinds: hostAndFleet, arrange: loseReceipt, act: checkAndSubmit, judge: judgeSecondSubmit},
	{name: "look at a live run", kinds: hostAndFleet, arrange: (*world).start, act: lookAtLiveRun, judge: judgeLiveRun},
	{name: "look at a dead run", kinds: allKinds, arrange: dieInQueue, act: lookAtRun, judge: judgeDeadRun},
	{name: "cancel", kinds: allKinds, arrange: (*world).queue, act: cancelRun, judge: judgeCancel},
	{name: "remove", kinds: allKinds, arrange: failWithMachines, act: removeRun, judge: judgeRemove},
	{name: "gc", kinds: hostAndFleet, arrange: (*world).queueWithGarbage, act: collectGarbage, judge: judgeGC},
	{name: "gc in an upload", kinds: hostAndFleet, arrange: (*world).beginUpload, act: collectOld, judge: judgeUpload},
	{name: "building agent", kinds: []string{onHost}, act: buildRun, judge: judgeLeftRun},
	{name: "keeping agent", kinds: []string{onFleet}, arrange: loseMachine, act: keepRun, judge: judgeKeptRun},
}

var hostAndFleet = []string{onHost, onFleet}

// TestInjectedFaults plays each scenario once to count its calls to the
// store and the backend, and then again for each fault at each of them.
func TestInjectedFaults(t *testing.T) {
	struck := map[string]bool{}
	played := 0
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			played++
			for _, kind := range s.kinds {
				s.strikeEveryCall(t, kind, struck)
			}
		})
	}
	if played < len(scenarios) {
		return // The command line has picked only some.
	}

	for _, methods := range []reflect.Type{reflect.TypeFor[store.Store](), reflect.TypeFor[backend.Backend]()} {
		for i := range methods.NumMethod() {
			for _, fault := range storetest.Faults {
				if name := strike(fault, methods.Name()+"."+methods.Method(i).Name); !struck[name] {
					t.Errorf("no scenario has had %s", name)
				}
			}
		}
	}
}

func strike(fault storetest.Fault, method string) string {
	return fmt.Sprintf("%q at %s", fault, method)
}

// strikeEveryCall adds to struck each method that it has struck, with the fault.
func (s scenario) strikeEveryCall(t *testing.T, kind string, struck map[string]bool) {
	var counter storetest.Injector
	s.play(t, kind, &counter)
	calls := len(counter.Calls())
	if calls == 0 {
		t.Fatalf("on %s it makes no call", kind)
	}

	for _, fault := range storetest.Faults {
		for n := 1; n <= calls; n++ {
			in := &storetest.Injector{At: n, Fault: fault}
			s.play(t, kind, in)
			// A loop that polls may make fewer calls this time.
			if call, ok := in.Struck(); ok {
				struck[strike(fault, call.Method)] = true
			}
		}
	}
}

func (s scenario) play(t *testing.T, kind string, in *storetest.Injector) {
	inBubble(t, kind, func(w *world) {
		var err error
		defer func() {
			if w.t.Failed() {
				call, _ := in.Struck()
				w.t.Logf("on %s, %q struck call %d, %s, and the error was: %v", kind, in.Fault, in.At, call, err)
			}
		}()
		if s.arrange != nil {
			s.arrange(w)
		}

		ctx, die := context.WithCancel(w.ctx)
		defer die()
		in.OnCrash = die
		err = s.act(ctx, w, w.open(in))
		synctest.Wait()

		w.wantEveryJobListedAndAlone()
		s.judge(w, err)
		w.wantEveryJobListedAndAlone()
	})
}

func (w *world) wantEveryJobListedAndAlone() {
	w.t.Helper()
	jobs := w.fake.Jobs(id)
	if len(jobs) > 1 {
		w.t.Fatalf("one run has the jobs %v", jobs)
	}
	if len(jobs) == 1 && jobs[0].IsLive() {
		// Unlike a watch, this mends nothing before the scenario is judged.
		_, err := w.site.Observe(w.ctx, id)
		w.must(err)
	}
}

// wantQueued checks that the run has a job, and all that the job needs.
func (w *world) wantQueued() {
	w.t.Helper()
	w.wantJobs(1)
	w.equal("the list", w.listed(), map[string]run.State{id: run.Queued})
	w.wantStored(packKey, runnerKey, folder.Secrets())
}

// wantNothingHeld checks that, after a gc at the latest, an ended run has no secrets and no machines.
func (w *world) wantNothingHeld() {
	w.t.Helper()
	w.gc(time.Hour)
	w.wantGone(folder.Secrets())
	for _, job := range w.fake.Jobs(id) {
		isBilled := job.IsLive() || w.config.Traits.MachinesLinger && !job.IsReleased
		w.equal("is billed", isBilled, false)
	}
}

func checkAndSubmit(ctx context.Context, w *world, site *target.Site) error {
	sub := w.submission(id)
	report, err := site.Check(ctx, target.CheckRequest{Plan: sub.Plan})
	if err != nil {
		return err
	}
	if err := report.Problems.Err(); err != nil {
		return err
	}
	_, err = site.Submit(ctx, sub)
	return err
}

func refuseSubmits(w *world) { w.fake.Fail("Submit", errRefused) }

// wantHonestSubmit checks that a success means a job, and a sure failure means none.
func (w *world) wantHonestSubmit(err error) {
	w.t.Helper()
	if err == nil {
		w.wantQueued()
	} else if !errors.Is(err, backend.ErrUnknownOutcome) {
		w.wantJobs(0)
	}
}

func judgeRepeatedSubmit(w *world, err error) {
	w.wantHonestSubmit(err)
	// A repeat cannot tell a first call that died before it stored the plan from one that is still copying files.
	if w.has(folder.Intent()) && !w.has(folder.Plan()) {
		w.wantJobs(0)
		return
	}
	w.queue()
	w.wantQueued()
}

func judgeLeftSubmit(w *world, err error) {
	w.wantHonestSubmit(err)
	judgeLeftRun(w, err)
}

// judgeLeftRun checks that a run which nobody comes back to is queued, or else ends by itself.
func judgeLeftRun(w *world, _ error) {
	w.pass(2 * run.SubmitTimeout)
	if len(w.fake.Jobs(id)) > 0 {
		w.wantQueued()
		return
	}
	if state, isListed := w.listed()[id]; isListed {
		w.equal("has ended", state.Final() && state != run.Succeeded, true)
	}
	w.wantGone(folder.Secrets())
}

func loseReceipt(w *world) {
	w.queue()
	w.must(w.fake.Store.Delete(w.ctx, folder.Receipt()))
}

func judgeSecondSubmit(w *world, _ error) { w.wantQueued() }

func lookAtRun(ctx context.Context, _ *world, site *target.Site) error {
	_, err := collect(ctx, site, target.Query{Runs: []string{id}})
	return err
}

func lookAtLiveRun(ctx context.Context, w *world, site *target.Site) error {
	updates, err := collect(ctx, site, target.Query{All: true})
	for _, update := range updates {
		if update.View != nil {
			w.equal("the state that it shows", update.View.State, run.Running)
		}
	}
	return err
}

func judgeLiveRun(w *world, _ error) {
	w.equal("the state", w.look().State, run.Running)
	w.equal("released", w.isReleased(), false)
	w.wantStored(folder.Secrets())
}

func dieInQueue(w *world) {
	w.queue()
	w.loseNode()
}

func judgeDeadRun(w *world, _ error) {
	view := w.look()
	w.equal("the state", view.State, run.Failed)
	w.equal("the message", view.Message, "the node failed")
	w.wantNothingHeld()
}

func cancelRun(ctx context.Context, _ *world, site *target.Site) error { return site.Cancel(ctx, id) }

func judgeCancel(w *world, err error) {
	if err != nil {
		w.must(w.site.Cancel(w.ctx, id))
	}
	w.equal("released", w.isReleased(), true)
	w.equal("the state", w.look().State, run.Cancelled)
	w.wantNothingHeld()
}

func failWithMachines(w *world) {
	w.start()
	w.fake.Finish(w.t, id, 1)
}

// removeRun is what `sortie rm` asks of a target. It only warns if the machines cannot be freed.
func removeRun(ctx context.Context, _ *world, site *target.Site) error {
	_ = site.ReleaseAndWait(ctx, id, func() {})
	return site.Store().Delete(ctx, folder.Root())
}

func judgeRemove(w *world, err error) {
	if err != nil {
		w.must(removeRun(w.ctx, w, w.site))
	}
	w.wantNoRuns()
	w.wantNothingHeld()
}

func collectGarbage(ctx context.Context, _ *world, site *target.Site) error {
	_, err := site.GC(ctx, 0)
	return err
}

func judgeGC(w *world, _ error) {
	w.wantNeedsStored()
	w.gc(0)
	w.wantGone(unusedPack, unusedBlob)
	w.wantNeedsStored()
	w.wantQueued()
}

func collectOld(ctx context.Context, _ *world, site *target.Site) error {
	_, err := site.GC(ctx, 10*time.Minute)
	return err
}

func judgeUpload(w *world, _ error) { w.wantStored(unusedBlob) }

func buildRun(ctx context.Context, w *world, site *target.Site) error {
	defer w.killAgent()
	return site.RunAgent(ctx, w.stageBuild())
}

func loseMachine(w *world) {
	w.start()
	w.fake.SetStatus(id, run.Status{Phase: run.PhaseQueued, Requeues: 1})
}

// keepRun keeps a run that succeeds as soon as its lost machine is replaced.
func keepRun(ctx context.Context, w *world, site *target.Site) error {
	finish := sync.OnceFunc(func() { w.fake.Finish(w.t, id, 0) })
	w.fake.OnReplaceLost = func(string) { finish() }
	if err := site.RunAgent(ctx, w.submission(id).Plan); err != nil {
		return err
	}
	return ctx.Err()
}

func judgeKeptRun(w *world, err error) {
	if !w.has(folder.Result()) {
		w.equal("released before the end", w.isReleased(), false)
	}
	if err != nil { // Its machine starts it again.
		w.must(w.site.RunAgent(w.ctx, w.submission(id).Plan))
	}
	w.equal("released", w.isReleased(), true)
	w.equal("the state", w.look().State, run.Succeeded)
}
