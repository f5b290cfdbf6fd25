package leader

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/test/testenv"
)

func TestSchedule(t *testing.T) {
	const s, m, h = time.Second, time.Minute, time.Hour
	signal := func(grace time.Duration) *plan.Resume { return &plan.Resume{Signal: "USR1", Grace: grace} }
	for name, c := range map[string]struct {
		traits      plan.Traits
		limit, left time.Duration
		resume      *plan.Resume
		want        schedule
	}{
		"on a host":                     {host, h, 0, nil, schedule{0, h}},
		"a cluster keeps its own time":  {cluster, h, 0, nil, schedule{}},
		"finer than its minutes":        {cluster, 90 * s, 0, nil, schedule{0, 90 * s}},
		"time is left to save":          {cluster, 3 * h, 3 * h, signal(0), schedule{3*h - 5*m, 3*h - 3*m}},
		"the lead scales to the limit":  {cluster, 2 * m, 2 * m, signal(0), schedule{82500 * time.Millisecond, 110 * s}},
		"a grace over the site's limit": {cluster, 0, 2 * m, signal(2 * m), schedule{11 * s, 110 * s}},
		"a bucket takes time to fill":   {cloud, h, h + 10*m, nil, schedule{0, 55 * m}},
		"no signal is named":            {host, h, 0, &plan.Resume{}, schedule{0, h}},
		"no limit":                      {host, 0, 0, signal(0), schedule{}},
	} {
		p := &plan.Plan{Target: plan.Target{Traits: c.traits}, Time: c.limit, Resume: c.resume}
		if got := scheduleFor(p, c.left); got != c.want {
			t.Errorf("%s: %v, want %v", name, got, c.want)
		}
	}
}

// limited returns a run that has ten minutes, and is signalled two minutes before their end.
func limited(t *testing.T, traits plan.Traits, roles ...plan.Role) *testRun {
	r := newRun(t, traits, roles...)
	r.plan.Time = 10 * time.Minute
	r.plan.Resume = &plan.Resume{Signal: "USR1", MaxAttempts: 2}
	return r
}

func TestTimeLimitEndsARunThatDoesNotResume(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRun(t, host)
		r.plan.Time = 10 * time.Minute
		began := time.Now()
		r.lead(func(n *fakeNode) { n.start() })

		r.wantResult(run.ReasonTimeLimit, 124, "reached its time limit of 10m")
		testenv.Equal(t, "the time taken", time.Since(began), 10*time.Minute)
	})
}

func TestExitAfterTheSignalMeansSavedAndTheRunResumes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := limited(t, host)
		began := time.Now()
		r.lead(func(n *fakeNode) {
			n.start()
			if n.attempt == 1 {
				n.answerWarning(1)
				n.done.Count = 1
			}
			n.exit(0, 0)
		})

		r.wantResult(run.ReasonExited, 0, "")
		testenv.Equal(t, "the first outcome", r.record().Attempts[0].Outcome().Reason, run.ReasonTimeLimit)
		testenv.Equal(t, "the time taken", time.Since(began), 8*time.Minute)
		r.wantNotes()
	})
}

func TestResumeIsBoundedAndWarnsOfNoProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := limited(t, host)
		r.lead(func(n *fakeNode) {
			n.start()
			n.answerWarning(0)
			testenv.Equal(t, "the time to finish a file", n.await(link.Stop).Finish, time.Minute)
		})

		r.wantResult(run.ReasonTimeLimit, 124,
			"reached its time limit of 10m; that was the last of 2 attempts (resume.max_attempts)")
		r.wantNotes("no process catches USR1", "attempt 1 changed no file", "no process catches USR1")
	})
}

func TestFailureAfterTheSignalDoesNotStopThoseThatStillSave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := limited(t, host, role("main", 2, 1))
		r.plan.Resume.MaxAttempts = 1
		r.lead(func(n *fakeNode) {
			n.start()
			if n.Number == 0 {
				n.await(link.Warn)
				n.exit(0, 138) // It overtakes the node's answer.
				n.send(link.Message{Kind: link.Warned, Count: 1})
				return
			}
			n.answerWarning(1)
			time.Sleep(time.Minute)
			testenv.Equal(t, "orders while it saves", len(n.orders), 0)
			n.send(link.Message{Kind: link.Paused})
		})

		testenv.Equal(t, "the reason", r.record().Result.Reason, run.ReasonTimeLimit)
		testenv.Equal(t, "stopped processes", r.count(run.Stopped), 1)
	})
}

func TestAJobThatSaysItIsFinishedIsNotResumed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := limited(t, host)
		r.lead(func(n *fakeNode) {
			n.start()
			n.answerWarning(1)
			n.send(link.Message{Kind: link.Finished})
			n.await(link.Finished)
			n.send(link.Message{Kind: link.Paused})
			n.await(link.Finished) // The script that was held goes on.
			n.exit(0, 0)
		})

		r.wantResult(run.ReasonExited, 0, "")
		testenv.Equal(t, "attempts", len(r.record().Attempts), 1)
	})
}

func TestFailureAfterTheSignalCountsOnceTheJobIsFinished(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := limited(t, host, role("main", 1, 2))
		r.lead(func(n *fakeNode) {
			n.start()
			n.answerWarning(2)
			n.exit(1, 7)
			n.send(link.Message{Kind: link.Finished})
		})
		testenv.Equal(t, "the exit code", r.record().Result.ExitCode, 7)
	})
}

func TestAClusterRequeuesAJobAtItsLimit(t *testing.T) {
	for name, c := range map[string]struct {
		requeueErr error
		requeues   int
		result     string
	}{
		"requeued": {nil, 1, ""},
		"refused": {errors.New("denied"), 3, "reached its time limit of 10m, and could not be requeued (denied); " +
			"`sortie rerun --resume` goes on from here"},
	} {
		inBubble(t, name, func(t *testing.T) {
			r := limited(t, cluster)
			r.allocation.end = time.Now().Add(10 * time.Minute)
			r.allocation.requeueErr = c.requeueErr
			r.lead(func(n *fakeNode) { n.start() })

			testenv.Equal(t, "requeues", r.allocation.requeues, c.requeues)
			if c.result == "" {
				r.wantNoResult()
			} else {
				r.wantResult(run.ReasonTimeLimit, 124, c.result)
			}
		})
	}
}

func TestAJobThatOverrunsItsLimitWhileStoppingIsStillRequeued(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := limited(t, cluster)
		r.allocation.end = time.Now().Add(10 * time.Minute)
		r.allocation.requeueErr = nil
		r.allocation.verdict = run.ReasonTimeLimit
		r.lead(func(n *fakeNode) {
			n.start()
			n.await(link.Stop)
			time.Sleep(30 * time.Second)
			r.evict()
		})

		r.wantNoResult()
		testenv.Equal(t, "requeues", r.allocation.requeues, 1)
	})
}

func TestThePlansLimitStandsInForAnEndThatCannotBeLearned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := limited(t, cluster)
		r.plan.Resume = &plan.Resume{MaxAttempts: 1}
		r.allocation.endErr = errors.New("no answer")
		r.lead(func(n *fakeNode) { n.start() })

		testenv.Equal(t, "the reason", r.record().Result.Reason, run.ReasonTimeLimit)
		r.wantNotes("cannot learn when the allocation ends: no answer")
	})
}
