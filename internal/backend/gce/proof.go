package gce

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// A machine that cannot call Google can neither run the job nor delete itself, and a TPU is billed even when it is off.
// So the keeper, which has the same account and the same subnet, tries those calls before any other machine is made.

// A proof is what the keeper has found.
type proof struct {
	// Lacks lists the permissions that it was refused.
	Lacks []string `json:"lacks,omitempty"`
}

func proofKey(k run.Key) string { return run.Folder(k.Run).Launch() + "/proof" }

// bootPatience is how long a machine may be up before its runner shows itself in the bucket.
const bootPatience = 14 * time.Minute

// Prove is the keeper's first step. It stores what its account lacks, and reports whether that is nothing.
func (b *Backend) Prove(ctx context.Context, p *plan.Plan, k run.Key) (bool, error) {
	var found proof
	if err := store.GetJSON(ctx, b.Store, proofKey(k), &found); !errors.Is(err, fs.ErrNotExist) {
		return err == nil && found.Lacks == nil, err
	}
	trials := b.trials(ctx, p, k)
	for _, permission := range slices.Sorted(maps.Keys(trials)) {
		err := b.Project.Explain(trials[permission](), "try "+permission)
		if problem.Has(err, problem.CloudPermissionDenied) || problem.Has(err, problem.BucketAccessDenied) {
			found.Lacks = append(found.Lacks, permission)
		} else if err != nil && !google.IsMissing(err) {
			return false, err
		}
	}
	return found.Lacks == nil, store.PutJSON(ctx, b.Store, proofKey(k), found)
}

// trials returns a harmless call for each permission that it takes to end a run. Google checks the permission first, so
// "not found" means that it is held. Asking Resource Manager instead would need its API, and would not try the route.
func (b *Backend) trials(ctx context.Context, p *plan.Plan, k run.Key) map[string]func() error {
	refusal := func(_ any, err error) error { return err }
	nobody, vms := Native(k.Run)+"-none", b.compute().Instances
	trials := map[string]func() error{
		"compute.instances.list":   func() error { return refusal(vms.List(b.Project.ID, b.Zone).MaxResults(1).Context(ctx).Do()) },
		"compute.instances.get":    func() error { return refusal(vms.Get(b.Project.ID, b.Zone, nobody).Context(ctx).Do()) },
		"compute.instances.delete": func() error { return refusal(vms.Delete(b.Project.ID, b.Zone, nobody).Context(ctx).Do()) },
		"storage.objects.list":     func() error { return refusal(store.Entries(ctx, b.Store, run.Folder(k.Run).Root())) },
		"storage.objects.delete": func() error {
			scrap := proofKey(k) + "-scrap"
			if err := b.Store.Put(ctx, scrap, store.Bytes(nil)); err != nil {
				return err
			}
			return b.Store.Delete(ctx, scrap)
		},
	}
	if p.WantsTPUs() {
		queue := b.tpus().QueuedResources
		trials["tpu.nodes.get"] = func() error { return refusal(queue.Get(b.sliceName(nobody)).Context(ctx).Do()) }
		trials["tpu.nodes.delete"] = func() error { return refusal(queue.Delete(b.sliceName(nobody)).Context(ctx).Do()) }
	}
	return trials
}

// awaitProof waits until the keeper has shown that the run's machines can be made safely.
func (b *Backend) awaitProof(ctx context.Context, k run.Key, keeper Machine) error {
	p, err := b.runs().Plan(ctx, k.Run)
	if err != nil {
		return err
	}
	deadline := time.Now().Add(bootPatience)
	pause := backoff.Backoff{Min: 100 * time.Millisecond, Max: 2 * time.Second}
	for {
		// The keeper is looked at first, since it leaves once it has stored a refusal.
		keeper, err = b.look(ctx, keeper)
		if err != nil {
			return err
		}
		var found proof
		err = store.GetJSON(ctx, b.Store, proofKey(k), &found)
		switch {
		case err == nil && found.Lacks != nil:
			account := b.accountOf(ctx, p)
			return problem.Errorf(problem.CloudPermissionDenied, "only the keeper was started: the job's account, %s, lacks %s", account, text.Printable(strings.Join(found.Lacks, ", "))).
				WithFix("%s%s", google.Grants(b.Project.ID, account, found.Lacks), grantsAreSlow)
		case !errors.Is(err, fs.ErrNotExist):
			return err
		case keeper.state == missing || keeper.state == dead || time.Now().After(deadline):
			return b.whyNoProof(ctx, p, k, keeper)
		}
		if err := pause.Wait(ctx); err != nil {
			return err
		}
	}
}

func (b *Backend) whyNoProof(ctx context.Context, p *plan.Plan, k run.Key, keeper Machine) error {
	if cancelled, _ := run.IsCancelled(ctx, b.Store, run.Folder(k.Run)); cancelled {
		return problem.Errorf(problem.SubmitInterrupted, "run %s was cancelled before it had its machines", k.Run).WithFix("submit it again if you still want it")
	}
	// A keeper that could store its log has reached the bucket, and has failed for another reason.
	if log, err := store.Read(ctx, b.Store, bootLog(k, keeper.Name)); err == nil {
		return problem.Errorf(problem.CloudRequestInvalid, "the runner never started on %s: %s", keeper, text.Printable(strings.Join(text.LastLines(string(log), 3), "; "))).
			WithFix("try again; a boot_image must be based on Ubuntu")
	}
	return b.cutOff(ctx, p, keeper)
}

const grantsAreSlow = "; a new grant can take 7 minutes to arrive"

// cutOff explains a machine that has left no trace in the bucket. It could not say why, so both causes are named.
func (b *Backend) cutOff(ctx context.Context, p *plan.Plan, m Machine) problem.Problem {
	account, g := b.accountOf(ctx, p), google.SettingsOf(p.Target.Options)
	route := "let the network's firewall and routes pass HTTPS to googleapis.com"
	if g.InternalOnly {
		route = "run " + openRoute(g) + ", and " + route
	}
	return problem.Errorf(problem.CloudPermissionDenied, "%s never reached %s: its account, %s, lacks the roles, or its network has no route to Google", m, b.Store.Address(), account).
		WithFix("for the roles, run %s%s. For the route, %s", google.Grants(b.Project.ID, account, accountPermissions(p)), grantsAreSlow, route)
}

// accountOf names the machines' account for a message.
func (b *Backend) accountOf(ctx context.Context, p *plan.Plan) string {
	account, err := b.account(ctx, p)
	if err != nil {
		return "PROJECT_NUMBER-compute@developer.gserviceaccount.com"
	}
	return account
}

// A sighting is when a TPU was first seen to be up.
type sighting struct {
	Time time.Time `json:"time"`
}

// isOverdue reports whether a machine has been up for longer than its runner can take to start, by Google's clock.
func (b *Backend) isOverdue(ctx context.Context, k run.Key, m Machine) (bool, error) {
	since := m.started
	if since.IsZero() { // a queued resource does not say when its TPU came up, so the first to see that notes it
		key := fmt.Sprintf("%s/up/%d", run.Folder(k.Run).Launch(), m.created.Unix())
		first := sighting{m.seen}
		err := store.GetJSON(ctx, b.Store, key, &first)
		if errors.Is(err, fs.ErrNotExist) {
			_ = store.CreateJSON(ctx, b.Store, key, first) // or the next look does
			return false, nil
		}
		if err != nil {
			return false, err
		}
		since = first.Time
	}
	return m.seen.Sub(since) > bootPatience, nil
}
