//go:build linux

package gce

import (
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/backend/googlecloud"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/gcs"
	"github.com/sortie/sortie/test/fakegoogle"
	"github.com/sortie/sortie/test/testenv"
)

func TestShortageThatAnotherWatcherHasEndedIsForgotten(t *testing.T) {
	ctx, cloud := t.Context(), fakegoogle.Start(t)
	cloud.Set(func(s *fakegoogle.Settings) { s.TPUs = 0 }) // so that nothing boots
	cloud.AddBucket("runs", fakegoogle.Number, nil)
	project := &google.Project{ID: fakegoogle.Project, Client: google.Connect(cloud.URL, fakegoogle.Credentials())}
	s := gcs.Open(project, "gs://runs/sortie")
	keeper, laptop := &Backend{Base: googlecloud.Base{Project: project, Store: s}, Zone: fakegoogle.Zone}, &Backend{Base: googlecloud.Base{Project: project, Store: s}, Zone: fakegoogle.Zone}
	p := &plan.Plan{
		ID: plan.NewID(time.Now()), Created: time.Now(), Resume: &plan.Resume{MaxAttempts: 10},
		Target: plan.Target{Kind: Kind.Name, Traits: kindTraits, Options: google.Settings{Project: fakegoogle.Project, NoKeeper: true}.Into(nil)},
		Roles:  []plan.Role{{Name: "main", Nodes: 1, Resources: plan.Resources{TPU: "v2-8", Spot: true}}},
	}
	k, name := run.Key{Run: p.ID}, nameOf(p.ID, 0)
	testenv.Must(t, store.CreateJSON(ctx, s, run.Folder(p.ID).Plan(), p))
	request, _ := laptop.Draft(p, k)
	receipt, err := laptop.Submit(ctx, request)
	testenv.Must(t, err)
	testenv.Must(t, store.CreateJSON(ctx, s, run.Folder(p.ID).Receipt(), receipt))
	lose := func() {
		cloud.DeleteMachine(name)
		backoff.Until(ctx, time.Minute, func() bool { return cloud.Exist() == nil })
	}
	phase := func() run.Phase {
		statuses, err := keeper.Status(ctx, []run.Key{k})
		testenv.Must(t, err)
		return statuses[k].Phase
	}

	lose()
	cloud.Set(func(s *fakegoogle.Settings) { s.Quotas["TPUS"] = 0 })
	if keeper.Mend(ctx, []run.Key{k}) == nil {
		t.Fatal("it was replaced with no quota")
	}
	value, _ := keeper.shortages.Load(name)
	old := value.(shortage)
	old.since = old.since.Add(-2 * p.QueueLimit())
	keeper.shortages.Store(name, old)
	if phase() != run.PhaseEnded {
		t.Fatal("a shortage that lasts must end the run")
	}

	cloud.Set(func(s *fakegoogle.Settings) { s.Quotas = nil })
	testenv.Must(t, laptop.Mend(ctx, []run.Key{k}))
	lose()
	if phase() != run.PhaseQueued {
		t.Fatal("the old shortage has ended the run at its next loss")
	}
}

func TestVMsBesideTPUsHaveTheirUbuntu(t *testing.T) {
	project := &google.Project{ID: "lab", Client: google.Connect("http://127.0.0.1:9", nil)}
	b := &Backend{Base: googlecloud.Base{Project: project, Store: gcs.Open(project, "gs://runs/sortie")}, Zone: fakegoogle.Zone}
	p := &plan.Plan{Target: plan.Target{Kind: Kind.Name, Traits: kindTraits, Options: google.Settings{NoKeeper: true}.Into(nil)}, Roles: []plan.Role{{Name: "head", Nodes: 1}}}
	images := func() string {
		request, _ := b.Draft(p, run.Key{})
		return strings.Join(bootImages(request), " ")
	}
	if got := images(); !strings.Contains(got, "ubuntu-2404") {
		t.Errorf("a VM boots %s", got)
	}
	p.Roles = append(p.Roles, plan.Role{Name: "worker", Nodes: 1, Resources: plan.Resources{TPU: "v6e-4"}})
	if got := images(); !strings.Contains(got, "ubuntu-2204") {
		t.Errorf("a VM beside a TPU boots %s", got)
	}
}
