package target

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// Submit implements Target.
func (s *Site) Submit(ctx context.Context, sub Submission) (run.Receipt, error) {
	// On a host it is seen through once begun, even if the client hangs up. In the
	// cloud it runs in the client and can take minutes, so Ctrl-C must stop it.
	lasting := context.WithoutCancel(ctx)
	if s.service == nil {
		ctx = lasting
	}
	folder := run.Folder(sub.Plan.ID)
	intent := folder.Intent()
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
	var receipt run.Receipt
	if err == nil {
		receipt, err = s.start(ctx, sub, false)
	}
	if err != nil && ctx.Err() != nil {
		return receipt, s.abandon(lasting, sub.Request.Key)
	}
	if problem.Has(err, problem.MachineLeft) { // its machines need the result, to know that they must go
		return receipt, errors.Join(err, run.Conclude(lasting, s.store, folder, run.Result{Outcome: run.Imposed(run.ReasonSetupFailed, "%s", problem.First(err).Message), Time: time.Now()}))
	}
	if err != nil && !errors.Is(err, backend.ErrUnknownOutcome) {
		return receipt, errors.Join(err, s.withdraw(lasting, sub.Request.Key))
	}
	return receipt, err
}

// abandon cancels a run whose submit the user has stopped. A request may still be on its way
// to Google, so the result comes first: a machine that starts later finds it, and leaves.
func (s *Site) abandon(ctx context.Context, k run.Key) error {
	folder := run.Folder(k.Run)
	planned, err := store.Exists(ctx, s.store, folder.Plan())
	if err == nil && !planned {
		err = s.withdraw(ctx, k)
	} else {
		outcome := run.Imposed(run.ReasonCancelled, "the submit was interrupted")
		err = run.Conclude(ctx, s.store, folder, run.Result{Outcome: outcome, Time: time.Now()})
		if errors.Is(err, fs.ErrExist) {
			err = nil
		}
		err = errors.Join(err, s.backend.Release(ctx, k))
	}
	if err != nil {
		return errors.Join(err, backend.ErrUnknownOutcome)
	}
	return problem.Errorf(problem.SubmitInterrupted, "the submit was interrupted, so the run is cancelled").WithFix("submit it again if you still want it")
}

// A client that loses its connection repeats its submit, and the first call may still be at work. Both may
// queue the job, since only one can own it. But one must not remove the run that the other has queued.
const (
	withdrawn = "withdrawn"
	repeated  = "repeated"
)

// decideFate returns the first fate that any call has proposed.
func (s *Site) decideFate(ctx context.Context, k run.Key, proposed string) (string, error) {
	key := run.Folder(k.Run).Fate()
	if err := s.store.Create(ctx, key, []byte(proposed)); !errors.Is(err, fs.ErrExist) {
		return proposed, err
	}
	decided, err := store.Read(ctx, s.store, key)
	return string(decided), err
}

// withdraw removes a run whose submit has failed, unless that has been repeated.
func (s *Site) withdraw(ctx context.Context, k run.Key) error {
	// If the claim cannot be written, as on a full disk, neither can a repeat's.
	if fate, _ := s.decideFate(ctx, k, withdrawn); fate != withdrawn {
		return backend.ErrUnknownOutcome
	}
	// The plan goes before the claim, and the secrets while a plan still leads to them.
	folder := run.Folder(k.Run)
	err := run.DropSecrets(ctx, s.store, folder)
	if s.service != nil {
		if hasLeader, _ := store.Exists(ctx, s.store, folder.Owner()); hasLeader { // it started before the last machine was refused
			err = errors.Join(err, awaitGone(ctx, s.service, k, func() {}))
		}
	}
	return errors.Join(err, s.store.Delete(ctx, folder.Plan()), s.store.Delete(ctx, folder.Root()))
}

