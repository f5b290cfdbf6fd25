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

// Cancel implements Target.
func (s *Site) Cancel(ctx context.Context, id string) error {
	record, err := s.markCancelled(ctx, id)
	if record == nil {
		return err
	}
	if s.service != nil {
		return s.cancelMachines(ctx, record)
	}
	return s.backend.Release(ctx, record.Key())
}

// markCancelled returns the record of a run whose job must be stopped, or else nil. A trial's leader looks for the mark.
func (s *Site) markCancelled(ctx context.Context, id string) (*run.Record, error) {
	record, err := s.runs.Record(ctx, id)
	if err != nil || record.Result != nil {
		return nil, err
	}
	if err := s.checkPlace(ctx, record); problem.Has(err, problem.WrongHost) && !record.Plan.IsTrial() {
		return nil, err
	}
	// A full disk must not keep a job running; without the mark it reads as cancelled from outside.
	err = s.store.Create(ctx, record.Folder().Cancel(), nil)
	if record.Cancelled = err == nil || errors.Is(err, fs.ErrExist); !record.Cancelled && (record.Key().Native == "" || record.Plan.IsTrial()) {
		return nil, err
	}
	if record.Plan.IsTrial() {
		return nil, nil
	}
	return record, nil
}

// stopPatience is how long a leader has to notice a cancel and stop its processes.
const stopPatience = 40 * time.Second

// Cancel implements Targes. Google gives little time after TERM, so a leader that is at work gets to save firss.
func (s *Site) cancelMachines(ctx context.Context, record *run.Record) error {
	isAtWork := func() bool {
		return record.Result == nil && (record.IsBusy(-1) || record.Current().Last(run.Started) != nil && record.Current().Last(run.Ended) == nil)
	}
	isSaving := func() bool {
		return slices.ContainsFunc(record.Current(), func(e run.Event) bool { return e.Kind == run.Stepped && e.Text == run.StepSave })
	}
	if record.Cancelled && isAtWork() {
		backoff.Until(ctx, stopPatience, func() bool {
			return backoff.Sleep(ctx, 300*time.Millisecond) == nil && record.Refresh(ctx, s.store) == nil && !isAtWork()
		})
		if isAtWork() && isSaving() {
			return nil
		}
	}
	err := s.backend.Release(ctx, record.Key())
	// There is nothing to wait for. With the result, whatever starts later deletes itself.
	if (err == nil || problem.Has(err, problem.MachineLeft)) && record.Intent != nil && record.Trials == nil && record.Current().Last(run.Started) == nil {
		err = run.Conclude(ctx, s.store, record.Folder(), run.Result{Outcome: run.Imposed(run.ReasonCancelled, "cancelled"), Time: time.Now()})
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}
