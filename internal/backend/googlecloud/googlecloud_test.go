//go:build linux

package googlecloud_test

import (
	"fmt"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/backend/googlecloud"
	"github.com/sortie/sortie/internal/backend/googlecloud/googletest"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/cloud/google/machine"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/yamlfile"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/gcs"
	"github.com/sortie/sortie/test/fakegoogle"
	"github.com/sortie/sortie/test/testenv"
)

func open(t *testing.T, settings google.Settings) (*googletest.Target, googlecloud.Base) {
	target := googletest.NewTarget(t, backend.Kind{}, settings)
	return target, googlecloud.Open(target.Config, target.Store)
}

func withSecret(target *googletest.Target) *plan.Plan {
	p := target.Plan(googletest.Role("main", 1, plan.Resources{}))
	p.Roles[0].Secrets = []string{"TOKEN"}
	return p
}

var secretsKey = run.Folder(googletest.RunID).Secrets()

func TestSurveyWarnsOfWhatItCannotSee(t *testing.T) {
	target, base := open(t, google.Settings{})
	testenv.Must(t, base.LogIn(t.Context()))
	target.Cloud.Set(func(c *fakegoogle.Settings) { c.Disabled = []string{"cloudresourcemanager.googleapis.com"} })
	googletest.WantProblems(t, base.Survey(t.Context()), "warning not-checked could not check the project")
	testenv.Must(t, base.EnsureStore(t.Context()))
}

func TestSecretIsLentToTheDefaultAccountWhoseGrantComesLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		target, base := open(t, google.Settings{})
		// The account's name must then come from Compute Engine.
		target.Cloud.Set(func(c *fakegoogle.Settings) { c.Denied[fakegoogle.User] = []string{"resourcemanager.projects.get"} })
		p := withSecret(target)
		googletest.WantProblems(t, base.PrepareSecrets(t.Context(), p))
		testenv.Must(t, base.KeepSecrets(t.Context(), p, []byte("value")))
		if got, err := store.Read(t.Context(), target.MachinesStore(), secretsKey); string(got) != "value" || err != nil {
			t.Errorf("a machine reads %q, %v", got, err)
		}
	})
}

func TestSecretsThatCannotBeKeptAreFoundByTheCheck(t *testing.T) {
	target, base := open(t, google.Settings{})
	target.Cloud.Set(func(c *fakegoogle.Settings) {
		c.Disabled = []string{"secretmanager.googleapis.com"}
		c.Denied[fakegoogle.User] = []string{"secretmanager.versions.add"}
	})
	googletest.WantProblems(t, base.PrepareSecrets(t.Context(), target.Plan()))
	googletest.WantProblems(t, base.PrepareSecrets(t.Context(), withSecret(target)),
		"gcloud services enable secretmanager.googleapis.com", "you lack secretmanager.versions.add")
	googletest.WantProblems(t, base.CheckSecrets(64<<10))
	googletest.WantProblems(t, base.CheckSecrets(64<<10+1), "give the job fewer")
}

func TestFaultLeavesNoSecretThatCannotBeDropped(t *testing.T) {
	googletest.StrikeEveryCall(t, func(t *testing.T, strike googletest.Striker) {
		target, base := open(t, google.Settings{ServiceAccount: fakegoogle.JobAccount})
		drop := func() error { return target.Store.Delete(t.Context(), secretsKey) }
		err := strike(target, func() error {
			if err := base.KeepSecrets(t.Context(), withSecret(target), []byte("value")); err != nil {
				return err
			}
			return drop()
		})
		if err != nil {
			testenv.Must(t, drop())
		}
		target.WantExisting()
	})
}

