package target_test

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/env/provision"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/storetest"
	"github.com/sortie/sortie/internal/target"
)

var hostOnly = []string{onHost}

func TestRunWaitsAcrossAttemptsAndThenStartsFromTheFiles(t *testing.T) {
	onChains(t, hostAndFleet, func(c *chainWorld) {
		first := c.after(prep)
		first.Plan.Retries = 1
		c.submit(first)
		c.submit(c.from(train, prep))
		if !c.config.Traits.HasHost() {
			c.startAgent(train) // It is the keeper.
		}

		c.fake.Start(c.t, prep)
		c.fake.Emit(c.t, prep, run.Event{Kind: run.Ended, Outcome: &run.Outcome{Reason: run.ReasonExited, ExitCode: 1}})
		c.settle()
		c.wantJobs(0)
		view := c.look()
		c.equal("the state", view.State, run.Queued)
		c.equal("the message", view.Message, "waiting for run "+prep+" (prep)")
		c.equal("made from", view.MadeFrom, []run.EarlierView{{ID: prep, Name: "prep", From: true, Awaited: true}})

		c.writeModel()
		c.play(prep, 0)
		c.wantJobs(1)
		c.equal("has the model", c.hasModel(train), true)
		c.wantGone(folder.Variables())
	})
}

func TestFailureEndsTheRestOfAChainWithoutRunning(t *testing.T) {
	onChains(t, hostOnly, func(c *chainWorld) {
		c.submit(c.after(prep))
		c.submit(c.after(train, prep))
		c.submit(c.from(eval, train))
		c.play(prep, 1)

		c.equal("all jobs", len(c.fake.Jobs("")), 1)
		c.equal("train", c.viewOf(train).Message, "not started, since run "+prep+" (prep) failed")
		last := c.viewOf(eval)
		c.equal("the state", last.State, run.Cancelled)
		c.equal("eval", last.Message, "not started, since run "+train+" (train) never started: run "+prep+" (prep) failed")
		c.wantGone(folder.Secrets(), folder.Variables())
	})
}

func TestCancelEndsAWaitingRunAndThoseAfterIt(t *testing.T) {
	onChains(t, hostOnly, func(c *chainWorld) {
		c.submit(c.after(prep))
		c.submit(c.after(train, prep))
		c.submit(c.after(eval, train))
		c.must(c.site.Cancel(c.ctx, train))
		c.settle()
		c.equal("eval", c.viewOf(eval).Message, "not started, since run "+train+" (train) was cancelled")
		c.equal("prep", c.viewOf(prep).State, run.Queued)

		c.play(prep, 0)
		c.equal("all jobs", len(c.fake.Jobs("")), 1)
	})
}

func TestWaitOutlastsARestartAndTheNextLookStartsAnAgent(t *testing.T) {
	onChains(t, hostOnly, func(c *chainWorld) {
		c.t.Setenv("CHOSEN", "at the submit")
		c.site = c.wire(c.open(&storetest.Injector{}))
		c.submit(c.after(prep))
		c.submit(c.after(train, prep))
		c.submit(c.after(eval, train))
		c.settle()
		c.shutDown()
		c.pass(24 * time.Hour)
		c.play(prep, 0)
		c.wantJobs(0)

		// A look at the last run is enough, since its agent looks at the one before.
		c.t.Setenv("CHOSEN", "in another shell")
		c.site = c.wire(c.open(&storetest.Injector{}))
		c.equal("the state", c.viewOf(eval).State, run.Queued)
		c.settle()
		c.wantJobs(1)
		// Two looks may each start an agent before either has the lease, so it is the leases that are counted.
		for _, id := range []string{train, eval} {
			leases, err := store.Entries(c.ctx, c.fake.Store, run.Folder(id).Agents())
			c.must(err)
			c.equal("the leases of "+runNames[id], len(leases), 2)
		}
		c.equal("agents were started again", len(c.agentHosts) >= 4, true)
		for _, host := range c.agentHosts[2:] {
			c.equal("the job's variable", host.Env["CHOSEN"], "at the submit")
		}
	})
}

func TestWaitingRunOutlastsASchedulerThatIsDown(t *testing.T) {
	onChains(t, hostOnly, func(c *chainWorld) {
		c.submit(c.after(prep))
		c.submit(c.after(train, prep))
		c.fake.Fail("Submit", backend.ErrUnknownOutcome)
		c.play(prep, 0)
		time.Sleep(time.Minute)
		c.equal("the state", c.look().State, run.Queued)

		// A refusal ends it, although a request may have been sent before.
		c.fake.Fail("Submit", errRefused)
		time.Sleep(3 * time.Minute)
		c.equal("the state", c.look().State, run.Failed)
		c.contains("the message", c.look().Message, "the platform refuses")
	})
}

func TestWithoutAnAgentOnlyAFollowStartsAChain(t *testing.T) {
	onChains(t, []string{onCloud}, func(c *chainWorld) {
		c.submit(c.after(prep))
		c.submit(c.after(train, prep))
		c.submit(c.after(eval, train))
		c.play(prep, 0)
		c.equal("the state", c.look().State, run.Queued)
		c.settle()
		c.wantJobs(0)

		c.wait(eval)
		c.wait(eval)
		c.settle()
		c.wantJobs(1)
		c.play(train, 0)
		c.equal("jobs of eval", len(c.fake.Jobs(eval)), 1)
	})
}

