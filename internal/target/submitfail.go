package target

import (
	"context"
	"errors"
	"io/fs"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// cleanUp does what a failed submit owes, and returns the error for its caller.
func (s *submit) cleanUp(ctx context.Context, cause error) error {
	wasInterrupted := ctx.Err() != nil
	ctx = context.WithoutCancel(ctx)
	switch {
	case wasInterrupted:
		return s.abandon(ctx)
	case problem.Has(cause, problem.MachineLeft):
		// The run stays, since its machines need the result to know that they must go.
		outcome := run.Imposed(run.ReasonSetupFailed, "%s", problem.First(cause).Message)
		return errors.Join(cause, s.conclude(ctx, s.folder, outcome))
	case errors.Is(cause, backend.ErrUnknownOutcome):
		return cause
	}
	return errors.Join(cause, s.withdraw(ctx))
}

// abandon ends a run whose submit the user has stopped.
func (s *submit) abandon(ctx context.Context) error {
	hasPlan, err := store.Exists(ctx, s.store, s.folder.Plan())
	if err == nil && !hasPlan {
		err = s.withdraw(ctx)
	} else {
		err = s.concludeAndRelease(ctx)
	}
	if err != nil {
		return errors.Join(err, backend.ErrUnknownOutcome)
	}
	return problem.Errorf(problem.SubmitInterrupted, "the submit was interrupted, so the run is cancelled").
		WithFix("submit it again if you still want it")
}

// concludeAndRelease stores the result first. A request may still be on its way
// to the platform, and a machine that starts later finds the result and leaves.
func (s *submit) concludeAndRelease(ctx context.Context) error {
	err := s.conclude(ctx, s.folder, run.Imposed(run.ReasonCancelled, "the submit was interrupted"))
	if errors.Is(err, fs.ErrExist) {
		err = nil
	}
	// The machines are billed, so they are released even without a result.
	return errors.Join(err, s.backend.Release(ctx, s.Request.Key))
}

// withdraw removes the run, unless a repeat of the submit has taken it over.
func (s *submit) withdraw(ctx context.Context) error {
	// If the claim cannot be written, as on a full disk, neither can a repeat's.
	if decided, _ := s.claimFate(ctx, withdrawn); decided != withdrawn {
		return backend.ErrUnknownOutcome
	}

	// Each step is tried even if an earlier one fails, so that as little as possible is left.
	// The secrets go while a plan still leads to them, and the plan goes before the claim.
	secretsErr := run.DropSecrets(ctx, s.store, s.folder)
	leaderErr := s.awaitEarlyLeader(ctx)
	planErr := s.store.Delete(ctx, s.folder.Plan())
	folderErr := s.store.Delete(ctx, s.folder.Root())
	return errors.Join(secretsErr, leaderErr, planErr, folderErr)
}

// awaitEarlyLeader waits until a leader that started before the last machine was refused can write no more.
func (s *submit) awaitEarlyLeader(ctx context.Context) error {
	if s.service == nil {
		return nil
	}
	if hasLeader, _ := store.Exists(ctx, s.store, s.folder.Owner()); !hasLeader {
		return nil
	}
	return s.awaitMachinesGone(ctx, s.Request.Key, func() {})
}
