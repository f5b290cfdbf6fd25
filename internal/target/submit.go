package target

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/backend/slurm"
	"github.com/sortie/sortie/internal/backoff"
	"github.com/sortie/sortie/internal/mirror"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/snapshot"
	"github.com/sortie/sortie/internal/store"
)

// Submit implements Target.
func (s *Site) Submit(ctx context.Context, sub Submission) (backend.Receipt, error) {
	// Once begun it is seen through, even if the client hangs up.
	ctx = context.WithoutCancel(ctx)
	folder := run.Folder(sub.Plan.ID)
	intent := folder.Intent(sub.Request.Key.Launch)
	err := store.CreateJSON(ctx, s.store, intent, run.Intent{Time: time.Now()})
	if errors.Is(err, fs.ErrExist) {
		return s.submitAgain(ctx, sub)
	}
	if err == nil {
		err = s.stage(ctx, sub)
	}
	if err == nil { // again, since staging may have taken long
		err = store.PutJSON(ctx, s.store, intent, run.Intent{Time: time.Now()})
	}
	var receipt backend.Receipt
	if err == nil {
		receipt, err = s.start(ctx, sub, false)
	}
	if err != nil && !errors.Is(err, backend.ErrUnknownOutcome) {
		return receipt, errors.Join(err, s.store.Delete(ctx, folder.Root()))
	}
	return receipt, err
}

// start queues a staged run, or hands it to a builder, in which case there is no receipt yet.
func (s *Site) start(ctx context.Context, sub Submission, inDoubt bool) (backend.Receipt, error) {
	if needsBuilder(sub.Plan) {
		return backend.Receipt{}, s.startBuilder(ctx, sub.Request)
	}
	return s.launch(ctx, sub.Request, inDoubt)
}

// submitAgain answers a client that has reconnected. The first call may still be
// at work, so this one stages and deletes nothing.
func (s *Site) submitAgain(ctx context.Context, sub Submission) (backend.Receipt, error) {
	folder := run.Folder(sub.Plan.ID)
	exists := func(key string) bool {
		_, err := os.Stat(s.store.Path(key))
		return err == nil
	}
	backoff.Until(ctx, run.SubmitPatience, func() bool { return exists(folder.Plan()) || !exists(folder.Root()) })
	switch {
	case !exists(folder.Root()): // it failed, and cleared up
		return s.Submit(ctx, sub)
	case !exists(folder.Plan()):
		return backend.Receipt{}, backend.ErrUnknownOutcome
	}
	return s.start(ctx, sub, true)
}

// stage writes the plan and only then checks its packs, which is what lets Sweep do without a lock.
func (s *Site) stage(ctx context.Context, sub Submission) error {
	p := sub.Plan
	if err := errors.Join(s.pin(p), s.inherit(ctx, sub), sub.Secrets.Write(ctx, s.store, run.Folder(p.ID).Secrets())); err != nil {
		return err
	}
	if err := store.CreateJSON(ctx, s.store, run.Folder(p.ID).Plan(), p); err != nil {
		return err
	}
	if err := s.awaitSweeps(ctx); err != nil {
		return err
	}
	stored, err := snapshot.Packs(ctx, s.store)
	if err != nil {
		return err
	}
	for _, pack := range p.Snapshot.Packs {
		if stored[pack] == 0 {
			return snapshot.Missing(pack)
		}
	}
	if p.StaticRunner != "" { // it came as a value like any other
		err = os.Chmod(s.store.Path(slurm.RunnerDir+"/"+p.StaticRunner), 0o700)
	}
	return errors.Join(err, s.installRunner(p.Runner))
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
		if name != run.Outputs {
			err = mirror.Copy(ctx, s.store, to.Key(name), s.store, from+"/"+name, listing)
		} else {
			// The job uses this folder directly, so it needs its links, modes and times.
			err = s.pullInto(ctx, to.Key(name), from+"/"+name, listing)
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

// launch queues a job and records its receipt.
func (s *Site) launch(ctx context.Context, r backend.Request, inDoubt bool) (backend.Receipt, error) {
	receipt, err := s.queueOnce(ctx, r, inDoubt)
	if receipt.Time = time.Now(); err == nil {
		// The job can be found by its name if this is lost.
		_ = store.PutJSON(ctx, s.store, run.Folder(r.Key.Run).Receipt(r.Key.Launch), receipt)
	}
	return receipt, err
}

// queueOnce submits, and looks for the job before it tries again: a submit that
// timed out may still have happened.
func (s *Site) queueOnce(ctx context.Context, r backend.Request, inDoubt bool) (backend.Receipt, error) {
	pause := backoff.Backoff{Min: s.polling.Min, Max: 10 * time.Second}
	doubt := backend.ErrUnknownOutcome
	for range 4 {
		if inDoubt {
			_ = pause.Wait(ctx)
			if native, known := s.find(ctx, r.Key); native != "" {
				return backend.Receipt{Native: native}, nil
			} else if !known {
				continue
			}
		}
		receipt, err := s.backend.Submit(ctx, r)
		switch {
		case errors.Is(err, backend.ErrUnknownOutcome):
			inDoubt, doubt = true, err
		case err != nil && inDoubt: // it may be refusing a second job because the first has arrived
			doubt = errors.Join(err, backend.ErrUnknownOutcome)
		default:
			return receipt, err
		}
	}
	return backend.Receipt{}, doubt
}

// find returns the id of a job that is or was queued, and whether the answer is sure.
func (s *Site) find(ctx context.Context, k backend.Key) (native string, known bool) {
	statuses, err := s.backend.Status(ctx, []backend.Key{k})
	if record, err := run.Read(ctx, s.store, k.Run); err == nil && record.Key().Native != "" {
		return record.Key().Native, true
	}
	return statuses[k].Native, err == nil
}

// owns reports whether a run is this site's to answer for. An ssh target and a
// Slurm target on one host share their default root.
func (s *Site) owns(p *plan.Plan) bool { return p.Target.Kind == s.kind }