// submitAgain answers a repeated submit. It goes on from the first call's plan, and deletes nothing.
func (s *Site) submitAgain(ctx context.Context, sub Submission) (run.Receipt, error) {
	var record *run.Record
	var err error
	isGone := false
	backoff.Until(ctx, run.SubmitPatience, func() bool {
		var left []store.Entry // while anything is, a withdrawal could delete what is written anew
		left, err = store.Entries(ctx, s.store, run.Folder(sub.Plan.ID).Root())
		if isGone = err == nil && left == nil; left != nil {
			record, err = s.takeOver(ctx, sub.Request.Key)
		}
		return isGone || record != nil || err != nil
	})
	if isGone { // the first call has failed, and cleared up
		return s.Submit(ctx, sub)
	}
	if err != nil || record == nil {
		return run.Receipt{}, errors.Join(err, backend.ErrUnknownOutcome)
	}
	if sub.Plan = record.Plan; record.Key().Native == "" && record.Result == nil {
		err = s.complete(ctx, sub)
	}
	var receipt run.Receipt
	if err == nil {
		receipt, err = s.start(ctx, sub, true)
	}
	if err != nil {
		err = errors.Join(err, backend.ErrUnknownOutcome)
	}
	return receipt, err
}

// takeOver returns a run's record once it is sure to stay, or nil if it has no plan yet or is being withdrawn.
func (s *Site) takeOver(ctx context.Context, k run.Key) (*run.Record, error) {
	if planned, err := store.Exists(ctx, s.store, run.Folder(k.Run).Plan()); !planned {
		return nil, err
	}
	if fate, err := s.decideFate(ctx, k, repeated); fate != repeated || err != nil {
		return nil, err
	}
	record, err := s.runs.Record(ctx, k.Run)
	if problem.Has(err, problem.RunNotFound) {
		return nil, nil
	}
	return record, err
}

// stage writes the plan and only then checks its packs, which is what lets Sweep do without a lock.
func (s *Site) stage(ctx context.Context, sub Submission) error {
	if err := s.furnish(ctx, sub); err != nil {
		return err
	}
	if err := store.CreateJSON(ctx, s.store, run.Folder(sub.Plan.ID).Plan(), sub.Plan); err != nil {
		return err
	}
	return s.complete(ctx, sub)
}

// complete does what must lie between storing a plan and queueing it. It may be repeated.
func (s *Site) complete(ctx context.Context, sub Submission) error {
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
	for _, pack := range sub.Plan.Snapshot.Packs {
		if stored[pack] == 0 {
			return snapshot.Missing(pack)
		}
	}
	return s.equip(ctx, sub)
}

// launch queues a job and records its receipt.
func (s *Site) launch(ctx context.Context, r backend.Request, inDoubt bool) (run.Receipt, error) {
	receipt, err := s.queueOnce(ctx, r, inDoubt)
	if receipt.Time = time.Now(); err == nil {
		// The job can be found by its name if this is lost.
		_ = store.PutJSON(context.WithoutCancel(ctx), s.store, run.Folder(r.Key.Run).Receipt(), receipt)
	}
	return receipt, err
}

// queueOnce submits, and looks for the job before it tries again: a submit that
// timed out may still have happened.
func (s *Site) queueOnce(ctx context.Context, r backend.Request, inDoubt bool) (run.Receipt, error) {
	pause := backoff.Backoff{Min: s.kind.Polling.Min, Max: 10 * time.Second}
	doubt := backend.ErrUnknownOutcome
	for range 4 {
		if inDoubt {
			_ = pause.Wait(ctx)
			if native, known := s.find(ctx, r.Key); native != "" {
				return run.Receipt{Native: native}, nil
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
	return run.Receipt{}, doubt
}

// find returns the id of a job that is or was queued, and whether the answer is sure.
func (s *Site) find(ctx context.Context, k run.Key) (native string, known bool) {
	statuses, err := s.backend.Status(ctx, []run.Key{k})
	if record, err := s.runs.Record(ctx, k.Run); err == nil && record.Key().Native != "" {
		return record.Key().Native, true
	}
	return statuses[k].Native, err == nil
}
