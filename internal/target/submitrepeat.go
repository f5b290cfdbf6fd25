package target

import (
	"context"
	"errors"
	"io/fs"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// A client that loses its connection repeats its submit, and the first call may still be at work. Both may
// queue the job, since only one job can own the run. But one must not remove the run that the other has
// queued. So they claim the run's fate: the first call to withdraw it, or the repeat to go on with it.
type fate string

const (
	withdrawn fate = "withdrawn"
	repeated  fate = "repeated"
)

// claimFate returns the first fate that any call has proposed. If the claim cannot be written, that is this one.
func (s *submit) claimFate(ctx context.Context, proposed fate) (fate, error) {
	err := s.store.Create(ctx, s.folder.Fate(), []byte(proposed))
	if !errors.Is(err, fs.ErrExist) {
		return proposed, err
	}
	decided, err := store.Read(ctx, s.store, s.folder.Fate())
	return fate(decided), err
}

// repeat answers a submit that is not the first. It goes on from the first call's plan, and deletes nothing.
func (s *submit) repeat(ctx context.Context) (run.Receipt, error) {
	record, err := s.awaitFirstCall(ctx)
	if errors.Is(err, errWithdrawn) {
		return s.Submit(ctx, s.Submission)
	}
	if err != nil || record == nil {
		return run.Receipt{}, errors.Join(err, backend.ErrUnknownOutcome)
	}

	s.Plan = record.Plan
	s.isRepeat = true
	action, _ := run.Decide(record.Plan, record.Attempts, record.Facts(run.Routine))
	if record.Key().Native == "" && action != run.AlreadyEnded {
		if err := s.storeNeeds(ctx); err != nil {
			return run.Receipt{}, errors.Join(err, backend.ErrUnknownOutcome)
		}
	}
	receipt, err := s.start(ctx)
	if err != nil {
		return receipt, errors.Join(err, backend.ErrUnknownOutcome)
	}
	return receipt, nil
}

var errWithdrawn = errors.New("the first submit has failed, and has removed the run")

// awaitFirstCall returns the run's record once the run is sure to stay, and errWithdrawn once
// it is gone. If the first call does neither in time, it returns no record and no error.
func (s *submit) awaitFirstCall(ctx context.Context) (record *run.Record, err error) {
	backoff.Until(ctx, run.SubmitTimeout, func() bool {
		record, err = s.takeOver(ctx)
		return record != nil || err != nil
	})
	return record, err
}

// takeOver is one try of awaitFirstCall. It returns no record while the run has no plan yet, or is being withdrawn.
func (s *submit) takeOver(ctx context.Context) (*run.Record, error) {
	// While anything is left of the folder, a withdrawal could delete what is written anew.
	left, err := store.Entries(ctx, s.store, s.folder.Root())
	if err != nil {
		return nil, err
	}
	if len(left) == 0 {
		return nil, errWithdrawn
	}

	if hasPlan, err := store.Exists(ctx, s.store, s.folder.Plan()); err != nil || !hasPlan {
		return nil, err
	}
	if decided, err := s.claimFate(ctx, repeated); err != nil || decided != repeated {
		return nil, err
	}
	record, err := s.runs.Record(ctx, s.Plan.ID)
	if problem.Has(err, problem.RunNotFound) {
		return nil, nil
	}
	return record, err
}
