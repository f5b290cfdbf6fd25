//go:build linux

package gce_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/backend/gce"
	"github.com/sortie/sortie/internal/backend/googlecloud/googletest"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/fakegoogle"
	"github.com/sortie/sortie/test/testenv"
)

func TestStatus(t *testing.T) {
	play(t, "from the submit to the start", noKeeper, func(_ *testing.T, s *scene) {
		s.wantStatus(run.PhaseAbsent, "", "")
		s.Cloud.Set(func(c *fakegoogle.Settings) { c.TPUs = 0 })
		s.launch()
		s.wantStatus(run.PhaseQueued, "", "waiting for capacity for 1 TPU, for up to 30m")
		s.Cloud.Set(func(c *fakegoogle.Settings) { c.TPUs = 1 })
		googletest.Settle()
		s.wantStatus(run.PhaseQueued, "", "up and billed")
		s.record(started)
		s.wantStatus(run.PhaseRunning, "", "")
	})
	play(t, "no capacity comes", noKeeper, func(_ *testing.T, s *scene) {
		s.plan.Limits.Queue = 3 * time.Second
		s.Cloud.Set(func(c *fakegoogle.Settings) { c.TPUs = 0 })
		s.launch()
		s.wantStatus(run.PhaseEnded, run.ReasonSetupFailed, "no capacity came within 3s (limits.queue)")
	})
	play(t, "the submit was killed", noKeeper, func(_ *testing.T, s *scene) {
		s.Put(folder.Request(), s.stage())
		s.wantStatus(run.PhaseEnded, run.ReasonCancelled, "the submit was interrupted")
	})
	play(t, "the submit is still at work", google.Settings{}, func(_ *testing.T, s *scene) {
		request := s.stage()
		ctx, cancel := context.WithCancel(s.ctx)
		var submit sync.WaitGroup
		defer submit.Wait()
		defer cancel()
		submit.Go(func() { _, _ = s.Submit(ctx, request) }) // It waits for a keeper that never answers.
		googletest.Settle()
		s.wantStatus(run.PhaseUnknown, "", "")
	})
	for name, leader := range map[string]plan.Resources{"VM": {}, "TPU": {TPU: "v2-8"}} {
		play(t, "a "+name+" stays silent by Google's clock", noKeeper, func(_ *testing.T, s *scene) {
			s.plan.Roles[0].Resources = leader
			s.launch()
			s.wantStatus(run.PhaseQueued, "", "up and billed")
			s.Cloud.Set(func(c *fakegoogle.Settings) { c.Ahead = 13 * time.Minute })
			s.wantStatus(run.PhaseQueued, "", "up and billed")
			s.Cloud.Set(func(c *fakegoogle.Settings) { c.Ahead = 15 * time.Minute })
			s.wantStatus(run.PhaseEnded, "", "the "+name+" "+first+" never reached gs://runs/sortie")
		})
	}
	play(t, "the leader turns itself off, and is not replaced", noKeeper, func(t *testing.T, s *scene) {
		s.plan.Resume = &plan.Resume{MaxAttempts: 10}
		s.launch()
		s.Cloud.PowerOff(first)
		googletest.Settle()
		testenv.Must(t, s.ReplaceLost(s.ctx, []run.Key{key}))
		s.WantExisting(first, second)
		s.wantStatus(run.PhaseEnded, "", "no route to Google")
	})
	play(t, "a machine leaves its log and goes", noKeeper, func(t *testing.T, s *scene) {
		s.launch()
		s.Cloud.AddBucket("runs", fakegoogle.Number, map[string]string{"sortie/" + folder.Launch() + "/boot/" + first: "broken"})
		s.delete(first)
		s.wantStatus(run.PhaseEnded, "", "the VM "+first+" could not start it")
		if log, err := s.Log(s.ctx, key); log != "broken" || err != nil {
			t.Errorf("its log is %q, %v", log, err)
		}
	})
	play(t, "a follower goes, and then the leader", noKeeper, func(_ *testing.T, s *scene) {
		s.launch()
		s.record(started)
		s.preemptSecond()
		s.wantStatus(run.PhaseRunning, "", "")
		s.delete(first)
		s.wantStatus(run.PhaseEnded, run.ReasonNodeLost, first+" is gone; with `resume: true` it would be replaced")
	})
	play(t, "each worker of a sweep gets its machines", noKeeper, func(_ *testing.T, s *scene) {
		s.plan.Roles = s.plan.Roles[:1]
		s.plan.Sweep = &plan.Sweep{Trials: 2, Parallel: 2}
		s.launch()
		s.WantExisting(first, second)
	})
}

// newResuming returns a run that resumes, and whose first attempt has ended with the loss of its TPU.
func newResuming(t *testing.T, maxAttempts int) *scene {
	s := newScene(t, noKeeper)
	s.plan.Resume = &plan.Resume{MaxAttempts: maxAttempts}
	s.launch()
	s.record(started, preempted)
	s.preemptSecond()
	return s
}

// mend takes the two steps that replace a TPU: it frees the name, and asks again.
func (s *scene) mend(b *gce.Backend) error {
	testenv.Must(s.T, b.ReplaceLost(s.ctx, []run.Key{key}))
	googletest.Settle()
	defer googletest.Settle()
	return b.ReplaceLost(s.ctx, []run.Key{key})
}

func TestPreemptedMachineIsReplacedAsOftenAsThePlanAllows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newResuming(t, 2)
		s.wantStatus(run.PhaseQueued, "", "the TPU "+second+" is gone, and is replaced while `sortie wait` runs")
		testenv.Must(t, s.mend(s.Backend))
		s.wantStatus(run.PhaseRunning, "", "")

		s.preemptSecond()
		testenv.Must(t, s.mend(s.Backend))
		s.wantStatus(run.PhaseEnded, run.ReasonPreempted, "was preempted; it has been replaced 1 time (resume.max_attempts)")
		if asked := s.count("queuedResources.create"); asked != 2 {
			t.Errorf("it asked for %d TPUs", asked)
		}
	})
}

func TestRunThatIsOverIsNotMended(t *testing.T) {
	for _, mark := range []string{folder.Cancel(), folder.Result()} {
		synctest.Test(t, func(t *testing.T) {
			s := newResuming(t, 10)
			s.delete(first)
			s.Put(mark, run.Result{})
			testenv.Must(t, s.mend(s.Backend))
			s.WantExisting(second)
		})
	}
}

func TestShortageThatAnotherWatcherHasEndedIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newResuming(t, 10)
		s.Cloud.Set(func(c *fakegoogle.Settings) { c.Quotas["TPUS"] = 0 })
		googletest.WantProblems(t, problem.From(s.mend(s.Backend)), "cloud-quota")
		s.wantStatus(run.PhaseQueued, "", "is replaced")
		time.Sleep(s.plan.QueueLimit())
		s.wantStatus(run.PhaseEnded, run.ReasonPreempted, "for 30m, could not get the TPU")

		s.Cloud.Set(func(c *fakegoogle.Settings) { c.Quotas = nil })
		testenv.Must(t, s.mend(s.open(s.Store)))
		s.delete(second)
		s.wantStatus(run.PhaseQueued, "", "is replaced")
	})
}
