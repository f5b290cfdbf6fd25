package leader

import (
	"errors"
	"io/fs"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/internal/runner/node"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/test/testenv"
)

func TestSuccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRun(t, cloud, primary(role("learner", 1, 1)), role("actor", 1, 1))
		r.put(r.folder.Secrets(), "token")
		code := r.lead(func(n *fakeNode) {
			n.start()
			testenv.Equal(t, "starts that are stored ahead of any output", r.count(run.Started), 1)
			if n.Role.Primary {
				n.exit(0, 0)
				return
			}
			n.await(link.Stop)
			n.exit(0, 143)
		})

		testenv.Equal(t, "the exit code", code, 0)
		r.wantResult(run.ReasonExited, 0, "")
		testenv.Equal(t, "stopped processes", r.count(run.Stopped), 1)
		testenv.Equal(t, "whether the attempt is final", r.record().Current().IsFinal(), true)
		testenv.Equal(t, "whether the secrets are left", r.has(r.folder.Secrets()), false)

		var call node.Call
		testenv.Must(t, store.GetJSON(t.Context(), r.store, r.folder.Call(0), &call))
		testenv.Equal(t, "the call", strings.Join(call.Args, " "), "--run run --attempt 1 --leader leader:1 --eviction-grace 25s")
	})
}

func TestWithoutAPrimaryEveryProcessIsAwaited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRun(t, host, role("a", 1, 1), role("b", 1, 1))
		r.lead(func(n *fakeNode) {
			n.start()
			time.Sleep(time.Duration(n.Number) * time.Minute)
			n.exit(0, 3*n.Number)
		})
		r.wantResult(run.ReasonExited, 3, "b/0 on h1 exited with 3")
	})
}

func TestFirstFailureIsTheCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRun(t, host, primary(role("learner", 1, 1)), role("actor", 2, 1))
		code := r.lead(func(n *fakeNode) {
			n.start()
			if n.Number == 2 {
				n.exit(0, 42)
				return
			}
			n.await(link.Stop)
			n.exit(0, 1)
		})

		testenv.Equal(t, "the exit code", code, 42)
		r.wantResult(run.ReasonExited, 42, "actor/1 on h2 exited with 42; 2 other processes stopped as a consequence")
		testenv.Equal(t, "the cause", *r.record().Result.Cause, plan.Process{Role: "actor", Index: 1})
	})
}

func TestARestartDoesNotEndTheAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRun(t, host, role("main", 2, 1))
		r.lead(func(n *fakeNode) {
			n.start()
			if n.Number == 1 {
				n.report(run.Event{Kind: run.Restarted, Code: 5})
				time.Sleep(time.Second)
			}
			n.exit(0, 0)
		})

		r.wantResult(run.ReasonExited, 0, "")
		testenv.Equal(t, "the node that restarted", r.events(run.Restarted)[0].Node, 1)
	})
}

func TestRetriesAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRun(t, host)
		r.plan.Retries = 2
		r.lead(func(n *fakeNode) {
			n.start()
			n.exit(0, n.attempt)
		})

		r.wantResult(run.ReasonExited, 3, "exited with 3; no retries are left")
		r.wantNotes()
	})
}

func TestAFailedSetupIsNotRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRun(t, host)
		r.plan.Retries = 2
		r.lead(func(n *fakeNode) {
			n.arrive()
			n.send(link.Message{Kind: link.Failed, Outcome: run.Imposed(run.ReasonSetupFailed, "pip failed")})
		})

		r.wantResult(run.ReasonSetupFailed, 125, "pip failed")
		testenv.Equal(t, "attempts", len(r.record().Attempts), 1)
	})
}

func TestCancel(t *testing.T) {
	resuming := func(t *testing.T, traits plan.Traits) *testRun {
		r := newRun(t, traits)
		r.plan.Resume = &plan.Resume{Signal: "USR1", MaxAttempts: 5}
		r.plan.Retries = 3
		return r
	}
	inBubble(t, "in the queue", func(t *testing.T) {
		r := resuming(t, cluster)
		r.put(r.folder.Cancel(), "")
		testenv.Equal(t, "the exit code", r.lead(neverRuns), 130)
		r.wantResult(run.ReasonCancelled, 130, "cancelled")
	})
	inBubble(t, "with TERM", func(t *testing.T) {
		r := resuming(t, cluster)
		r.lead(func(n *fakeNode) {
			n.start()
			r.put(r.folder.Cancel(), "")
			r.evict()
			testenv.Equal(t, "whether it is to save first", n.await(link.Stop).Checkpoint, false)
		})
		r.wantResult(run.ReasonCancelled, 130, "cancelled")
	})
	inBubble(t, "through the store alone", func(t *testing.T) {
		r := resuming(t, cloud)
		r.lead(func(n *fakeNode) {
			n.start()
			r.put(r.folder.Cancel(), "it fell behind")
		})
		r.wantResult(run.ReasonCancelled, 130, "it fell behind")
	})
	inBubble(t, "between attempts", func(t *testing.T) {
		r := resuming(t, host)
		r.lead(func(n *fakeNode) {
			n.start()
			r.put(r.folder.Cancel(), "")
			n.exit(0, 1)
		})
		r.wantResult(run.ReasonCancelled, 130, "cancelled")
		testenv.Equal(t, "attempts", len(r.record().Attempts), 1)
	})
}

