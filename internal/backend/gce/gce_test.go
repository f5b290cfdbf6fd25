//go:build linux

package gce_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/backend/backendtest"
	"github.com/sortie/sortie/internal/backend/gce"
	"github.com/sortie/sortie/internal/backend/googlecloud/googletest"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/test/fakegoogle"
	"github.com/sortie/sortie/test/testenv"
)

// The machines of a run.
const (
	native = "sortie-" + googletest.RunID
	first  = native + "-0"
	second = native + "-1"
	keeper = native + "-keeper"
)

const folder = run.Folder(googletest.RunID)

var (
	key      = run.Key{Run: googletest.RunID}
	noKeeper = google.Settings{NoKeeper: true}
	spotTPU  = plan.Resources{TPU: "v2-8", Spot: true}
)

// A scene is a run of a VM and a Spot TPU, unless a test changes its plan.
type scene struct {
	*googletest.Target
	*gce.Backend
	ctx  context.Context
	plan *plan.Plan
}

func newScene(t *testing.T, settings google.Settings) *scene {
	s := &scene{Target: googletest.NewTarget(t, gce.Kind, settings), ctx: t.Context()}
	s.Backend = s.open(s.Store)
	s.plan = s.Plan(googletest.Role("head", 1, plan.Resources{}), googletest.Role("worker", 1, spotTPU))
	return s
}

func play(t *testing.T, name string, settings google.Settings, test func(t *testing.T, s *scene)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(t, newScene(t, settings)) })
	})
}

func (s *scene) open(bucket store.Store) *gce.Backend {
	return gce.Kind.Open(s.Config, bucket, nil).(*gce.Backend)
}

// stage stores the plan, and returns its request.
func (s *scene) stage() backend.Request {
	s.Put(folder.Plan(), s.plan)
	request, problems := s.Draft(s.plan, key)
	testenv.Must(s.T, problems.Err())
	return request
}

// launch submits the run, and waits until its machines are up.
func (s *scene) launch() {
	s.T.Helper()
	receipt, err := s.Submit(s.ctx, s.stage())
	testenv.Must(s.T, err)
	s.Put(folder.Receipt(), receipt)
	googletest.Settle()
}

// proveOnBoot has the keeper take its first step, as the machines' account.
func (s *scene) proveOnBoot() {
	onKeeper := s.open(s.MachinesStore())
	s.Cloud.Set(func(settings *fakegoogle.Settings) {
		settings.OnBoot = func(name string) {
			if name == keeper {
				_, _ = onKeeper.CheckRights(s.ctx, s.plan, key) // The submit reports what it finds.
			}
		}
	})
}

// record stores the first attempt, as its leader would.
func (s *scene) record(events ...run.Event) {
	s.Put(folder.Owner(), run.Owner{Native: native})
	s.Put(folder.Attempt(1), struct{}{})
	var lines bytes.Buffer
	for _, event := range events {
		testenv.Must(s.T, json.NewEncoder(&lines).Encode(event))
	}
	s.Append(folder.Events(1), lines.Bytes())
}

var (
	started   = run.Event{Kind: run.Started}
	preempted = run.Event{Kind: run.Ended, Outcome: &run.Outcome{Reason: run.ReasonPreempted}}
)

func (s *scene) preemptSecond() {
	s.Cloud.Preempt(second, 0)
	googletest.Settle()
}

func (s *scene) delete(name string) {
	s.Cloud.DeleteMachine(name)
	googletest.Settle()
}

func (s *scene) wantStatus(phase run.Phase, reason run.Reason, detail string) {
	s.T.Helper()
	statuses, err := s.Status(s.ctx, []run.Key{key})
	testenv.Must(s.T, err)
	got := statuses[key]
	if got.Phase != phase || got.Reason != reason || !strings.Contains(got.Detail, detail) {
		s.T.Fatalf("the status is %+v, want phase %d, reason %q and %q", got, phase, reason, detail)
	}
}

func (s *scene) count(method string) int {
	return len(slices.DeleteFunc(s.Cloud.Calls(), func(id string) bool { return !strings.HasSuffix(id, method) }))
}

func TestConformance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, google.Settings{})
		s.RunOnBoot()
		backendtest.Run(t, s.Backend, s.Store, *s.plan)
	})
}

func TestCreationIsAllOrNothing(t *testing.T) {
	play(t, "no quota for a TPU", noKeeper, func(t *testing.T, s *scene) {
		s.Cloud.Set(func(c *fakegoogle.Settings) { c.Quotas["TPUS"] = 0 })
		_, err := s.Submit(s.ctx, s.stage())
		googletest.WantProblems(t, problem.From(err), "cloud-quota could not get the TPU "+second+": the project's quota is too small")
		s.WantExisting()
	})
	play(t, "no capacity for a GPU", noKeeper, func(t *testing.T, s *scene) {
		s.plan.Roles[0].Resources.GPUs = 4
		_, err := s.Submit(s.ctx, s.stage())
		googletest.WantProblems(t, problem.From(err), "cloud-capacity could not get the VM "+first+": Google has no capacity")
		s.WantExisting()
	})
	play(t, "an interrupt", noKeeper, func(t *testing.T, s *scene) {
		ctx, cancel := context.WithCancel(s.ctx)
		defer cancel()
		s.Cloud.Set(func(c *fakegoogle.Settings) {
			c.Intercept = func(id, _ string) fakegoogle.Fault {
				if id != "compute.instances.insert" {
					return fakegoogle.NoFault
				}
				cancel()
				return fakegoogle.Hang
			}
		})
		if _, err := s.Submit(ctx, s.stage()); !errors.Is(err, context.Canceled) {
			t.Errorf("the submit gives %v", err)
		}
		s.WantExisting()
	})
}

