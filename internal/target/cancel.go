package target

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
)

// stopTimeout is how long a leader has to notice a cancel and stop its processes.
const stopTimeout = 40 * time.Second

func cancelledOutcome() run.Outcome { return run.Imposed(run.ReasonCancelled, "cancelled") }

// Cancel implements Target.
func (s *Site) Cancel(ctx context.Context, id string) error {
	record, err := s.runs.Record(ctx, id)
	if err != nil || record.Result != nil {
		return err
	}
	// A trial has no job of its own to stop. Its leader looks for the mark.
	if record.Plan.IsTrial() {
		return s.markCancelled(ctx, record)
	}
	if err := s.checkPlace(ctx, record); problem.Has(err, problem.WrongHost) {
		return err
	}
	if record.Plan.In != "" {
		return s.cancelGuest(ctx, record)
	}

	// A full disk must not keep a job running. Without the mark, it reads as cancelled from outside.
	// But only the mark can stop a job that is yet to be queued.
	if err := s.markCancelled(ctx, record); err != nil && record.Key().Native == "" {
		return err
	}
	if s.service != nil {
		return s.stopMachines(ctx, record)
	}
	return s.backend.Release(ctx, record.Key())
}

func (s *Site) markCancelled(ctx context.Context, record *run.Record) error {
	err := s.store.Create(ctx, record.Folder().Cancel(), nil)
	if errors.Is(err, fs.ErrExist) {
		err = nil
	}
	record.Cancelled = err == nil
	return err
}

// stopMachines lets a leader that is at work save first, since a cloud gives little time after TERM.
func (s *Site) stopMachines(ctx context.Context, record *run.Record) error {
	if record.Cancelled && isAtWork(record) {
		s.awaitLeaderStop(ctx, record)
		if isAtWork(record) && isSaving(record) {
			return nil // The leader frees the machines when it is done.
		}
	}

	hasStarted := record.Trials != nil || record.Current().Last(run.Started) != nil
	if hasStarted || record.Intent == nil {
		return s.backend.Release(ctx, record.Key())
	}

	sendNotice := s.PrepareNotice(ctx, record.Plan) // Its URL may go with the job.
	defer sendNotice()
	err := s.backend.Release(ctx, record.Key())
	if err != nil && !problem.Has(err, problem.MachineLeft) {
		return err
	}

	// There is no leader to wait for. With the result, a machine that starts later deletes itself.
	if err := s.conclude(ctx, record.Folder(), cancelledOutcome()); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// awaitLeaderStop refreshes a record, for a while, until its leader is no longer at work.
func (s *Site) awaitLeaderStop(ctx context.Context, record *run.Record) {
	backoff.Until(ctx, stopTimeout, func() bool {
		if backoff.Sleep(ctx, 300*time.Millisecond) != nil {
			return false
		}
		return record.Refresh(ctx, s.store) == nil && !isAtWork(record)
	})
}

// isAtWork reports whether an attempt or a trial is under way.
func isAtWork(record *run.Record) bool {
	attempt := record.Current()
	isInAttempt := attempt.Last(run.Started) != nil && attempt.Last(run.Ended) == nil
	isInTrial := slices.ContainsFunc(record.Trials, func(t run.Trial) bool { return t.State == run.Running })
	return record.Result == nil && (isInAttempt || isInTrial)
}

func isSaving(record *run.Record) bool {
	return slices.ContainsFunc(record.Current(), func(e run.Event) bool {
		return e.Kind == run.Stepped && e.Text == run.StepSave
	})
}
