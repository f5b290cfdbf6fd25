package leader

import (
	"context"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/test/testenv"
)

// A forewarned allocation is told after an hour that it has two more minutes.
type forewarned struct{ *fakeAllocation }

func (a forewarned) AwaitPreemption(ctx context.Context) bool {
	if backoff.Sleep(ctx, time.Hour) != nil {
		return false
	}
	a.end = time.Now().Add(2 * time.Minute)
	return true
}

// leadUntilPreempted returns how long after the announcement the job was requeued.
func leadUntilPreempted(t *testing.T, signal string, script func(*fakeNode)) time.Duration {
	r := newRun(t, cluster)
	r.plan.Resume = &plan.Resume{Signal: signal, MaxAttempts: 2}
	r.allocation.requeueErr = nil
	testenv.Must(t, store.PutJSON(t.Context(), r.store, r.folder.Plan(), r.plan))

	began := time.Now()
	l := newLeader(t.Context(), Config{Store: r.store, Plan: r.plan, Allocation: forewarned{r.allocation}})
	l.newLauncher = func(Config, resources) launcher { return &fakeLauncher{run: r, script: script} }
	_, err := l.lead()
	testenv.Must(t, err)

	r.wantNoResult()
	testenv.Equal(t, "the reason", r.record().Attempts[0].Outcome().Reason, run.ReasonPreempted)
	testenv.Equal(t, "requeues", r.allocation.requeues, 1)
	return time.Since(began) - time.Hour
}

func TestAnAnnouncedPreemptionIsUsedForSaving(t *testing.T) {
	inBubble(t, "a job that saves", func(t *testing.T) {
		took := leadUntilPreempted(t, "USR1", func(n *fakeNode) {
			n.start()
			n.answerWarning(1)
			time.Sleep(90 * time.Second)
			n.exit(0, 0)
		})
		testenv.Equal(t, "the time taken", took, 90*time.Second)
	})

	inBubble(t, "a job that goes on", func(t *testing.T) {
		took := leadUntilPreempted(t, "USR1", func(n *fakeNode) {
			n.start()
			n.answerWarning(1)
			testenv.Equal(t, "the grace", n.await(link.Stop).Grace, 10*time.Second)
		})
		testenv.Equal(t, "the time taken", took, 100*time.Second+lagAfterFailure)
	})

	inBubble(t, "a job with no signal", func(t *testing.T) {
		took := leadUntilPreempted(t, "", func(n *fakeNode) {
			n.start()
			testenv.Equal(t, "the grace", n.await(link.Stop).Grace, 100*time.Second)
		})
		testenv.Equal(t, "the time taken", took, lagAfterFailure)
	})
}
