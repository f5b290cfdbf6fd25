package target

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/backend/gce"
	"github.com/sortie/sortie/internal/backend/vertex"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/gcs"
)

// A Cloud is a Target in Google Cloud: a bucket, and machines that last for one run.
type Cloud struct {
	core
	Project  *google.Project
	config   Config
	vault    gcs.Vault
	platform platform
}

// A platform is a backend that has more to tell.
type platform interface {
	backend.Backend
	// Draft is Prepare, less the checks that take a call.
	Draft(p *plan.Plan, k run.Key) (backend.Request, problem.List)
	Console(k run.Key) string
	// HasMachines reports whether a run has any, including those that are being stopped.
	HasMachines(ctx context.Context, k run.Key) (bool, error)
	// Log returns what the platform has of a runner that never got as far as its own journals.
	Log(ctx context.Context, k run.Key) (string, error)
}

// OpenCloud returns a target of kind vertex or gce, with the credentials that env leads to. It makes no call yet.
func OpenCloud(c Config, env shell.Environ) *Cloud {
	g := c.Google
	project := &google.Project{Client: google.Connect(g.Endpoint, env), ID: g.Project}
	t := &Cloud{Project: project, config: c, vault: gcs.Vault{Store: gcs.Open(project, c.Root), IsSecret: run.IsSecrets}}
	t.platform = &vertex.Backend{Project: project, Store: t.vault.Store, Region: g.Region}
	if c.Kind == plan.GCE {
		t.platform = &gce.Backend{Project: project, Store: t.vault.Store, Zone: g.Zone}
	}
	t.core = core{
		groundwork: t, store: t.vault, backend: t.platform,
		polling: backoff.Backoff{Min: time.Second, Max: 15 * time.Second}, looking: backoff.Backoff{Min: 200 * time.Millisecond, Max: 10 * time.Second},
	}
	return t
}

// Cache implements Target.
func (t *Cloud) Cache() store.Store { return t.store }

// FindImage implements Target. A machine is new each time, and reaches what anyone can.
func (t *Cloud) FindImage(_ context.Context, q ImageQuery) (ImageAnswer, error) {
	return ImageAnswer{Reachable: q.Ref != "" && !t.config.Google.InternalOnly}, nil
}

// Ensure makes the bucket if that is sortie's to do. Nothing may be sent before it has succeeded.
func (t *Cloud) Ensure(ctx context.Context) error {
	return t.vault.Ensure(ctx, t.config.Google.Region, t.config.Google.OwnBucket)
}

func (t *Cloud) owns(p *plan.Plan) bool {
	theirs, ours := p.Target.Google, t.config.Google
	return p.Target.Kind == t.config.Kind && theirs.Region == ours.Region && theirs.Zone == ours.Zone
}

// longestQueue is how long a secret outlasts its run's own time, should nobody delete it.
const longestQueue = 7 * 24 * time.Hour

func (t *Cloud) equip(ctx context.Context, sub Submission) error {
	p := sub.Plan
	switch present, err := store.Exists(ctx, t.store, run.RunnerDir+"/"+p.Runner); {
	case err == nil && !present:
		return problem.Errorf(problem.SnapshotMissing, "sortie's runner has just been deleted from the bucket").WithFix("submit the job again")
	case err != nil || len(sub.Secrets) == 0:
		return err
	}
	return t.vault.Lend(ctx, run.Folder(p.ID).Secrets(), sub.Secrets.Encode(), p.Target.Google.ServiceAccount, t.config.Google.Region, gce.Lifetime(p)+longestQueue)
}

// start drafts the request again, since the plan has had its images pinned since the check.
func (t *Cloud) start(ctx context.Context, sub Submission, inDoubt bool) (run.Receipt, error) {
	request, problems := t.platform.Draft(sub.Plan, sub.Request.Key)
	if err := problems.Err(); err != nil {
		return run.Receipt{}, err
	}
	receipt, err := t.launch(ctx, request, inDoubt)
	// Someone may have ended the run meanwhile, and have missed what came after.
	if record, readErr := run.Read(ctx, t.store, sub.Plan.ID); err == nil && readErr == nil && record.Result != nil {
		_ = t.backend.Release(ctx, record.Key()) // or its runners find the result, and leave
	}
	return receipt, err
}

func (t *Cloud) status(ctx context.Context, keys []run.Key) (map[run.Key]run.Status, error) {
	return t.backend.Status(ctx, keys)
}

// stopPatience is how long a leader has to notice a cancel and stop its processes.
const stopPatience = 40 * time.Second

// Cancel implements Target. Google gives little time after TERM, so a leader that is at work gets to save first.
func (t *Cloud) Cancel(ctx context.Context, id string) error {
	record, err := t.markCancelled(ctx, id)
	if record == nil {
		return err
	}
	isAtWork := func() bool {
		return record.Result == nil && (record.IsBusy(-1) || record.Current().Last(run.Started) != nil && record.Current().Last(run.Ended) == nil)
	}
	isSaving := func() bool {
		return slices.ContainsFunc(record.Current(), func(e run.Event) bool { return e.Kind == run.Stepped && e.Text == run.StepSave })
	}
	if record.Cancelled && isAtWork() {
		backoff.Until(ctx, stopPatience, func() bool {
			return backoff.Sleep(ctx, 300*time.Millisecond) == nil && record.Refresh(ctx, t.store) == nil && !isAtWork()
		})
		if isAtWork() && isSaving() {
			return nil
		}
	}
	err = t.backend.Release(ctx, record.Key())
	// There is nothing to wait for. With the result, whatever starts later deletes itself.
	if (err == nil || problem.Has(err, problem.MachineLeft)) && record.Intent != nil && record.Trials == nil && record.Current().Last(run.Started) == nil {
		err = run.Conclude(ctx, t.store, record.Folder(), run.Result{Outcome: run.Imposed(run.ReasonCancelled, "cancelled"), Time: time.Now()})
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// Release frees all that a run is billed for.
func (t *Cloud) Release(ctx context.Context, id string) error {
	return t.backend.Release(ctx, run.Key{Run: id})
}
