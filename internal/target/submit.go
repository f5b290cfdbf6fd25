package target

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/backoff"
	"github.com/sortie/sortie/internal/problem"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/snapshot"
	"github.com/sortie/sortie/internal/store"
)

// Submit implements Target.
func (s *core) Submit(ctx context.Context, sub Submission) (backend.Receipt, error) {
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
	if problem.Has(err, backend.ProblemLeft) { // its machines need the result, to know that they must go
		return receipt, errors.Join(err, run.Conclude(ctx, s.store, folder, run.Result{Outcome: run.Imposed(backend.SetupFailed, "%s", problem.From(err)[0].Message), Time: time.Now()}))
	}
	if err != nil && !errors.Is(err, backend.ErrUnknownOutcome) {
		return receipt, errors.Join(err, s.store.Delete(ctx, folder.Root()))
	}
	return receipt, err
}

// submitAgain answers a client that has reconnected. The first call may still be
// at work, so this one stages and deletes nothing.
func (s *core) submitAgain(ctx context.Context, sub Submission) (backend.Receipt, error) {
	folder := run.Folder(sub.Plan.ID)
	exists := func(key string) bool {
		found, _ := store.Exists(ctx, s.store, key)
		return found
	}
	intent := folder.Intent(sub.Request.Key.Launch)
	backoff.Until(ctx, run.SubmitPatience, func() bool { return exists(folder.Plan()) || !exists(intent) })
	switch {
	case !exists(intent): // it failed, and cleared up
		return s.Submit(ctx, sub)
	case !exists(folder.Plan()):
		return backend.Receipt{}, backend.ErrUnknownOutcome
	}
	return s.start(ctx, sub, true)
}

// stage writes the plan and only then checks its packs, which is what lets Sweep do without a lock.
func (s *core) stage(ctx context.Context, sub Submission) error {
	p := sub.Plan
	if err := s.furnish(ctx, sub); err != nil {
		return err
	}
	if err := store.CreateJSON(ctx, s.store, run.Folder(p.ID).Plan(), p); err != nil {
		return err
	}
	if err := s.awaitSweeps(ctx); err != nil {
		return err
	}
	if err := snapshot.Put(ctx, s.store, sub.Packs); err != nil {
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
	return s.confirm(ctx, p)
}

// launch queues a job and records its receipt.
func (s *core) launch(ctx context.Context, r backend.Request, inDoubt bool) (backend.Receipt, error) {
	receipt, err := s.queueOnce(ctx, r, inDoubt)
	if receipt.Time = time.Now(); err == nil {
		// The job can be found by its name if this is lost.
		_ = store.PutJSON(ctx, s.store, run.Folder(r.Key.Run).Receipt(r.Key.Launch), receipt)
	}
	return receipt, err
}

// queueOnce submits, and looks for the job before it tries again: a submit that
// timed out may still have happened.
func (s *core) queueOnce(ctx context.Context, r backend.Request, inDoubt bool) (backend.Receipt, error) {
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
func (s *core) find(ctx context.Context, k backend.Key) (native string, known bool) {
	statuses, err := s.backend.Status(ctx, []backend.Key{k})
	if record, err := run.Read(ctx, s.store, k.Run); err == nil && record.Key().Native != "" {
		return record.Key().Native, true
	}
	return statuses[k].Native, err == nil
}