func TestTERM(t *testing.T) {
	inBubble(t, "ends a run on a host", func(t *testing.T) {
		r := newRun(t, host)
		r.lead(func(n *fakeNode) {
			n.start()
			r.evict()
			stop := n.await(link.Stop)
			testenv.Equal(t, "the grace", stop.Grace, 25*time.Second)
			testenv.Equal(t, "whether it is to save first", stop.Checkpoint, true)
		})
		r.wantResult(run.ReasonCancelled, 130, "its runner was sent TERM")
	})
	inBubble(t, "explains a kill just before it", func(t *testing.T) {
		r := newRun(t, cluster)
		r.allocation.verdict = run.ReasonPreempted
		r.put(r.folder.Secrets(), "token")
		r.lead(func(n *fakeNode) {
			n.start()
			n.exit(0, 143)
			time.AfterFunc(time.Second, r.evict)
		})
		r.wantNoResult()
		testenv.Equal(t, "the outcome", r.record().Current().Outcome().Message, "stopped by the scheduler (preempted)")
		testenv.Equal(t, "whether the secrets are left", r.has(r.folder.Secrets()), true)
	})
	inBubble(t, "does not undo an earlier success", func(t *testing.T) {
		r := newRun(t, cluster)
		r.lead(func(n *fakeNode) {
			succeed(n)
			time.Sleep(time.Second)
			r.evict()
		})
		r.wantResult(run.ReasonExited, 0, "")
	})
	inBubble(t, "from scancel takes the secrets along", func(t *testing.T) {
		r := newRun(t, cluster)
		r.allocation.verdict = run.ReasonCancelled
		r.put(r.folder.Secrets(), "token")
		r.lead(func(n *fakeNode) {
			n.start()
			r.evict()
		})
		r.wantNoResult()
		testenv.Equal(t, "whether the secrets are left", r.has(r.folder.Secrets()), false)
		testenv.Equal(t, "requeues", r.allocation.requeues, 0)
	})
}

func TestThePlatformExplainsAKill(t *testing.T) {
	for verdict, want := range map[run.Reason]run.Outcome{
		"":                    {Reason: run.ReasonExited, ExitCode: 137, Message: "exited with 137"},
		run.ReasonOutOfMemory: run.Imposed(run.ReasonOutOfMemory, "killed for using more memory than it asked for"),
		run.ReasonPreempted:   run.Imposed(run.ReasonPreempted, "stopped by the scheduler (preempted)"),
	} {
		inBubble(t, want.Message, func(t *testing.T) {
			r := newRun(t, cluster)
			r.allocation.verdict = verdict
			r.lead(func(n *fakeNode) {
				n.start()
				n.exit(0, 137)
			})
			r.wantResult(want.Reason, want.ExitCode, want.Message)
		})
	}
}

func TestAJobThatThePlatformStartsAgain(t *testing.T) {
	preempt := func(n *fakeNode) {
		n.start()
		n.launcher.run.evict()
	}
	inBubble(t, "resumes within its bound", func(t *testing.T) {
		r := newRun(t, cluster)
		r.plan.Resume = &plan.Resume{MaxAttempts: 2}
		r.lead(preempt)
		r.lead(preempt)
		r.wantNoResult()
		r.lead(neverRuns)
		r.wantResult(run.ReasonPreempted, 125, "it was preempted; that was the last of 2 attempts")
	})
	inBubble(t, "does not go on unasked", func(t *testing.T) {
		r := newRun(t, cloud)
		r.put(r.folder.Attempt(1), "")
		r.lead(neverRuns)
		r.wantResult(run.ReasonNodeLost, 125, "its node was lost")
	})
	inBubble(t, "writes the result that its last leader did not", func(t *testing.T) {
		r := newRun(t, cluster)
		r.lead(succeed)
		testenv.Must(t, r.store.Delete(t.Context(), r.folder.Result()))
		r.lead(neverRuns)
		r.wantResult(run.ReasonExited, 0, "")
		r.lead(neverRuns)
	})
}

func TestALeaderThatLosesAClaimStartsNothing(t *testing.T) {
	inBubble(t, "of the run", func(t *testing.T) {
		r := newRun(t, cluster)
		testenv.Must(t, store.CreateJSON(t.Context(), r.store, r.folder.Owner(), run.Owner{Native: "2"}))
		testenv.Equal(t, "the exit code", r.lead(neverRuns), 0)
		r.wantNoResult()
	})
	inBubble(t, "of an attempt", func(t *testing.T) {
		r := newRun(t, host)
		r.plan.Retries = 1
		_, err := r.leadThrough(r.store, func(n *fakeNode) {
			testenv.Equal(t, "the attempt", n.attempt, 1)
			n.start()
			r.put(r.folder.Attempt(2), "")
			n.exit(0, 1)
		})
		testenv.Equal(t, "whether the claim was taken", errors.Is(err, fs.ErrExist), true)
		r.wantNoResult()
	})
}
