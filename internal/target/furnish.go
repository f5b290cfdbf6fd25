package target

import (
	"context"
	"errors"
	"os"

	"github.com/sortie/sortie/internal/backend"
	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/workspace"
)

// owns reports whether a run is this target's to answer for, since several may share a root.
func (s *Site) owns(p *plan.Plan) bool {
	return kinds.IsOf(p.Target, s.kind) && s.kind.PlaceOf(p.Target.Options) == s.kind.PlaceOf(s.config.Options)
}

// furnish gives a run the files that it inherits, before its plan is stored.
func (s *Site) furnish(ctx context.Context, sub Submission) error {
	if s.isBucket() {
		return s.inheritSaves(ctx, sub)
	}
	if locator, ok := s.backend.(backend.Locator); ok {
		sub.Plan.Target.Options = locator.Locate(ctx, sub.Plan.Target.Options)
	}
	return errors.Join(s.pin(sub.Plan), s.inherit(ctx, sub))
}

// equip sees to a run's runner and its secrets after its plan is stored, so that gc spares the one and finds the other.
func (s *Site) equip(ctx context.Context, sub Submission) (err error) {
	if s.isBucket() {
		return s.equipBucket(ctx, sub)
	}
	p := sub.Plan
	if p.StaticRunner != "" { // it came as a value like any other
		err = os.Chmod(s.root.Path(run.RunnerDir+"/"+p.StaticRunner), 0o700)
	}
	return errors.Join(err, s.installRunner(p.Runner), sub.Secrets.Write(ctx, s.store, run.Folder(p.ID).Secrets()))
}

// inherit gives a new run copies of an earlier run's files.
func (s *Site) inherit(ctx context.Context, sub Submission) error {
	if len(sub.Inherit.Entries) == 0 {
		return nil
	}
	folder := run.Folder(sub.Plan.ID)
	if err := (workspace.InPlace{Store: s.root, Root: folder.Root(), Plan: sub.Plan}).Inherit(ctx, sub.Inherit); err != nil {
		return err
	}
	return s.store.Delete(ctx, folder.Staged())
}
