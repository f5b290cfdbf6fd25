package target

import (
	"context"
	"errors"
	"os"

	"github.com/sortie/sortie/internal/backend/slurm"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/workspace"
)

// An ssh target and a Slurm target on one host share their default root.
func (s *Site) owns(p *plan.Plan) bool { return p.Target.Kind == s.kind }

func (s *Site) furnish(ctx context.Context, sub Submission) error {
	if cluster, ok := s.backend.(*slurm.Backend); ok {
		sub.Plan.Target.Cluster, _ = cluster.Identify(ctx) // A site that keeps its settings to itself still takes jobs.
	}
	return errors.Join(s.pin(sub.Plan), s.inherit(ctx, sub))
}

func (s *Site) equip(ctx context.Context, sub Submission) (err error) {
	p := sub.Plan
	if p.StaticRunner != "" { // it came as a value like any other
		err = os.Chmod(s.store.Path(run.RunnerDir+"/"+p.StaticRunner), 0o700)
	}
	return errors.Join(err, s.installRunner(p.Runner), sub.Secrets.Write(ctx, s.store, run.Folder(p.ID).Secrets()))
}

// inherit gives a new run copies of an earlier run's files.
func (s *Site) inherit(ctx context.Context, sub Submission) error {
	if len(sub.Inherit.Entries) == 0 {
		return nil
	}
	folder := run.Folder(sub.Plan.ID)
	if err := (workspace.InPlace{Store: s.store, Root: folder.Root(), Plan: sub.Plan}).Inherit(ctx, sub.Inherit); err != nil {
		return err
	}
	return s.store.Delete(ctx, folder.Staged())
}
