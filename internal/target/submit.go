package target

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/cache"
	"github.com/sortie/sortie/internal/store/input"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/secret"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// A Submission is a checked plan whose snapshot is in the store.
type Submission struct {
	Plan    *plan.Plan      `json:"plan"`
	Request backend.Request `json:"request"`
	Secrets secret.Values   `json:"secrets,omitempty"`
	// Webhook is the URL for the run's notices, which is a secret too.
	Webhook string `json:"webhook,omitempty"`
	// Packs has those of the snapshot that come with it instead, to spare a round trip.
	Packs map[string][]byte `json:"packs,omitempty"`
	// SentTrees are the inputs and images that the client has just given the cache, and can send again.
	SentTrees []string `json:"sent_trees,omitempty"`
	// Inherit lists the files that the run starts with, by their paths in its workspace.
	// They lie elsewhere in the same store.
	Inherit mirror.Listing `json:"inherit,omitzero"`
}

// A submit is one call of Submit.
type submit struct {
	*Site
	Submission
	folder run.Folder
	// isRepeat is set if an earlier call has stored the plan, and may have queued the job.
	isRepeat bool
}

// Submit implements Target.
func (s *Site) Submit(ctx context.Context, submission Submission) (run.Receipt, error) {
	// On a host it is seen through once begun, even if the client hangs up. In the
	// cloud it runs in the client and can take minutes, so Ctrl-C must stop it.
	if s.service == nil {
		ctx = context.WithoutCancel(ctx)
	}
	sub := &submit{Site: s, Submission: submission, folder: run.Folder(submission.Plan.ID)}

	isFirst, err := sub.claim(ctx)
	if err != nil {
		return run.Receipt{}, sub.cleanUp(ctx, err)
	}
	if !isFirst {
		return sub.repeat(ctx)
	}
	if err := sub.stage(ctx); err != nil {
		return run.Receipt{}, sub.cleanUp(ctx, err)
	}
	receipt, err := sub.start(ctx)
	if err != nil {
		return receipt, sub.cleanUp(ctx, err)
	}
	return receipt, nil
}

// claim stores the run's intent, and reports whether this call is the first to submit the run.
func (s *submit) claim(ctx context.Context) (isFirst bool, err error) {
	err = store.CreateJSON(ctx, s.store, s.folder.Intent(), run.Intent{Time: time.Now()})
	if err == nil {
		return true, nil
	}
	if errors.Is(err, fs.ErrExist) {
		return false, nil
	}
	// A full disk refuses the claim before it looks for an earlier one. A run
	// that has a plan is not this call's to remove, since its job may be queued.
	if hasPlan, _ := store.Exists(ctx, s.store, s.folder.Plan()); hasPlan {
		return false, nil
	}
	return false, err
}

// stage stores all that the job needs.
func (s *submit) stage(ctx context.Context) error {
	return runSteps(ctx,
		s.checkHold,
		s.fitPlanToHost,
		s.inheritFiles,
		s.followEarlier,
		s.takeFromEnded,
		s.storePlan,
		s.storeNeeds,
		s.renewIntent,
	)
}

// storeNeeds may be repeated. It comes after the plan is stored, so that a gc
// spares the packs, inputs and runner without a lock, and can find the secrets.
func (s *submit) storeNeeds(ctx context.Context) error {
	return runSteps(ctx,
		s.admit,
		s.reserveInputs,
		s.awaitGC,
		s.storePacks,
		s.checkPacks,
		s.checkInputs,
		s.ensureRunner,
		s.storeWebhook,
		s.storeSecrets,
	)
}

// runSteps stops at the first step that fails.
func runSteps(ctx context.Context, steps ...func(context.Context) error) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// fitPlanToHost adds what only the host knows. The caller's plan stays as it was.
func (s *submit) fitPlanToHost(ctx context.Context) error {
	if s.remote != nil {
		p := *s.Plan
		p.Target.Cache = s.config.Root
		s.Plan = &p
	}
	if s.isBucket() {
		return nil
	}
	p, err := s.pinned(s.Plan)
	if err != nil {
		return err
	}
	if locator, ok := s.backend.(backend.Locator); ok && p.In == "" { // A guest has its hold's options.
		p.Target.Options = locator.Locate(ctx, p.Target)
	}
	s.Plan = p
	return nil
}

