package backendtest

import (
	"context"
	"errors"
	"testing"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/mem"
	"github.com/sortie/sortie/internal/store/storetest"
	"github.com/sortie/sortie/test/testenv"
)

const testRun = "1t6qtcwern5m"

// openFleet returns the backend of a fake whose machines linger, behind an injector.
func openFleet(in *storetest.Injector) (*Fake, backend.Backend) {
	fake := &Fake{Store: &mem.Store{}}
	return fake, Faulty(Fleet{Cloud{fake}}, in)
}

func TestOnlyALostReplyQueuesAJob(t *testing.T) {
	for fault, wantJobs := range map[storetest.Fault]int{
		storetest.FailBefore: 0,
		storetest.LoseReply:  1,
		storetest.Crash:      0,
	} {
		fake, b := openFleet(&storetest.Injector{At: 1, Fault: fault})
		receipt, err := b.Submit(t.Context(), requestFor(run.Key{Run: testRun}))
		if !errors.Is(err, storetest.ErrInjected) || receipt.Native != "" {
			t.Errorf("%s gives %v, %v", fault, receipt, err)
		}
		isUnknown := errors.Is(err, backend.ErrUnknownOutcome)
		if jobs := fake.Jobs(testRun); len(jobs) != wantJobs || isUnknown != (wantJobs == 1) {
			t.Errorf("%s queues %v, and gives %v", fault, jobs, err)
		}
	}
}

// callAbilities calls each method that Faulty can strike beyond those of a Backend, and returns their errors by name.
func callAbilities(ctx context.Context, b backend.Backend) map[string]error {
	cloud := b.(cloudBackend)
	fleet := b.(backend.Fleet)
	p := &plan.Plan{ID: testRun}
	key := run.Key{Run: testRun}

	errs := map[string]error{}
	errs["EnsureStore"] = cloud.EnsureStore(ctx)
	_, errs["HasMachines"] = cloud.HasMachines(ctx, key)
	_, errs["Log"] = cloud.Log(ctx, key)
	errs["KeepSecrets"] = cloud.KeepSecrets(ctx, p, nil)
	_, errs["Leftovers"] = cloud.Leftovers(ctx, nil)
	_, errs["CheckRights"] = fleet.CheckRights(ctx, p, key)
	errs["ReplaceLost"] = fleet.ReplaceLost(ctx, []run.Key{key})
	_, errs["Strays"] = fleet.Strays(ctx)
	_, errs["DeleteStrays"] = fleet.DeleteStrays(ctx)
	return errs
}

func TestCrashKeepsEveryLaterCallFromTheBackend(t *testing.T) {
	fake, b := openFleet(&storetest.Injector{At: 1, Fault: storetest.Crash})
	for method, err := range callAbilities(t.Context(), b) {
		if !errors.Is(err, storetest.ErrInjected) {
			t.Errorf("%s gives %v", method, err)
		}
	}
	if calls := fake.Calls(); len(calls) > 0 {
		t.Errorf("the backend has had the calls %v", calls)
	}
}

func TestFailStrikesOnlyTheNamedMethod(t *testing.T) {
	fake, b := openFleet(&storetest.Injector{})
	refusal := errors.New("refused")
	for failing := range callAbilities(t.Context(), b) {
		fake.Fail(failing, refusal)
		for method, err := range callAbilities(t.Context(), b) {
			if (method == failing) != errors.Is(err, refusal) {
				t.Errorf("while %s fails, %s gives %v", failing, method, err)
			}
		}
		fake.Fail(failing, nil)
	}
}

func TestMachinesOfAnEndedRunAreStraysUntilDeleted(t *testing.T) {
	ctx := t.Context()
	fake := &Fake{Store: &mem.Store{}}
	site, err := fake.Open(backend.Config{Target: plan.Target{Kind: "gce"}})
	testenv.Must(t, err)
	p := plan.Plan{ID: testRun, Roles: []plan.Role{{}}}
	testenv.Must(t, store.PutJSON(ctx, fake.Store, run.Folder(testRun).Plan(), p))
	_, err = fake.Submit(ctx, requestFor(run.Key{Run: testRun}))
	testenv.Must(t, err)
	wantStrays := func(when string, want int) {
		if strays, err := site.Strays(ctx, testRun); err != nil || len(strays) != want {
			t.Errorf("%s, the strays are %v, %v", when, strays, err)
		}
	}

	fake.Start(t, testRun)
	wantStrays("while it runs", 0)
	fake.Finish(t, testRun, 0)
	wantStrays("after its end", 1)
	_, err = Fleet{Cloud{fake}}.DeleteStrays(ctx)
	testenv.Must(t, err)
	wantStrays("after they were deleted", 0)
}
