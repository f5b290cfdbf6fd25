package target

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/sortie/sortie/internal/mirror"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

// An ssh target and a Slurm target on one host share their default root.
func (s *Site) owns(p *plan.Plan) bool { return p.Target.Kind == s.kind }

func (s *Site) furnish(ctx context.Context, sub Submission) error {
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
	if sub.InheritFrom == "" {
		return nil
	}
	files, err := s.filesOf(ctx, sub.InheritFrom)
	if err != nil {
		return err
	}
	from, to := sub.InheritFrom, run.Folder(sub.Plan.ID)
	for name, listing := range files {
		if run.IsOutputs(name) {
			// The job uses this folder directly, so it needs its links, modes and times.
			err = s.pullInto(ctx, to.Key(run.Outputs), from+"/"+name, listing)
		} else {
			err = mirror.Copy(ctx, s.store, to.Key(name), s.store, from+"/"+name, listing)
		}
		if err != nil {
			return err
		}
	}
	return s.store.Delete(ctx, to.Inherited())
}

func (s *Site) pullInto(ctx context.Context, key, prefix string, listing mirror.Listing) error {
	if err := os.MkdirAll(s.store.Path(key), 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(s.store.Path(key))
	if err != nil {
		return err
	}
	defer root.Close()
	return mirror.Pull(mirror.From(ctx, s.store, prefix), listing, root, io.Discard)
}
