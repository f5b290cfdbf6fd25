package gce

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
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

// bootTimeout is how long a machine may be up before its runner shows itself in the bucket.
const bootTimeout = 14 * time.Minute

// CheckRights is the keeper's first step. It stores what its account lacks, and reports whether that is nothing.
func (b *Backend) CheckRights(ctx context.Context, p *plan.Plan, k run.Key) (bool, error) {
	var found proof
	err := store.GetJSON(ctx, b.Store, proofKey(k), &found)
	if err == nil {
		return found.Lacks == nil, nil
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}

	for _, probe := range b.probes(ctx, p, k) {
		err := b.Project.Explain(probe.call(), "try "+probe.permission)
		switch {
		case problem.Has(err, problem.CloudPermissionDenied), problem.Has(err, problem.BucketAccessDenied):
			found.Lacks = append(found.Lacks, probe.permission)
		case err != nil && !google.IsMissing(err):
			return false, err
		}
	}
	return found.Lacks == nil, store.PutJSON(ctx, b.Store, proofKey(k), found)
}

// A probe is a harmless call that takes a permission.
type probe struct {
	permission string
	call       func() error
}

// probes returns one for each permission that it takes to end a run. Google checks the permission first, so
// "not found" means that it is held. Asking Resource Manager instead would need its API, and would not try the route.
func (b *Backend) probes(ctx context.Context, p *plan.Plan, k run.Key) []probe {
	nobody := nativeID(k.Run) + "-none"
	probes := []probe{
		{"compute.instances.delete", func() error {
			return b.Project.API.DeleteInstance(ctx, b.Project.ID, b.Zone, nobody)
		}},
		{"compute.instances.get", func() error {
			_, err := b.Project.API.GetInstance(ctx, b.Project.ID, b.Zone, nobody)
			return err
		}},
		{"compute.instances.list", func() error {
			return b.Project.API.ProbeInstances(ctx, b.Project.ID, b.Zone)
		}},
		{"storage.objects.delete", func() error {
			scrap := proofKey(k) + "-scrap"
			if err := b.Store.Put(ctx, scrap, store.Bytes(nil)); err != nil {
				return err
			}
			return b.Store.Delete(ctx, scrap)
		}},
		{"storage.objects.list", func() error {
			_, err := store.Entries(ctx, b.Store, run.Folder(k.Run).Root())
			return err
		}},
	}
	if !p.WantsTPUs() {
		return probes
	}

	return append(probes,
		probe{"tpu.nodes.delete", func() error {
			return b.Project.API.DeleteQueuedResource(ctx, b.sliceName(nobody))
		}},
		probe{"tpu.nodes.get", func() error {
			_, err := b.Project.API.GetQueuedResource(ctx, b.sliceName(nobody))
			return err
		}},
	)
}

// awaitProof waits until the keeper has shown that the run's machines can be made safely.
func (b *Backend) awaitProof(ctx context.Context, k run.Key, keeper instance) error {
	p, err := b.runs().Plan(ctx, k.Run)
	if err != nil {
		return err
	}
	deadline := time.Now().Add(bootTimeout)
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
			return b.accountLacks(ctx, p, found.Lacks)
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

func (b *Backend) accountLacks(ctx context.Context, p *plan.Plan, permissions []string) error {
	const message = "only the keeper was started: the job's account, %s, lacks %s"
	account := b.accountName(ctx, p)
	return problem.Errorf(problem.CloudPermissionDenied, message, account, text.Printable(strings.Join(permissions, ", "))).
		WithFix("%s%s", google.Grants(b.Project.ID, account, permissions), grantsAreSlow)
}

func (b *Backend) whyNoProof(ctx context.Context, p *plan.Plan, k run.Key, keeper instance) error {
	isCancelled, _ := run.IsCancelled(ctx, b.Store, run.Folder(k.Run))
	if isCancelled {
		return problem.Errorf(problem.SubmitInterrupted, "run %s was cancelled before it had its machines", k.Run).
			WithFix("submit it again if you still want it")
	}

	// A keeper that could store its log has reached the bucket, and has failed for another reason.
	if log, err := store.Read(ctx, b.Store, bootLog(k, keeper.name)); err == nil {
		tail := text.Printable(strings.Join(text.LastLines(string(log), 3), "; "))
		return problem.Errorf(problem.CloudRequestInvalid, "the runner never started on %s: %s", keeper, tail).
			WithFix("try again; a boot_image must be based on Ubuntu")
	}
	return b.cutOff(ctx, p, keeper)
}

const grantsAreSlow = "; a new grant can take 7 minutes to arrive"

// cutOff explains a machine that has left no trace in the bucket. It could not say why, so both causes are named.
func (b *Backend) cutOff(ctx context.Context, p *plan.Plan, m instance) problem.Problem {
	g := settingsOf(p)
	route := "let the network's firewall and routes pass HTTPS to googleapis.com"
	if g.InternalOnly {
		route = "run " + openRoute(g) + ", and " + route
	}
	account := b.accountName(ctx, p)
	grants := google.Grants(b.Project.ID, account, accountPermissions(p))

	const message = "%s never reached %s: its account, %s, lacks the roles, or its network has no route to Google"
	return problem.Errorf(problem.CloudPermissionDenied, message, m, b.Store.Address(), account).
		WithFix("for the roles, run %s%s. For the route, %s", grants, grantsAreSlow, route)
}

// accountName names the machines' account for a message.
func (b *Backend) accountName(ctx context.Context, p *plan.Plan) string {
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
func (b *Backend) isOverdue(ctx context.Context, k run.Key, m instance) (bool, error) {
	if !m.started.IsZero() {
		return m.seen.Sub(m.started) > bootTimeout, nil
	}

	// A queued resource does not say when its TPU came up, so the first to see that notes it.
	key := fmt.Sprintf("%s/up/%d", run.Folder(k.Run).Launch(), m.created.Unix())
	first := sighting{Time: m.seen}
	err := store.GetJSON(ctx, b.Store, key, &first)
	if errors.Is(err, fs.ErrNotExist) {
		_ = store.CreateJSON(ctx, b.Store, key, first) // If this fails, the next look notes it.
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return m.seen.Sub(first.Time) > bootTimeout, nil
}
