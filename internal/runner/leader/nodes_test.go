package leader

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/test/testenv"
)

func TestALostNode(t *testing.T) {
	secondDies := func(n *fakeNode) {
		n.start()
		if n.attempt > 1 {
			n.exit(0, 0)
		} else if n.Number == 1 {
			n.die()
		}
	}
	inBubble(t, "ends the run", func(t *testing.T) {
		r := newRun(t, host, role("main", 2, 1))
		r.lead(secondDies)
		r.wantResult(run.ReasonNodeLost, 125, "lost node 1 of main on h1: its runner is gone")
	})
	inBubble(t, "ends only the attempt with resume", func(t *testing.T) {
		r := newRun(t, host, role("main", 2, 1))
		r.plan.Resume = &plan.Resume{MaxAttempts: 2}
		r.lead(secondDies)
		r.wantResult(run.ReasonExited, 0, "")
	})
	inBubble(t, "on Spot was preempted", func(t *testing.T) {
		r := newRun(t, cloud, role("main", 2, 1))
		r.plan.Roles[0].Resources.Spot = true
		r.lead(secondDies)
		r.wantResult(run.ReasonPreempted, 125,
			"node 1 of main was preempted (lost node 1 of main on h1: its runner is gone)")
	})
	inBubble(t, "may only have fallen silent", func(t *testing.T) {
		r := newRun(t, host)
		r.lead(func(n *fakeNode) {
			n.start()
			n.pipe.cut.Store(true)
		})
		r.wantResult(run.ReasonNodeLost, 125, "lost node 0 of main on h0: it stopped answering")
	})
	inBubble(t, "undoes a success that it has not saved", func(t *testing.T) {
		r := newRun(t, cloud)
		r.lead(func(n *fakeNode) {
			succeed(n)
			n.await(link.Stop)
			n.die()
		})
		r.wantResult(run.ReasonNodeLost, 125, "lost node 0 of main on h0: its runner is gone")
	})
	inBubble(t, "does not replace an earlier cause", func(t *testing.T) {
		r := newRun(t, cloud)
		r.lead(func(n *fakeNode) {
			n.start()
			n.exit(0, 1)
			n.await(link.Stop)
			n.die()
		})
		r.wantResult(run.ReasonExited, 1, "exited with 1")
		r.wantNotes("lost node 0 of main on h0 before it had saved")
	})
}

func TestANodeThatNeverArrives(t *testing.T) {
	// secondDoes returns a script in which node 1 does something else than arrive.
	secondDoes := func(instead func(*fakeNode)) func(*fakeNode) {
		return func(n *fakeNode) {
			if n.Number == 1 {
				instead(n)
			} else {
				n.start()
			}
		}
	}
	nothing := func(*fakeNode) {}

	inBubble(t, "is named", func(t *testing.T) {
		r := newRun(t, host, role("main", 2, 1))
		r.lead(secondDoes(nothing))
		r.wantResult(run.ReasonNodeLost, 125, "node 1 of main never arrived within 5m")
	})
	inBubble(t, "is not waited for once a runner has exited", func(t *testing.T) {
		r := newRun(t, host, role("main", 2, 1))
		r.lead(secondDoes(func(n *fakeNode) {
			time.Sleep(time.Second)
			n.launcher.exited(process.Exit{Code: 3})
		}))
		r.wantResult(run.ReasonNodeLost, 125,
			"node 1 of main never arrived; a runner exited with 3, and runs/run/launches/1/runner.log may say why")
	})
	inBubble(t, "may say why from outside its container", func(t *testing.T) {
		r := newRun(t, host, role("main", 2, 1))
		r.lead(secondDoes(func(n *fakeNode) {
			n.dial()
			n.send(link.Message{Kind: link.Failed, Node: 1, Outcome: run.Imposed(run.ReasonSetupFailed, "no image")})
		}))
		r.wantResult(run.ReasonSetupFailed, 125, "no image")
	})
	inBubble(t, "may say why through the store", func(t *testing.T) {
		r := newRun(t, cloud, role("main", 2, 1))
		r.lead(secondDoes(func(*fakeNode) { r.put(r.folder.JoinErrors(1)+"/1", "no route") }))
		r.wantResult(run.ReasonNodeLost, 125, "node 1 of main never arrived: no route")
	})
	inBubble(t, "in the cloud is not waited for twice", func(t *testing.T) {
		r := newRun(t, cloud, role("main", 2, 1))
		r.plan.Resume = &plan.Resume{MaxAttempts: 5}
		r.lead(nothing)
		r.wantResult(run.ReasonNodeLost, 125,
			"node 0 of main, node 1 of main never arrived within 35m (limits.queue and limits.arrival)")
		testenv.Equal(t, "whether the leader's own node was ended", r.interrupted, true)
	})
}

func TestANodeThatIsGettingItsSuppliesHasMoreTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRun(t, cloud, role("main", 2, 1))
		r.plan.Roles[0].Environment.Conda = "environment.yml"
		r.plan.Time = 10 * time.Minute // It counts only from when all have arrived.
		r.lead(func(n *fakeNode) {
			if n.Number == 1 {
				r.put(r.folder.Answer(1, 1), "")
				time.Sleep(time.Hour)
			}
			succeed(n)
		})
		r.wantResult(run.ReasonExited, 0, "")
	})
}

func TestTheRosterHasAddressesThatAllCanReach(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRun(t, cluster, role("main", 2, 1))
		r.lead(func(n *fakeNode) {
			members := n.arrive().Members
			testenv.Equal(t, "the addresses", members[0].IP+" "+members[1].IP, "10.0.0.100 10.0.0.1")
			n.boot()
			n.exit(0, 0)
		})
	})
}

func TestTheFirstNodeWithEachSetupGoesAloneInASharedFolder(t *testing.T) {
	for workspace, want := range map[string]string{
		plan.Shared:  "[0s 2m0s 1m0s 2m0s]",
		plan.PerNode: "[0s 0s 0s 0s]",
	} {
		inBubble(t, workspace, func(t *testing.T) {
			r := newRun(t, host, role("a", 2, 1), role("b", 2, 1))
			r.plan.Workspace = workspace
			r.plan.Roles[0].Setup.Steps = []text.Raw{"make a"}
			r.plan.Roles[1].Setup.Steps = []text.Raw{"make b"}
			began := time.Now()
			admitted := make([]time.Duration, 4)
			r.lead(func(n *fakeNode) {
				n.arrive()
				admitted[n.Number] = time.Since(began)
				time.Sleep(time.Minute)
				n.boot()
				n.exit(0, 0)
			})
			testenv.Equal(t, "when each was admitted", fmt.Sprint(admitted), want)
		})
	}
}

func TestRayBootsItsHeadFirstAndOneWorkerToAHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRun(t, host, role("ray", 4, 1), role("other", 1, 1))
		r.plan.Roles[0].Framework = plan.Ray
		began := time.Now()
		told := make([]time.Duration, 5)
		r.lead(func(n *fakeNode) {
			n.host = []string{"a", "b", "b", "c", "a"}[n.Number]
			n.arrive()
			n.reply(link.Ready, link.Boot)
			told[n.Number] = time.Since(began)
			time.Sleep(time.Minute)
			n.reply(link.Booted, link.Start)
			n.exit(0, 0)
		})
		testenv.Equal(t, "when each was told to boot", fmt.Sprint(told), "[0s 1m0s 2m0s 1m0s 0s]")
	})
}
