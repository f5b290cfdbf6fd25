//go:build linux

package gce_test

import (
	"maps"
	"testing"

	"github.com/sortie/sortie/internal/backend/googlecloud/googletest"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/testenv"
)

// In these tests no machine can delete itself, so all is up to the client.

// collectGarbage ends the run, and checks that gc then frees all of it by its labels alone.
func (s *scene) collectGarbage() {
	s.T.Helper()
	s.Put(folder.Result(), run.Result{})
	_, err := s.DeleteStrays(s.ctx)
	testenv.Must(s.T, err)
	s.WantExisting()
}

func TestFaultInASubmitLeavesNothingBillingUnannounced(t *testing.T) {
	googletest.StrikeEveryCall(t, func(t *testing.T, strike googletest.Striker) {
		s := newScene(t, google.Settings{})
		s.proveOnBoot()
		request := s.stage()
		err := strike(s.Target, func() error {
			_, err := s.Submit(s.ctx, request)
			return err
		})

		if err == nil {
			s.WantExisting(first, second, keeper)
		} else if !problem.Has(err, problem.MachineLeft) {
			s.WantExisting()
		}
		s.collectGarbage()
	})
}

func TestFaultInAReplacementIsMadeGoodByTheNext(t *testing.T) {
	googletest.StrikeEveryCall(t, func(t *testing.T, strike googletest.Striker) {
		s := newScene(t, noKeeper)
		s.plan.Resume = &plan.Resume{MaxAttempts: 10}
		s.launch()
		s.delete(first)
		s.preemptSecond()
		_ = strike(s.Target, func() error { return s.ReplaceLost(s.ctx, []run.Key{key}) }) // A watcher tries again anyway.

		googletest.Settle()
		testenv.Must(t, s.mend(s.Backend))
		if states := s.Cloud.States(); !maps.Equal(states, map[string]string{first: "RUNNING", second: "ACTIVE"}) {
			t.Errorf("the machines are %v", states)
		}
		s.collectGarbage()
	})
}

func TestFaultInAReleaseIsReportedOrLeavesNothing(t *testing.T) {
	googletest.StrikeEveryCall(t, func(t *testing.T, strike googletest.Striker) {
		s := newScene(t, noKeeper)
		s.launch()
		if strike(s.Target, func() error { return s.Release(s.ctx, key) }) != nil {
			testenv.Must(t, s.Release(s.ctx, key))
		}
		s.WantExisting()
	})
}

func TestFaultInAGCSparesALiveRunAndIsMadeGoodByTheNext(t *testing.T) {
	googletest.StrikeEveryCall(t, func(t *testing.T, strike googletest.Striker) {
		s := newScene(t, noKeeper)
		s.launch()
		s.Cloud.AddIdleVM("sortie-removed-0", google.Labels(googletest.Root, "removed"))
		deleteStrays := func() error {
			_, err := s.DeleteStrays(s.ctx)
			return err
		}
		if strike(s.Target, deleteStrays) != nil {
			testenv.Must(t, deleteStrays())
		}
		s.WantExisting(first, second)
	})
}