func TestAccountsLackIsOnlyAWarningWhereItMayHaveRolesUnseen(t *testing.T) {
	for _, c := range []struct {
		settings     google.Settings
		role, denied string
		want         []string
	}{
		{role: "storage.objectAdmin"},
		{role: "editor"},
		{role: "tpu.admin", want: []string{"error cloud-permission-denied the job's account, " + fakegoogle.JobAccount + ", lacks storage."}},
		{role: "tpu.admin", settings: google.Settings{InheritedRoles: true}, want: []string{"unless it has that through a group"}},
		{role: "tpu.admin", denied: "storage.buckets.getIamPolicy", want: []string{"whose policy you cannot read"}},
	} {
		target, base := open(t, c.settings)
		target.Cloud.Grant(fakegoogle.JobAccount, c.role)
		target.Cloud.Set(func(s *fakegoogle.Settings) { s.Denied[fakegoogle.User] = []string{c.denied} })
		problems := base.CheckJobAccount(t.Context(), target.Plan(), fakegoogle.JobAccount, gcs.ObjectPermissions)
		googletest.WantProblems(t, problems, c.want...)
		if isUnseen := c.settings.InheritedRoles || c.denied != ""; isUnseen && problems.Err() != nil {
			t.Errorf("%v stops the submit", problems)
		}
	}
}

func TestLifetimeCoversEveryAttemptUpToGooglesLimit(t *testing.T) {
	p := &plan.Plan{Time: 2 * time.Hour, Retries: 2, Limits: plan.DefaultLimits}
	if got := googlecloud.Lifetime(p); got != 6*time.Hour+30*time.Minute {
		t.Errorf("three attempts of 2 h get %s", got)
	}
	p.Time = 100_000 * time.Hour
	p.Retries = 1000
	if got := googlecloud.Lifetime(p); got != 120*24*time.Hour {
		t.Errorf("an endless run gets %s", got)
	}
}

func TestMachineMustShowTheGPUsThatItIsBilledFor(t *testing.T) {
	t.Setenv("PATH", testenv.Dir(t, map[string]string{"nvidia-smi": "#!/bin/sh\necho 0, GPU-0, Tesla T4\n"}))
	node := plan.Node{Role: &plan.Role{Name: "main"}}
	for gpus, want := range []string{
		"<nil>",
		"<nil>",
		"node 0 of main should have 2 GPUs, and nvidia-smi shows 1, so the job was not started; fix it",
	} {
		if got := fmt.Sprint(googlecloud.CheckGPUs(t.Context(), node, machine.Type{GPUs: gpus}, "fix it")); got != want {
			t.Errorf("%d GPUs give %q", gpus, got)
		}
	}
}

func readKeys(t *testing.T, yaml string) (backend.Config, problem.List) {
	file, err := yamlfile.Parse("targets.yaml", []byte(yaml))
	testenv.Must(t, err)
	var config backend.Config
	for name, node := range file.Root().Pairs() {
		for _, key := range slices.Concat(googlecloud.Keys, []backend.Key{googlecloud.EndpointKey}) {
			if key.Name == name {
				key.Read(node, &config)
			}
		}
	}
	return config, file.Problems
}

func TestKeys(t *testing.T) {
	config, problems := readKeys(t, "{project: lab, bucket: ours, inherited_roles: true, endpoint: 'http://127.0.0.1:9/'}")
	googletest.WantProblems(t, problems)
	testenv.Must(t, googlecloud.RequireProject(&config))
	googlecloud.CompleteRoot(&config, google.SettingsOf(config.Options))
	want := google.Settings{Project: "lab", InheritedRoles: true, Endpoint: "http://127.0.0.1:9"}
	if got := google.SettingsOf(config.Options); !reflect.DeepEqual(got, want) || config.Root != "gs://ours/sortie" {
		t.Errorf("they give %+v at %s", got, config.Root)
	}

	_, problems = readKeys(t, "{project: '123', bucket: 'gs://ours/..', service_account: job, endpoint: 'http://a:b@host'}")
	googletest.WantProblems(t, problems, "not a project's id", "not a bucket", "not a service account", "not a base URL")
}
