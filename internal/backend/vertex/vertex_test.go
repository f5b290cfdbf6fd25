//go:build linux

package vertex_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/backend/backendtest"
	"github.com/sortie/sortie/internal/backend/googlecloud/googletest"
	"github.com/sortie/sortie/internal/backend/vertex"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/fakegoogle"
	"github.com/sortie/sortie/test/testenv"
)

var key = run.Key{Run: googletest.RunID}

// A scene is a run of one GPU, unless a test changes its plan.
type scene struct {
	*googletest.Target
	*vertex.Backend
	ctx  context.Context
	plan *plan.Plan
}

func newScene(t *testing.T, settings google.Settings) *scene {
	s := &scene{Target: googletest.NewTarget(t, vertex.Kind, settings), ctx: t.Context()}
	s.Backend = vertex.Kind.Open(s.Config, s.Store, nil).(*vertex.Backend)
	s.plan = s.Plan(googletest.Role("main", 1, plan.Resources{GPUs: 1}))
	return s
}

func play(t *testing.T, name string, settings google.Settings, test func(t *testing.T, s *scene)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(t, newScene(t, settings)) })
	})
}

func (s *scene) submit() (run.Key, error) {
	request, _ := s.Draft(s.plan, key)
	receipt, err := s.Submit(s.ctx, request)
	return run.Key{Run: key.Run, Native: receipt.Native}, err
}

func (s *scene) phase(k run.Key) run.Phase {
	statuses, err := s.Status(s.ctx, []run.Key{k})
	testenv.Must(s.T, err)
	return statuses[k].Phase
}

func TestConformance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, google.Settings{})
		s.RunOnBoot()
		backendtest.Run(t, s.Backend, s.Store, *s.plan)
	})
}

func TestGoldenRequests(t *testing.T) {
	play(t, "plain", google.Settings{}, func(t *testing.T, s *scene) {
		request, _ := s.Draft(s.Plan(googletest.Role("main", 1, plan.Resources{})), key)
		googletest.WantGolden(t, "plain", request)
	})
	play(t, "pools", google.Settings{ServiceAccount: fakegoogle.JobAccount, WebAccess: true}, func(t *testing.T, s *scene) {
		p := s.Plan(
			googletest.Role("learner", 1, plan.Resources{GPUs: 8, GPUType: "B200", Spot: true}),
			googletest.Role("actor", 2, plan.Resources{Spot: true}),
			googletest.Role("judge", 1, plan.Resources{Spot: true}),
		)
		p.Roles[0].Environment.Conda = "environment.yml"
		p.Retries = 1
		request, _ := s.Draft(p, key)
		googletest.WantGolden(t, "pools", request)
	})
}

func TestCheckFindsAllThatWouldBeRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, google.Settings{ServiceAccount: fakegoogle.JobAccount})
		const metric = "aiplatform.googleapis.com/custom_model_training_"
		s.Cloud.Set(func(c *fakegoogle.Settings) {
			c.Denied[fakegoogle.User] = []string{"aiplatform.customJobs.create", google.ActAs}
			c.Quotas = map[string]int{metric + "nvidia_a100_gpus": 2, metric + "cpus": -1, metric + "n2_cpus": 63}
		})
		p := s.Plan(
			googletest.Role("a", 1, plan.Resources{GPUs: 4, GPUType: "A100"}),
			googletest.Role("b", 1, plan.Resources{GPUs: 3, GPUType: "L4"}),
			googletest.Role("c", 1, plan.Resources{Spot: true}),
			googletest.Role("d", 1, plan.Resources{Disk: 50 * units.GB}),
			googletest.Role("e", 1, plan.Resources{CPUs: 64}),
		)
		_, problems := s.Prepare(s.ctx, p, key)
		googletest.WantProblems(t, problems,
			"the role b: no machine has 3 x L4; ask for 1 or 2 or 4 or 8",
			"needs 5 worker pools", "Spot as a whole", "at least 100 GB, and disk_size is 50 GB",
			"--role roles/aiplatform.user", "you lack iam.serviceAccounts.actAs",
			fakegoogle.JobAccount+" --role roles/storage.objectAdmin",
			"needs 4 of the quota "+metric+"nvidia_a100_gpus in us-central1, and the project's limit is 2",
			"needs 64 of the quota "+metric+"n2_cpus")
	})
}

func TestJobThatIsNotListedYetIsFoundByItsID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, google.Settings{})
		s.Cloud.Set(func(c *fakegoogle.Settings) { c.Unlisted = true })
		k, err := s.submit()
		testenv.Must(t, err)

		for asked, want := range map[run.Key]run.Phase{
			k:                                  run.PhaseQueued,
			{Run: k.Run, Native: "1"}:          run.PhaseAbsent,
			{Run: "another", Native: k.Native}: run.PhaseAbsent,
		} {
			if got := s.phase(asked); got != want {
				t.Errorf("%v is in phase %d, want %d", asked, got, want)
			}
		}
		if has, err := s.HasMachines(s.ctx, k); !has || err != nil {
			t.Errorf("HasMachines gives %v, %v", has, err)
		}
		testenv.Must(t, s.Release(s.ctx, k))
		s.WantExisting()
	})
}

func TestFaultInASubmitQueuesNothingUnannounced(t *testing.T) {
	googletest.StrikeEveryCall(t, func(t *testing.T, strike googletest.Striker) {
		s := newScene(t, google.Settings{})
		err := strike(s.Target, func() error {
			_, err := s.submit()
			return err
		})
		if err == nil || errors.Is(err, backend.ErrUnknownOutcome) {
			s.WantExisting("job 7001")
			testenv.Must(t, s.Release(s.ctx, key))
		}
		s.WantExisting()
	})
}

func TestFaultInAReleaseIsReportedOrLeavesNothing(t *testing.T) {
	googletest.StrikeEveryCall(t, func(t *testing.T, strike googletest.Striker) {
		s := newScene(t, google.Settings{})
		for range 3 { // They fill more than a page, and the third waits for capacity.
			_, err := s.submit()
			testenv.Must(t, err)
		}
		googletest.Settle()
		if strike(s.Target, func() error { return s.Release(s.ctx, key) }) != nil {
			testenv.Must(t, s.Release(s.ctx, key))
		}
		s.WantExisting()
	})
}

func TestLogIsReadPastAnEmptyPageAndOldestFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, google.Settings{})
		k, err := s.submit()
		testenv.Must(t, err)
		s.Cloud.AddToLog(k.Native, "one\ntwo")
		if log, err := s.Log(s.ctx, k); log != "one\ntwo\n" || err != nil {
			t.Errorf("the log is %q, %v", log, err)
		}
	})
}
