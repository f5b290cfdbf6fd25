package target

import (
	"context"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// EnsureStore makes the bucket if that is sortie's to do. Nothing may be sent before it has succeeded.
func (s *Site) EnsureStore(ctx context.Context) error {
	if s.service == nil {
		return nil
	}
	return s.service.EnsureStore(ctx)
}

// Publisher returns the backend if its platform pulls images itself, or else nil.
func (s *Site) Publisher() backend.Publisher {
	publisher, _ := s.backend.(backend.Publisher)
	return publisher
}

// CheckSecrets finds what is wrong with secrets of this size.
func (s *Site) CheckSecrets(size int) problem.List {
	if vault, ok := s.backend.(backend.Vault); ok {
		return vault.CheckSecrets(size)
	}
	return nil
}

func (s *Site) equipBucket(ctx context.Context, sub Submission) error {
	p := sub.Plan
	switch present, err := store.Exists(ctx, s.store, run.RunnerDir+"/"+p.Runner); {
	case err == nil && !present:
		return problem.Errorf(problem.SnapshotMissing, "sortie's runner has just been deleted from the bucket").WithFix("submit the job again")
	case err != nil || len(sub.Secrets) == 0:
		return err
	}
	if vault, ok := s.backend.(backend.Vault); ok {
		return vault.KeepSecrets(ctx, p, sub.Secrets.Encode())
	}
	return problem.Errorf(problem.BadValue, "%s has no safe place for secrets", s.config.Name).WithFix("pick another target with --on")
}

// startMachines drafts the request again, since the plan has had its images pinned since the check.
func (s *Site) startMachines(ctx context.Context, sub Submission, inDoubt bool) (run.Receipt, error) {
	request, problems := s.service.Draft(sub.Plan, sub.Request.Key)
	if err := problems.Err(); err != nil {
		return run.Receipt{}, err
	}
	receipt, err := s.launch(ctx, request, inDoubt)
	// Someone may have ended the run meanwhile, and have missed what came after.
	if record, readErr := s.runs.Record(ctx, sub.Plan.ID); err == nil && readErr == nil && record.Result != nil {
		_ = s.backend.Release(ctx, record.Key()) // or its runners find the result, and leave
	}
	return receipt, err
}

// Release frees all that a run is billed for.
func (s *Site) Release(ctx context.Context, id string) error {
	return s.backend.Release(ctx, run.Key{Run: id})
}
