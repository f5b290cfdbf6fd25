//go:build unix

package target_test

import (
	"context"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/cache"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/storetest"
	"github.com/sortie/sortie/test/testenv"
)

// stageBuild leaves a run as a submit hands it to an agent. Its one input is a folder that is on the host.
func (w *world) stageBuild() *plan.Plan {
	root, _ := w.site.Dirs()
	w.put("data/table", "rows")
	sub := w.submission(id)
	sub.Plan.Target.Cache = string(root)
	sub.Plan.Roles[0].Inputs = []plan.Input{{Name: "data", Data: plan.Data{There: text.Raw(root.Path("data"))}}}
	w.stage(sub)
	w.must(store.PutJSON(w.ctx, w.fake.Store, folder.Request(), sub.Request))
	return sub.Plan
}

// killAgent makes an agent's claim that of a process which is gone, as this one would be by now.
func (w *world) killAgent() {
	var holder cache.Holder
	if store.GetJSON(w.ctx, w.fake.Store, folder.Builder(), &holder) != nil {
		return
	}
	holder.Process = process.Identity{}
	w.must(store.PutJSON(w.ctx, w.fake.Store, folder.Builder(), holder))
}

func TestAgentProvisionsAndThenQueuesOnce(t *testing.T) {
	inBubble(t, onHost, func(w *world) {
		p := w.stageBuild()
		w.fake.OnSubmit = func(string) { w.wantStored(folder.Supplies(0)) }
		w.must(w.site.RunAgent(w.ctx, p))
		w.must(w.site.RunAgent(w.ctx, p))
		w.wantJobs(1)
		w.equal("the state", w.look().State, run.Queued)
	})
}

func TestAgentRecordsWhyARunWasNeverQueued(t *testing.T) {
	for wantMessage, arrange := range map[string]func(w *world){
		"no such file":         func(w *world) { w.must(w.fake.Store.Delete(w.ctx, "data")) },
		"the platform refuses": func(w *world) { w.fake.Fail("Submit", errRefused) },
		"cancelled":            func(w *world) { w.put(folder.Cancel(), "") },
	} {
		inBubble(t, onHost, func(w *world) {
			p := w.stageBuild()
			arrange(w)
			w.must(w.site.RunAgent(w.ctx, p))
			w.wantJobs(0)
			w.wantStored(folder.Result())
			w.wantGone(folder.Secrets())
			w.contains("the message", w.look().Message, wantMessage)
		})
	}
}

func TestAgentStopsAJobThatWasCancelledOnItsWayToTheQueue(t *testing.T) {
	inBubble(t, onHost, func(w *world) {
		p := w.stageBuild()
		w.fake.OnSubmit = func(string) { w.put(folder.Cancel(), "") }
		w.must(w.site.RunAgent(w.ctx, p))
		w.equal("released", w.isReleased(), true)
	})
}

func TestRunIsPreparingWhileItsAgentLivesAndFailsWhenItIsKilled(t *testing.T) {
	inBubble(t, onHost, func(w *world) {
		w.stageBuild()
		w.pass(time.Hour)
		root, _ := w.site.Dirs()
		release, err := cache.Hold(w.ctx, root, folder.Builder())
		w.must(err)
		defer release()
		w.equal("the state", w.look().State, run.Preparing)

		w.killAgent()
		view := w.look()
		w.equal("the state", view.State, run.Failed)
		w.contains("the message", view.Message, "its build was killed")
	})
}

func TestAgentReplacesLostMachinesAndReleasesThemAtTheEnd(t *testing.T) {
	inBubble(t, onFleet, func(w *world) {
		w.start()
		w.fake.OnReplaceLost = func(string) { w.fake.SetStatus(id, run.Status{Phase: run.PhaseRunning}) }
		defer w.later(2*time.Minute,
			func() { w.fake.SetStatus(id, run.Status{Phase: run.PhaseQueued, Requeues: 1}) },
			func() {
				w.equal("released early", w.isReleased(), false)
				w.fake.Fail("Release", errRefused)
				w.fake.Finish(w.t, id, 0)
			},
			func() { w.fake.Fail("Release", nil) },
		)()
		w.must(w.site.RunAgent(w.ctx, w.submission(id).Plan))
		w.equal("the first call", w.fake.Calls()[slices.Index(w.fake.Calls(), "Submit")+1], "CheckRights")
		w.equal("replacements", w.countCalls("ReplaceLost"), 1)
		w.equal("released", w.isReleased(), true)
	})
}

func TestSingleLookReplacesNoMachine(t *testing.T) {
	inBubble(t, onFleet, func(w *world) {
		w.start()
		w.fake.SetStatus(id, run.Status{Phase: run.PhaseQueued, Requeues: 1})
		w.equal("the state", w.look().State, run.Queued)
		w.equal("replacements", w.countCalls("ReplaceLost"), 0)
	})
}

func TestAgentReleasesTheMachinesOfARemovedRun(t *testing.T) {
	inBubble(t, onFleet, func(w *world) {
		w.start()
		w.must(w.fake.Store.Delete(w.ctx, folder.Root()))
		w.must(w.site.RunAgent(w.ctx, w.submission(id).Plan))
		w.equal("released", w.isReleased(), true)
	})
}

func TestAgentWithoutRightsLeavesAtOnce(t *testing.T) {
	inBubble(t, onFleet, func(w *world) {
		w.start()
		w.fake.LacksRights = true
		w.must(w.site.RunAgent(w.ctx, w.submission(id).Plan))
		w.equal("queries", w.countCalls("Status"), 0)
	})
}

func TestAgentThatIsStoppedLeavesTheRunGoing(t *testing.T) {
	inBubble(t, onFleet, func(w *world) {
		w.start()
		ctx, stop := context.WithTimeout(w.ctx, time.Minute)
		defer stop()
		w.must(w.site.RunAgent(ctx, w.submission(id).Plan))
		w.equal("released", w.isReleased(), false)
		w.equal("the state", w.look().State, run.Running)
	})
}

// This one starts a real agent, as a process of its own. Its run fails to build, so that nothing is queued.
func TestSubmitHandsARunWithSuppliesToAnAgent(t *testing.T) {
	w := newWorld(t, onHost)
	root := dir.Store(filepath.Join(testenv.Dir(t, nil), "a root"))
	w.fake.Store = root
	w.site = w.open(&storetest.Injector{})
	sub := w.submission(id)
	sub.Plan.Roles[0].Inputs = []plan.Input{{Name: "data", Data: plan.Data{There: "/no/such/input"}}}

	receipt, err := w.site.Submit(w.ctx, sub)
	w.must(err)
	w.equal("the receipt", receipt, run.Receipt{})
	hasExited := backoff.Until(w.ctx, time.Minute, func() bool {
		holder, isAlive := cache.HolderOf(w.ctx, root, folder.Builder())
		return !isAlive && !holder.Process.Alive()
	})
	w.equal("the agent has exited", hasExited, true)
	w.contains("the message", w.look().Message, "/no/such/input")
}
