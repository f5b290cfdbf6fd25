package leader

import (
	"encoding/json"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/run/metrics"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/internal/store/journal"
	"github.com/sortie/sortie/test/testenv"
)

// train logs the loss of a model from one step up to another, and changes a file.
func (n *fakeNode) train(from, to int64) {
	batch := metrics.Batch{Name: "loss"}
	for step := from; step < to; step++ {
		batch.Steps = append(batch.Steps, step)
		batch.Values = append(batch.Values, 1/float64(step+1))
	}
	r := n.launcher.run
	writer, err := journal.NewWriter(r.store, r.folder.MetricsOf(n.attempt, n.Number), r.t.TempDir())
	if err == nil {
		err = errors.Join(json.NewEncoder(writer).Encode(batch), writer.Close())
	}
	testenv.Equal(r.t, "the error of logging", err, nil)
	n.done.Count = 1
}

func TestARunThatStartsOverIsEndedAndAHealthyOneIsNot(t *testing.T) {
	const (
		second = "attempt 2 started again at step 0; the script does not load its checkpoint"
		usedUp = "reached its time limit of 10m; that was the last of 5 attempts (resume.max_attempts)"
	)
	type steps struct{ from, to int64 }
	for name, c := range map[string]struct {
		attempts []steps
		notes    []string
		result   string
	}{
		"it never loads": {
			[]steps{{0, 20}, {0, 21}, {0, 20}},
			[]string{second},
			"reached its time limit of 10m; " +
				"attempt 3 started again at step 0; the script does not load its checkpoint, so the run ends here",
		},
		"it loads": {[]steps{{0, 20}, {20, 40}, {40, 60}, {60, 80}, {80, 99}}, nil, usedUp},
		"it is slow to reach its first checkpoint": {
			[]steps{{0, 20}, {0, 20}, {0, 30}, {25, 50}, {50, 75}},
			[]string{second, "attempt 3 started again"},
			usedUp,
		},
		"its later stages count from 0": {[]steps{{0, 20}, {20, 40}, {0, 20}, {0, 20}, {0, 20}}, nil, usedUp},
	} {
		inBubble(t, name, func(t *testing.T) {
			r := limited(t, host)
			r.plan.Resume = &plan.Resume{MaxAttempts: 5}
			r.lead(func(n *fakeNode) {
				n.start()
				n.train(c.attempts[n.attempt-1].from, c.attempts[n.attempt-1].to)
			})

			r.wantResult(run.ReasonTimeLimit, 124, c.result)
			r.wantNotes(c.notes...)
		})
	}
}

func TestAttemptsThatWereCutShortMayStartOver(t *testing.T) {
	for name, cut := range map[string]func(*fakeNode){
		"by a lost node": (*fakeNode).die,
		"by the job":     func(n *fakeNode) { n.send(link.Message{Kind: link.Requeued}) },
	} {
		inBubble(t, name, func(t *testing.T) {
			r := limited(t, host)
			r.plan.Resume = &plan.Resume{MaxAttempts: 5}
			r.lead(func(n *fakeNode) {
				n.start()
				n.train(0, 20)
				if n.attempt == 5 {
					n.exit(0, 0)
					return
				}
				cut(n)
			})
			r.wantResult(run.ReasonExited, 0, "")
		})
	}
}

func TestAJobThatRequeuesItselfIsNotPreempted(t *testing.T) {
	for name, c := range map[string]struct {
		act      func(*testRun, *fakeNode)
		message  string
		requeues int
	}{
		"when it likes": {
			func(_ *testRun, n *fakeNode) {
				n.send(link.Message{Kind: link.Requeued})
				n.exit(0, 0)
			},
			"the job requeued itself", 1,
		},
		"at the signal": {
			func(_ *testRun, n *fakeNode) {
				n.answerWarning(1)
				n.send(link.Message{Kind: link.Requeued})
			},
			"reached its time limit of 10m", 1,
		},
		"through the scheduler's own command": {
			func(r *testRun, n *fakeNode) {
				n.answerWarning(1)
				synctest.Wait()
				r.allocation.verdict = run.ReasonPreempted
				r.evict()
			},
			"reached its time limit of 10m", 0,
		},
	} {
		inBubble(t, name, func(t *testing.T) {
			r := limited(t, cluster)
			r.allocation.end = time.Now().Add(10 * time.Minute)
			r.allocation.requeueErr = nil
			r.lead(func(n *fakeNode) {
				n.start()
				c.act(r, n)
			})

			r.wantNoResult()
			testenv.Equal(t, "the outcome", *r.record().Current().Outcome(), run.Imposed(run.ReasonTimeLimit, "%s", c.message))
			testenv.Equal(t, "requeues", r.allocation.requeues, c.requeues)
		})
	}
}
