package target

import (
	"context"
	"errors"
	"io/fs"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// core is what a Site and a Cloud do alike: submit, watch and sweep.
type core struct {
	groundwork
	store   store.Store
	backend backend.Backend
	// polling paces the questions to the backend, and looking the reads of run folders.
	polling, looking backoff.Backoff
}

// groundwork is where they differ.
type groundwork interface {
	// owns reports whether a run is this target's to answer for, since several may share a root.
	owns(p *plan.Plan) bool
	// checkPlace tells that more closely, for which it may ask the scheduler.
	checkPlace(ctx context.Context, record *run.Record) error
	// furnish gives a run the files that it inherits, before its plan is stored. equip sees to its runner and its
	// secrets after that, so that a sweep spares the one and finds the other.
	furnish(ctx context.Context, sub Submission) error
	equip(ctx context.Context, sub Submission) error
	// start queues a staged run. If inDoubt, an earlier call may have.
	start(ctx context.Context, sub Submission, inDoubt bool) (run.Receipt, error)
	status(ctx context.Context, keys []run.Key) (map[run.Key]run.Status, error)
	// listAll is the store's List, with unfinished writes.
	listAll(ctx context.Context, folder string) ([]store.Entry, error)
	sweepCache(ctx context.Context, w *sweep) error
}

// Store implements Target.
func (s *core) Store() store.Store { return s.store }

// Close implements Target.
func (*core) Close() error { return nil }

// markCancelled returns the record of a run whose job must be stopped, or else nil. A trial's leader looks for the mark.
func (s *core) markCancelled(ctx context.Context, id string) (*run.Record, error) {
	record, err := run.Read(ctx, s.store, id)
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