func TestRunThatHasEndedNeedsNoAgent(t *testing.T) {
	onChains(t, allKinds, func(c *chainWorld) {
		c.submit(c.after(prep))
		c.writeModel()
		c.play(prep, 1)

		sub := c.from(train, prep)
		sub.Plan.After[0].HadEnded = true
		sub.Plan.After[0].AnyEnd = true
		c.submit(sub)
		c.wantJobs(1)
		c.equal("has the model", c.hasModel(train), true)

		sub = c.after(eval, prep)
		sub.Plan.After[0].HadEnded = true
		c.submit(sub)
		c.equal("the blocker", c.viewOf(eval).BlockedBy, &run.Blocker{ID: prep, Name: "prep", Fault: "failed"})
		c.equal("agents", len(c.agentHosts), 0)
	})
}

// withInput returns the submission of a run that reads a path of prep's.
func (c *chainWorld) withInput(id string, data plan.Data) target.Submission {
	sub := c.after(id, prep)
	_, cache := c.site.Dirs()
	sub.Plan.Target.Cache = string(cache)
	data.Run = prep
	sub.Plan.Roles[0].Inputs = []plan.Input{{Name: "data", Data: data}}
	return sub
}

func TestInputIsTheEarlierRunsOwnFileMadeReadOnly(t *testing.T) {
	onChains(t, hostOnly, func(c *chainWorld) {
		c.submit(c.after(prep))
		c.submit(c.withInput(train, plan.Data{Path: "outputs/model"}))
		c.submit(c.withInput(eval, plan.Data{Path: "no/such"}))
		c.writeModel()
		c.play(prep, 0)

		c.wantJobs(1)
		p := c.planOf(train)
		supplies, err := provision.Read(c.ctx, c.fake.Store, p, p.Nodes()[0])
		c.must(err)
		c.contains("the input", string(supplies.Inputs["data"]), run.Folder(prep).Key("outputs/model"))
		info, err := os.Stat(string(supplies.Inputs["data"]))
		c.must(err)
		c.equal("its write bits", info.Mode()&0o222, os.FileMode(0))

		c.equal("jobs of eval", len(c.fake.Jobs(eval)), 0)
		c.contains("the message", c.viewOf(eval).Message, "run "+prep+" has made no no/such")
	})
}

func TestSubmitRefusesAnInputThatAnEndedRunLacks(t *testing.T) {
	onChains(t, []string{onHost, onCloud}, func(c *chainWorld) {
		c.submit(c.after(prep))
		c.writeModel()
		c.play(prep, 0)
		sub := c.withInput(train, plan.Data{Path: "outputs/mod"})
		sub.Plan.After[0].HadEnded = true
		_, err := c.site.Submit(c.ctx, sub)
		c.wantProblem(err, problem.FileNotFound)
		c.wantGone(folder.Plan())
	})
}

// TestInjectedFaultsInAChain strikes each call of an agent that waits, and of one that notifies.
func TestInjectedFaultsInAChain(t *testing.T) {
	var c *chainWorld
	runAgent := func(ctx context.Context, _ *world, site *target.Site) error {
		return c.wire(site).RunAgent(ctx, c.planOf(train))
	}
	// runNextAgent is the agent that a look, or a machine's restart, starts after the first is gone.
	runNextAgent := func() {
		c.killLeaseHolder(train)
		c.must(c.site.RunAgent(c.ctx, c.planOf(train)))
	}

	// awaitEnd arranges a run that waits for one which ends just after the agent has started.
	var hasEnded func()
	awaitEnd := func(exitCode int) func(*world) {
		return func(w *world) {
			c = newChainWorld(w)
			c.submit(c.after(prep))
			c.submit(c.from(train, prep))
			c.fake.Start(c.t, prep)
			c.fake.OnSubmit = func(string) {
				c.wantStored(run.Folder(prep).Result())
				c.equal("has the model when it is queued", c.hasModel(train), true)
				c.fake.Start(c.t, train)
				c.fake.Finish(c.t, train, 0)
			}
			hasEnded = c.later(5*time.Millisecond, func() {
				c.writeModel()
				c.fake.Finish(c.t, prep, exitCode)
			})
		}
	}

	judgeStarted := func(*world, error) {
		hasEnded()
		runNextAgent()
		if view := c.look(); view.State == run.Failed { // The fault was a refusal of the submit itself.
			c.contains("the message", view.Message, storetest.ErrInjected.Error())
			c.wantJobs(0)
			return
		}
		c.wantJobs(1)
	}
	judgeBlocked := func(*world, error) {
		hasEnded()
		runNextAgent()
		c.wantJobs(0)
		c.equal("the state", c.look().State, run.Cancelled)
	}

	failAndOweNotice := func(w *world) {
		c = newChainWorld(w)
		c.submit(notifying(c.after(train)))
		c.play(train, 1)
	}
	judgeNotice := func(*world, error) {
		wasClaimed := c.has(folder.Notices() + "/ended.1")
		sentBefore := len(c.told())
		runNextAgent()
		if !wasClaimed || sentBefore > 0 { // A crash between the claim and the POST loses the notice.
			c.equal("the notices", c.told(), []string{"train failed"})
		}
		c.equal("the exit code", *c.look().ExitCode, 1)
		c.wantGone(folder.Webhook())
	}

	for _, s := range []scenario{
		{name: "waiting agent", kinds: hostAndFleet, arrange: awaitEnd(0), act: runAgent, judge: judgeStarted},
		{name: "blocked agent", kinds: []string{onFleet}, arrange: awaitEnd(1), act: runAgent, judge: judgeBlocked},
		{name: "notifying agent", kinds: hostOnly, arrange: failAndOweNotice, act: runAgent, judge: judgeNotice},
	} {
		t.Run(s.name, func(t *testing.T) {
			for _, kind := range s.kinds {
				s.strikeEveryCall(t, kind, map[string]bool{})
			}
		})
	}
}