func TestNoOtherMachineIsMadeUntilTheKeeperHasItsProof(t *testing.T) {
	refused := func(s *scene, want string) {
		_, err := s.Submit(s.ctx, s.stage())
		googletest.WantProblems(s.T, problem.From(err), want)
		if vms, tpus := s.count("instances.insert"), s.count("queuedResources.create"); vms != 1 || tpus != 0 {
			s.T.Errorf("it asked for %d VMs and %d TPUs", vms, tpus)
		}
		s.WantExisting()
	}
	play(t, "its account lacks a role", google.Settings{}, func(_ *testing.T, s *scene) {
		s.Cloud.Revoke(fakegoogle.DefaultAccount)
		s.Cloud.Grant(fakegoogle.DefaultAccount, "storage.objectAdmin", "compute.instanceAdmin.v1")
		s.proveOnBoot()
		refused(s, "lacks tpu.nodes.delete, tpu.nodes.get; gcloud projects add-iam-policy-binding lab")
	})
	play(t, "it stays silent", google.Settings{InternalOnly: true}, func(_ *testing.T, s *scene) {
		refused(s, "For the route, run gcloud compute networks subnets update default")
	})
	play(t, "its runner fails", google.Settings{}, func(_ *testing.T, s *scene) {
		s.Cloud.AddBucket("runs", fakegoogle.Number, map[string]string{"sortie/" + folder.Launch() + "/boot/" + keeper: "broken"})
		time.AfterFunc(time.Minute, func() { s.Cloud.PowerOff(keeper) })
		refused(s, "the runner never started on the VM "+keeper+": broken")
	})
}

func TestReleaseKeepsTheKeeperUntilAllElseIsGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, google.Settings{})
		s.proveOnBoot()
		s.Cloud.Set(func(c *fakegoogle.Settings) { c.Provisioning = true })
		s.launch()
		s.wantStatus(run.PhaseQueued, "", "Google is starting 1 machine")

		googletest.WantProblems(t, problem.From(s.Release(s.ctx, key)), "machine-left Google has not deleted the TPU "+second)
		s.WantExisting(second, keeper)
		if has, err := s.HasMachines(s.ctx, key); !has || err != nil {
			t.Errorf("HasMachines gives %v, %v", has, err)
		}

		s.Cloud.Set(func(c *fakegoogle.Settings) { c.Provisioning = false })
		googletest.Settle()
		testenv.Must(t, s.Release(s.ctx, key))
		s.WantExisting()
	})
}

func TestRequestThatWasTamperedWithDeletesNoOtherMachine(t *testing.T) {
	for _, text := range []string{
		`[{"name": "workstation", "labels": {"sortie-run": "` + googletest.RunID + `"}}]`,
		`[null, {}, {"tpu": {"nodeSpec": []}}]`,
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newScene(t, noKeeper)
			s.launch()
			s.Cloud.AddIdleVM("workstation", nil)
			s.Put(folder.Request(), map[string]string{"text": text})

			_, err := s.Status(s.ctx, []run.Key{key})
			googletest.WantProblems(t, problem.From(err), "names none of the run's machines")
			testenv.Must(t, s.Release(s.ctx, key))
			s.WantExisting("workstation")
		})
	}
}

func TestOnlyThisRootsMachinesOfEndedRunsAreStrays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, noKeeper)
		s.launch()
		s.Cloud.AddIdleVM(first+"-clone", google.Labels(googletest.Root, key.Run))
		s.Cloud.AddIdleVM(native+"-5", google.Labels("gs://a-colleagues/sortie", key.Run))
		s.Cloud.AddIdleVM("sortie-removed-0", google.Labels(googletest.Root, "removed"))

		strays, err := s.Strays(s.ctx)
		want := backend.Stray{Name: "sortie-removed-0", Run: "removed", Description: "the VM sortie-removed-0"}
		if err != nil || !slices.Equal(strays, []backend.Stray{want}) {
			t.Errorf("while the run lives, the strays are %v, %v", strays, err)
		}

		s.Put(folder.Result(), run.Result{})
		if deleted, err := s.DeleteStrays(s.ctx); err != nil || len(deleted) != 3 {
			t.Errorf("it deletes %v, %v", deleted, err)
		}
		s.WantExisting(first+"-clone", native+"-5")
	})
}

func TestGCFailsIfItCouldNotSeeATPU(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, noKeeper)
		s.Cloud.Set(func(c *fakegoogle.Settings) { c.Denied[fakegoogle.User] = []string{"tpu.nodes.list"} })
		_, err := s.Leftovers(s.ctx, []*plan.Plan{s.plan})
		googletest.WantProblems(t, problem.From(err), "cannot look for TPUs")

		s.plan.Roles = s.plan.Roles[:1]
		_, err = s.Leftovers(s.ctx, []*plan.Plan{s.plan})
		testenv.Must(t, err)
	})
}
