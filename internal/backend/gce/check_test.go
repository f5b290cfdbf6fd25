//go:build linux

package gce_test

import (
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/backend/googlecloud/googletest"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/test/fakegoogle"
)

func TestGoldenRequests(t *testing.T) {
	play(t, "plain", google.Settings{}, func(t *testing.T, s *scene) {
		request, _ := s.Draft(s.Plan(googletest.Role("main", 1, plan.Resources{})), key)
		googletest.WantGolden(t, "plain", request)
	})
	strict := google.Settings{
		ServiceAccount: fakegoogle.JobAccount,
		Subnet:         "private",
		InternalOnly:   true,
		Shielded:       true,
		Tags:           []string{"training"},
	}
	play(t, "strict", strict, func(t *testing.T, s *scene) {
		s.plan.Resume = &plan.Resume{MaxAttempts: 3}
		s.plan.Roles[0].Resources = plan.Resources{GPUs: 1, GPUType: "V100", Spot: true}
		s.plan.Roles[1].Resources.TPU = "v4-16"
		request, _ := s.Draft(s.plan, key)
		googletest.WantGolden(t, "strict", request)
	})
}

func (s *scene) wantCheck(texts ...string) {
	s.T.Helper()
	_, problems := s.Prepare(s.ctx, s.plan, key)
	googletest.WantProblems(s.T, problems, texts...)
}

func TestCheck(t *testing.T) {
	play(t, "completes the network's names", google.Settings{Network: "lab-net"}, func(t *testing.T, s *scene) {
		s.wantCheck()
		got := google.SettingsOf(s.plan.Target.Options)
		if got.Subnet != "projects/lab/regions/us-central1/subnetworks/private" || got.Unverified {
			t.Errorf("the settings are %+v", got)
		}
	})
	play(t, "finds what the zone lacks", google.Settings{BootImage: "gone"}, func(_ *testing.T, s *scene) {
		s.plan.Roles = []plan.Role{
			googletest.Role("a", 1, plan.Resources{TPU: "v2-9"}),
			googletest.Role("b", 1, plan.Resources{TPU: "v3-8", Runtime: "old"}),
			googletest.Role("c", 1, plan.Resources{GPUs: 1, GPUType: "H100", Spot: true}),
			googletest.Role("d", 1, plan.Resources{GPUs: 1, GPUType: "H100", BootImage: "a/b"}),
		}
		s.wantCheck(
			"has no tpu-v2-9; it offers tpu-v2-8, tpu-v3-8, tpu-v5litepod-4, tpu-v5litepod-8, tpu-v4-16",
			"has no TPU runtime version old", "has no a3-highgpu-1g", "only as Spot",
			"no boot image projects/lab/global/images/gone", "a/b is not the path of a boot image")
	})
	play(t, "counts quotas", google.Settings{}, func(_ *testing.T, s *scene) {
		s.plan.Roles = []plan.Role{
			googletest.Role("a", 3, plan.Resources{}),
			googletest.Role("b", 1, plan.Resources{GPUs: 2, GPUType: "T4", Spot: true}),
			googletest.Role("c", 1, plan.Resources{InstanceType: "n2-standard-8", Spot: true}),
		}
		s.Cloud.Set(func(c *fakegoogle.Settings) {
			c.Quotas = map[string]int{
				"CPUS":                16,
				"CPUS_ALL_REGIONS":    11,
				"GPUS_ALL_REGIONS":    0,
				"IN_USE_ADDRESSES":    5,
				"N2_CPUS":             0,
				"NVIDIA_T4_GPUS":      1,
				"PREEMPTIBLE_N2_CPUS": 8,
				"SSD_TOTAL_GB":        499,
			}
		})
		s.wantCheck("12 of the quota CPUS_ALL_REGIONS", "2 of the quota GPUS_ALL_REGIONS", "6 of the quota IN_USE_ADDRESSES",
			"2 of the quota NVIDIA_T4_GPUS in us-central1, and 1 of 1 are free", "500 of the quota SSD_TOTAL_GB")
	})
	play(t, "names the roles that are missing", google.Settings{}, func(_ *testing.T, s *scene) {
		s.plan.Resume = &plan.Resume{MaxAttempts: 3}
		s.Cloud.Set(func(c *fakegoogle.Settings) { c.Denied[fakegoogle.User] = []string{"tpu.nodes.create"} })
		s.Cloud.Revoke(fakegoogle.DefaultAccount)
		s.Cloud.Grant(fakegoogle.DefaultAccount, "storage.objectAdmin", "compute.instanceAdmin.v1")
		s.wantCheck("you lack tpu.nodes.create", fakegoogle.DefaultAccount+" --role roles/tpu.admin", "lacks iam.serviceAccounts.actAs")
	})
	play(t, "gives a keeper to a run whose account it cannot check", google.Settings{}, func(t *testing.T, s *scene) {
		s.plan.Roles = s.plan.Roles[:1]
		s.Cloud.Set(func(c *fakegoogle.Settings) {
			c.Denied[fakegoogle.User] = []string{"resourcemanager.projects.getIamPolicy"}
		})
		request, problems := s.Prepare(s.ctx, s.plan, key)
		googletest.WantProblems(t, problems, "warning not-checked could not check the permissions of")
		if !strings.Contains(string(request.Text), keeper) {
			t.Error("it has no keeper")
		}
	})
	for want, settings := range map[string]google.Settings{
		"there is no network projects/lab/global/networks/typo": {Network: "typo"},
		"there is no subnet typo in us-central1":                {Subnet: "typo"},
		"the subnet default is not in the network lab-net":      {Network: "lab-net", Subnet: "default"},
		"which has no Private Google Access; gcloud compute":    {InternalOnly: true},
	} {
		play(t, want, settings, func(_ *testing.T, s *scene) { s.wantCheck(want) })
	}
}