// inheritFiles comes before the plan, so that a run with a plan has all of them.
func (s *submit) inheritFiles(ctx context.Context) error {
	if len(s.Inherit.Entries) == 0 {
		return nil
	}
	if err := s.storage.inherit(ctx, s.Plan, s.Inherit); err != nil {
		return err
	}
	return s.store.Delete(ctx, s.folder.Staged())
}

func (s *submit) storePlan(ctx context.Context) error {
	return store.CreateJSON(ctx, s.store, s.folder.Plan(), s.Plan)
}

// reserveInputs is for the gc of another target that has the same cache, and so does not see the plan.
func (s *submit) reserveInputs(ctx context.Context) error {
	if s.isBucket() {
		return nil
	}
	shared := cache.Cache{Store: s.cache, User: s.root.Path(s.folder.Root())}
	for _, tree := range s.Plan.Trees() {
		if err := shared.Reserve(ctx, cache.Inputs, tree); err != nil {
			return err
		}
	}
	return nil
}

func (s *submit) storePacks(ctx context.Context) error {
	return snapshot.Put(ctx, s.store, s.Packs)
}

// checkPacks finds out whether a gc or a purge has taken any since the check.
func (s *submit) checkPacks(ctx context.Context) error {
	sizes, err := snapshot.Packs(ctx, s.store)
	if err != nil {
		return err
	}
	for _, pack := range s.Plan.Snapshot.Packs {
		if sizes[pack] == 0 {
			return snapshot.Missing(pack)
		}
	}
	return nil
}

// checkInputs finds out whether a gc has taken a file that the client did not send, because it was there.
func (s *submit) checkInputs(ctx context.Context) error {
	return input.Check(ctx, s.Cache(), s.SentTrees)
}

func (s *submit) ensureRunner(ctx context.Context) error {
	return s.storage.ensureRunner(ctx, s.Plan)
}

func (s *submit) storeSecrets(ctx context.Context) error {
	if len(s.Secrets) == 0 {
		return nil
	}
	if !s.isBucket() {
		return s.Secrets.Write(ctx, s.store, s.folder.Secrets())
	}
	vault, ok := s.backend.(backend.Vault)
	if !ok {
		return problem.Errorf(problem.BadValue, "%s has no safe place for secrets", s.config.Name).
			WithFix("pick another target with --on")
	}
	return vault.KeepSecrets(ctx, s.Plan, s.Secrets.Encode())
}

// renewIntent starts run.SubmitTimeout anew, since staging may have taken long.
func (s *submit) renewIntent(ctx context.Context) error {
	return store.PutJSON(ctx, s.store, s.folder.Intent(), run.Intent{Time: time.Now()})
}

// start queues a staged run. It may hand the run to an agent instead, and then there is no receipt yet.
func (s *submit) start(ctx context.Context) (run.Receipt, error) {
	isBlocked, err := s.endIfBlocked(ctx)
	switch {
	case err != nil:
		return run.Receipt{}, err
	case isBlocked:
		return run.Receipt{Notices: s.startNotifier(ctx)}, nil
	case s.Plan.Waits():
		return run.Receipt{}, s.deferStart(ctx)
	case s.service != nil:
		return s.startMachines(ctx)
	case s.Plan.BuildsAhead():
		return run.Receipt{}, s.startAgent(ctx, s.Request)
	}

	receipt, err := s.queue(ctx, s.Request)
	if err == nil {
		receipt.Notices = append(receipt.Notices, s.startNotifier(ctx)...)
	}
	return receipt, err
}

// finalRequest makes a service's request again, since the plan has had its images pinned since the check.
func (s *submit) finalRequest() (backend.Request, error) {
	request, problems := s.service.Draft(s.Plan, s.Request.Key)
	return request, problems.Err()
}

func (s *submit) startMachines(ctx context.Context) (run.Receipt, error) {
	request, err := s.finalRequest()
	if err != nil {
		return run.Receipt{}, err
	}
	receipt, err := s.queue(ctx, request)
	if err != nil {
		return receipt, err
	}

	// Someone may have ended the run meanwhile, and have missed the machines that came after.
	if record, err := s.runs.Record(ctx, s.Plan.ID); err == nil && record.Result != nil {
		_ = s.backend.Release(ctx, record.Key()) // If this fails, their runners find the result and leave.
	}
	return receipt, nil
}

func (s *submit) queue(ctx context.Context, request backend.Request) (run.Receipt, error) {
	return launch{Site: s.Site, request: request, mayBeQueued: s.isRepeat}.run(ctx)
}
